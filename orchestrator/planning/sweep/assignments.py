"""What one `key: value` means, whether it stands in a recipe, a sweep file or an option."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from sdgbench.models.backbone import Backbone
from sdgbench.models.weights import FILE_SUFFIXES, is_file_name
from sdgbench.orchestrator.errors import InputError, choose, fold, located
from sdgbench.orchestrator.planning.sweep import yaml_reader
from sdgbench.orchestrator.planning.sweep.owners import READOUT_KEYS, Owner, bind_keys, default_owners
from sdgbench.orchestrator.registry.catalog import BACKBONES, NO_READOUT, READOUT_ROLES, ROLES
from sdgbench.orchestrator.registry.class_caches import catalog_cache
from sdgbench.orchestrator.registry.settings import REQUIRED, Kind, Setting, as_list, declared
from sdgbench.orchestrator.spec import as_text
from sdgbench.orchestrator.support.checksums import CHECKSUM
from sdgbench.orchestrator.support.files import absolute, checksum

REPEATS = {
    "source": Setting("source", "source", str, REQUIRED),
    "seed": Setting("seed", "seed", Annotated[int, Field(ge=0, lt=2**63)], REQUIRED),
}


@dataclass(frozen=True)
class Assignment:
    """A value for the settings that a key is bound to. A key that names a part, the source or the seed has none."""

    key: str
    value: Any  # as labels show it
    where: str
    owners: dict[tuple[str, str], Owner] = field(default_factory=dict, compare=False)  # by role and part
    # What was typed, as each kind of setting reads it, or why it cannot.
    readings: dict[Kind, object] = field(default_factory=dict, compare=False)
    file: Path | None = None  # local weights, of which their reading is the checksum

    @property
    def is_bare(self) -> bool:
        return "." not in self.key

    @cached_property
    def _slots(self) -> frozenset[object]:
        return frozenset(owner.slot for owner in self.owners.values()) or frozenset([self.key])

    def overlaps(self, other: "Assignment") -> bool:
        """Whether one could undo the other."""
        return not self._slots.isdisjoint(other._slots)

    def replaces(self, earlier: "Assignment") -> bool:
        """Whether nothing is left of the earlier one."""
        return self._slots >= earlier._slots

    @cached_property
    def _values(self) -> dict[Owner, Any]:
        """Each point of a grid asks again."""
        return {}

    def value_for(self, owner: Owner) -> Any:
        """Each owner reads what was typed by its own type."""
        if owner not in self._values:
            if isinstance(reading := self.readings[owner.kind], InputError):
                raise reading
            self._values[owner] = owner.setting.parse(reading)
        return self._values[owner]

    def shown_as(self, owner: Owner) -> "Assignment":
        """With the value that one owner reads. Not through `replace`, which is slow for the draws of a search."""
        return Assignment(self.key, self.value_for(owner), self.where, self.owners, self.readings, self.file)

    def as_default(self, backbone: type[Backbone]) -> "Assignment":
        """As it applies when a benchmark states it."""
        meant = default_owners(list(self.owners.values()), backbone)
        return replace(self, owners=_by_part(meant)) if self.is_bare else self


@catalog_cache
def keys() -> dict[str, list[Owner]]:
    """Every key with its owners."""
    return bind_keys()


def choose_key(typed: str, own_keys: Iterable[str] = ()) -> str:
    """A setting's key, or one of the keys that the place where it stands has for itself."""
    if fold(typed) in {"scale", "seeds"} - set(own_keys):
        raise InputError(f"{typed} is not a setting. Use --{fold(typed)}, or state it at the top of a sweep file.")
    if typed in keys():
        return typed
    key = choose("key", typed, [*own_keys, *keys(), *READOUT_KEYS], "A plugin's own settings need --plugin FILE.")
    return READOUT_KEYS.get(key, key)


def assign(key: str, value: object, where: str, folder: Path) -> list[Assignment]:
    """Check a key and its value. A part's mapping gives several assignments. Relative paths start at `folder`."""
    with located(where):
        key = choose_key(key)
        if key in ROLES:
            return _parts(key, value, where, folder)
        if key in REPEATS:
            return [Assignment(key, REPEATS[key].parse(value), where)]
        return [_bound(key, keys()[key], value, where, folder)]


def reached(key: str) -> set[tuple[str, str]]:
    """The parts and settings that a key sets: the same for `split` and `mixpatch.split`."""
    return {(owner.part, owner.setting.name) for owner in keys().get(key, [])} or {("", key)}


def describe(assignments: Iterable[Assignment]) -> str:
    """What `assign` returned, as a value in a label: `p4-equal`, or `mixpatch (mixpatch.shuffle=false)`."""
    first, *rest = assignments
    details = ", ".join(f"{other.key}={as_text(other.value)}" for other in rest)
    return as_text(first.value) + (f" ({details})" if rest else "")


def _by_part(owners: list[Owner]) -> dict[tuple[str, str], Owner]:
    return {(owner.role, owner.part): owner for owner in owners}


def _bound(key: str, owners: list[Owner], typed: object, where: str, folder: Path) -> Assignment:
    readings: dict[Kind, object] = {}
    file = None
    for kind in {owner.kind for owner in owners}:
        try:
            if kind == "weights":
                readings[kind], file = _weights(_optional_text(key).parse(typed), folder)
            elif kind == "position":
                readings[kind] = _position(_optional_text(key).parse(typed))
            else:
                readings[kind] = absolute(yaml_reader.text(typed, key), folder) if kind == "path" else typed
        except InputError as error:
            readings[kind] = error
    assignment = Assignment(key, None, where, _by_part(owners), readings, file)
    # Some owner must take the value even if no row has it, so that a typo never passes because a row is ERM.
    # The order decides a value's spelling in labels, and so a launch's variant.
    for owner in owners[1:]:
        with suppress(InputError):
            return assignment.shown_as(owner)
    return assignment.shown_as(owners[0])


@cache
def _optional_text(key: str) -> Setting:
    return Setting(key.rpartition(".")[2], "", str | None, None)


def qualified_key(role: str, part: str, setting: str) -> str:
    """As a rule `part.setting`. A readout leaves that to any other part of its name."""
    key = f"{part}.{setting}"
    return key if any(owner.role == role for owner in keys().get(key, ())) else f"{role}.{setting}"


def _parts(role: str, value: Any, where: str, folder: Path) -> list[Assignment]:
    if role in READOUT_ROLES and isinstance(value, str) and value.lower() in NO_READOUT:
        return [Assignment(role, None, where)]
    names, settings = [], []
    for item in as_list(value) if role == "feature" else [value]:
        entries = dict(item) if isinstance(item, dict) else {"name": yaml_reader.Entry(item, where)}
        named = next((key for key in entries if key.lower() == "name"), None)
        if named is None:
            raise InputError(f"{role} as a mapping needs a `name`")
        part = ROLES[role][yaml_reader.text(entries.pop(named).value, role)]
        names.append(part.name)
        for key, entry in entries.items():
            setting = choose(f"setting of {part.name}", key, declared(part))
            qualified = qualified_key(role, part.name, setting)
            settings.append(_bound(qualified, keys()[qualified], entry.value, entry.where, folder))
    if not names or len(set(names)) < len(names):
        raise InputError(f"{role} takes one or more different perturbations, not {names}")
    return [Assignment(role, names if role == "feature" else names[0], where), *settings]


def _position(value: str | None) -> str | None:
    """Only its spelling. Whether it exists is for the run's backbone to say, which can name its nearest."""
    places = {fold(place): place for cls in BACKBONES.classes.values() for place in cls.strides}
    return value if value is None or value in places.values() else places.get(fold(value), value)


def _weights(value: str | None, folder: Path) -> tuple[str | None, Path | None]:
    """A file enters a run's id by its checksum, so that moving it changes nothing and replacing it does."""
    if value is None:
        return None, None
    if is_file_name(value):
        file = absolute(value, folder)
        try:
            return CHECKSUM + checksum(file), file
        except OSError as error:
            raise InputError(f"cannot read the weights {file}: {error.strerror}") from None
    if not re.fullmatch(rf"\w[\w.-]*/\w[\w.-]*|{CHECKSUM}[0-9a-f]{{64}}", value):
        raise InputError(
            f"weights cannot be {value!r}. Give a Hugging Face name such as microsoft/resnet-18, "
            f"a file ending in {', '.join(FILE_SUFFIXES)}, or `none` for a random start."
        )
    return value, None
