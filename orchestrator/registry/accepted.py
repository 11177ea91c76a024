"""Edits that `accept` found to change nothing, and the run ids that they keep.

An acceptance holds for one kind of run, for the settings that its stored runs had, and for one state of its plugins'
code. Any other run gets a new id as usual, so that an earlier id never stands for what only the edit would give.
The record lies beside the plugin, so planning needs no store.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.spec import Part, RunSpec, digest
from sdgbench.orchestrator.support.files import replacing

RECORD = "sdgbench-accepted.json"
# The numbers of a recipe that decide which lines of a plugin a run reaches.
_STRUCTURAL = ("steps", "epochs", "train_images", "image_size", "accumulate", "replicas")


@dataclass(frozen=True)
class Edit:
    role: str
    name: str
    revision: int  # of the edited code
    earlier: int  # the revision that the runs' ids keep
    added: dict[str, Any]  # the new settings, at the values that change nothing


@dataclass(frozen=True)
class Acceptance:
    kind: str
    edits: list[Edit]
    cases: list[str] = field(default_factory=list)  # those that it holds for
    compared: list[str] = field(default_factory=list)  # for whoever reads the file

    def applied(self, spec: RunSpec) -> RunSpec:
        """`spec` is of this kind. It stays as it is if it has another value for a new setting."""
        parts = {(role, part.name): part for role, part in spec.named_parts}
        for edit in self.edits:
            part = parts.get((edit.role, edit.name))
            if part is None or any(part.settings.get(name) != value for name, value in edit.added.items()):
                return spec
            parts[edit.role, edit.name] = replace(part, revision=edit.earlier, unhashed=(*part.unhashed, *edit.added))
        return spec.with_parts(lambda role, part: parts[role, part.name])


_FILE = TypeAdapter(list[Acceptance])


def kind_of(spec: RunSpec, sources: int) -> str:
    """Runs of one kind differ only in their seed, their sources' names and the size of some numbers that are not 0."""

    def outline(part: Part, exact: Iterable[str] = ()) -> list[object]:
        signs = {name: [(value > 0) - (value < 0)] for name, value in numbers(part).items() if name not in exact}
        return [part.name, part.revision, part.hashed | signs]

    varied = [outline(spec.recipe, _STRUCTURAL), *map(outline, [spec.method, *spec.features])]
    return digest([spec.benchmark.identity(), spec.backbone.identity(), varied, sources])


def case_of(spec: RunSpec, sources: int) -> str:
    """Its kind, with the values of its method's and perturbations' settings."""
    return digest([kind_of(spec, sources), [numbers(part) for part in (spec.method, *spec.features)]])


def by_case(acceptances: Iterable[Acceptance]) -> dict[str, Acceptance]:
    """A later one wins."""
    return {case: each for each in acceptances for case in each.cases}


def in_force(acceptances: Iterable[Acceptance]) -> list[Acceptance]:
    """Without those that later ones replace."""
    listed = list(acceptances)
    winners = set(map(id, by_case(listed).values()))
    return list({id(each): each for each in listed if id(each) in winners}.values())


def numbers(part: Part) -> dict[str, float]:
    return {name: value for name, value in part.hashed.items() if type(value) in (int, float)}


def as_accepted(spec: RunSpec, sources: int, accepted: Mapping[str, Acceptance]) -> RunSpec:
    """With the id that it had before an accepted edit. `accepted` is by case."""
    found = accepted.get(case_of(spec, sources)) if accepted else None
    return found.applied(spec) if found else spec


def read(folder: Path) -> list[Acceptance]:
    file = folder / RECORD
    try:
        return _FILE.validate_json(file.read_bytes())
    except FileNotFoundError:
        return []
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}") from None
    except ValidationError as error:
        problem = error.errors()[0]["msg"]
        raise InputError(f"{file} is damaged ({problem}). Restore it, or delete it and accept again.") from None


def add(folder: Path, new: Iterable[Acceptance]) -> Path:
    """Earlier entries stay, since an edit may be undone."""
    file, entries = folder / RECORD, in_force([*read(folder), *new])
    try:
        with replacing(file) as partial:
            partial.write_bytes(_FILE.dump_json(entries, indent=1) + b"\n")
    except OSError as error:
        raise InputError(f"cannot write {file}: {error.strerror}") from None
    return file
