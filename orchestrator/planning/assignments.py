"""What one `key: value` means, whether it stands in a recipe, a sweep file or an option."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from sdgbench.models.weights import FILE_SUFFIXES, is_file_name
from sdgbench.orchestrator.errors import InputError, choose, fold, located
from sdgbench.orchestrator.files import absolute, checksum
from sdgbench.orchestrator.planning import yaml_reader
from sdgbench.orchestrator.planning.catalog import BACKBONES, ROLES, setting_owners
from sdgbench.orchestrator.planning.settings import REQUIRED, Setting, as_list, declared
from sdgbench.orchestrator.planning.spec import as_text

CHECKSUM = "sha256:"
LENGTHS = {"epochs", "steps"}
_SEED = Setting("seed", "seed", Annotated[int, Field(ge=0, lt=2**63)], REQUIRED)
_SOURCE = Setting("source", "source", str, REQUIRED)


@dataclass(frozen=True)
class Assignment:
    """`name` is set to `value`: on the part or role called `owner`, or without one on every part that declares it."""

    owner: str | None
    name: str
    value: Any
    where: str
    file: Path | None = None  # local weights, of which `value` is the checksum

    @property
    def key(self) -> str:
        return f"{self.owner}.{self.name}" if self.owner else self.name

    def reaches(self, role: str, part: type[Any]) -> bool:
        return self.name in declared(part) and self.owner in (None, role, part.name)

    def overlaps(self, other: "Assignment") -> bool:
        """Whether one could undo the other."""
        if self.name != other.name:
            return {self.name, other.name} == LENGTHS
        return self.owner == other.owner or any(self.reaches(*o) and other.reaches(*o) for o in setting_owners())


@cache
def keys() -> dict[str, list[Setting]]:
    """Every key, bare and as `part.setting` or `role.setting`, with the settings that it can reach."""
    found: dict[str, list[Setting]] = {role: [] for role in ROLES} | {"source": [_SOURCE], "seed": [_SEED]}
    for role, part in setting_owners():
        for name, setting in declared(part).items():
            for key in (name, f"{part.name}.{name}", f"{role}.{name}"):
                found.setdefault(key, []).append(setting)
    return found


def choose_key(typed: str, own_keys: Iterable[str] = ()) -> str:
    """A setting's key, or one of the keys that the place where it stands has for itself."""
    if fold(typed) in {"scale", "seeds"} - set(own_keys):
        raise InputError(f"{typed} is not a setting. Use --{fold(typed)}, or state it at the top of a sweep file.")
    return choose("key", typed, [*own_keys, *keys()], "A plugin's own settings need --plugin FILE.")


def assign(key: str, value: object, where: str, folder: Path) -> list[Assignment]:
    """Check a key and its value. A part's mapping gives several assignments. Relative paths start at `folder`."""
    with located(where):
        return _assign(choose_key(key), value, where, folder)


def reached(key: str) -> set[tuple[str, str]]:
    """The parts and settings that a key sets: the same for `split` and `mixpatch.split`."""
    owner, _, name = key.rpartition(".")
    probe = Assignment(owner or None, name, None, "")
    return {(part.name, name) for role, part in setting_owners() if probe.reaches(role, part)} or {("", key)}


def describe(assignments: Iterable[Assignment]) -> str:
    """What `assign` returned, as a value in a label: `p4-equal`, or `mixpatch (mixpatch.shuffle=false)`."""
    first, *rest = assignments
    details = ", ".join(f"{other.key}={as_text(other.value)}" for other in rest)
    return as_text(first.value) + (f" ({details})" if rest else "")


def _assign(key: str, value: object, where: str, folder: Path) -> list[Assignment]:
    if key in ROLES:
        return _parts(key, value, where, folder)
    owner, _, name = key.rpartition(".")
    if keys()[key][0].annotation is Path:
        value = absolute(yaml_reader.text(value, key), folder)
    value, file = _parsed(keys()[key], value), None
    if name == "weights" and value is not None:
        value, file = _weights(value, folder)
    if name == "position" and isinstance(value, str):
        # Only its spelling. Whether it exists is for the run's backbone to say, which can name its nearest.
        places = {fold(place): place for cls in BACKBONES.classes.values() for place in cls.strides}
        value = value if value in places.values() else places.get(fold(value), value)
    return [Assignment(owner or None, name, value, where, file)]


def _parsed(settings: list[Setting], value: object) -> Any:
    """Values are checked even where they will have no effect, so a typo never passes because a row is ERM."""
    for setting in settings[1:]:
        try:
            return setting.parse(value)
        except InputError:
            continue
    return settings[0].parse(value)


def _parts(role: str, value: Any, where: str, folder: Path) -> list[Assignment]:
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
            settings += _assign(f"{part.name}.{setting}", entry.value, entry.where, folder)
    if not names or len(set(names)) < len(names):
        raise InputError(f"{role} takes one or more different perturbations, not {names}")
    return [Assignment(None, role, names if role == "feature" else names[0], where), *settings]


def _weights(value: str, folder: Path) -> tuple[str, Path | None]:
    """A file enters a run's id by its checksum, so that moving it changes nothing and replacing it does."""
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
