"""What a store keeps of each version of a plugin's component. All of it is data, and none of it is ever run."""

import difflib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.registry.accepted import Acceptance, in_force

DIRTY = "-dirty"  # ends the commit of code that had uncommitted edits
_SHORT, _SHORTEST = 6, 4


@dataclass(frozen=True)
class Version:
    role: str
    name: str
    code: int  # its revision, unless its settings name files
    created: datetime
    used: datetime  # by the latest launch
    commit: str  # empty outside git
    files: dict[str, str]  # by their modules' paths, the plugin's own file first
    settings: list[str]  # the names of those that ids hold
    defaults: dict[str, Any]
    presets: dict[str, dict[str, Any]]  # the defaults under a benchmark, a scale or DomainBed's protocol
    revisions: list[int]  # those that it gave runs, which differ with the files that its settings name
    accepted: list[Acceptance]

    @property
    def id(self) -> str:
        return short_id(self.code)

    @property
    def earlier_revisions(self) -> set[int]:
        """Those whose runs it keeps."""
        edits = (edit for each in self.accepted for edit in each.edits)
        return {edit.earlier for edit in edits if (edit.role, edit.name) == (self.role, self.name)}

    def joined(self, other: "Version") -> "Version":
        """Their texts may differ in comments. The one that a commit holds is kept."""
        is_committed = [bool(each.commit) and not each.commit.endswith(DIRTY) for each in (self, other)]
        by_use = sorted([self, other], key=lambda each: each.used)
        return replace(
            other if is_committed == [False, True] else self,
            created=min(self.created, other.created),
            used=by_use[-1].used,
            revisions=sorted({*self.revisions, *other.revisions}),
            accepted=in_force(each for version in by_use for each in version.accepted),
        )


def is_plugins(revision: int) -> bool:
    """A shipped component counts its revisions from 1, and a plugin's is a digest."""
    return revision > 2**16


def short_id(revision: int) -> str:
    return f"{revision:012x}"[:_SHORT]


def has_id(revision: int, typed: str) -> bool:
    return len(typed) >= _SHORTEST and f"{revision:012x}".startswith(typed.lower())


def choose_version(typed: str, versions: Sequence[Version], name: str) -> Version:
    found = [each for each in versions if has_id(each.code, typed)]
    if len({each.code for each in found}) > 1:
        longer = " or ".join(f"{each.code:012x}" for each in found)
        raise InputError(f"several versions of {name} start with {typed}. Write {longer}.")
    if not found:
        known = ", ".join(dict.fromkeys(each.id for each in versions)) or "none"
        raise InputError(f"the store has no version {typed!r} of {name}. It has {known}.")
    return found[0]


def difference(old: Version, new: Version) -> str:
    """A unified diff. Empty if the texts are equal."""

    def lines(file: str) -> Iterator[str]:
        before, after = (each.files.get(file, "").splitlines() for each in (old, new))
        return difflib.unified_diff(before, after, f"{old.id}/{file}", f"{new.id}/{file}", lineterm="")

    return "".join(f"{line}\n" for file in old.files | new.files for line in lines(file))
