"""`sdgbench.versions`. It imports no torch."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from sdgbench.orchestrator.api import arguments
from sdgbench.orchestrator.api.arguments import PathArgument, or_variable
from sdgbench.orchestrator.errors import InputError, choose
from sdgbench.orchestrator.registry.versions import DIRTY, Version, choose_version, difference, is_plugins, short_id
from sdgbench.orchestrator.support.console import columns
from sdgbench.orchestrator.tracking.files.store import Store
from sdgbench.orchestrator.tracking.files.train_folder import TrainFolder, record_of
from sdgbench.orchestrator.tracking.files.versions import read_versions
from sdgbench.orchestrator.tracking.records import RunRecord, read_records


@dataclass(frozen=True)
class StoredVersion:
    id: str
    date: datetime | None  # None, like its files, if the store has its runs and not its code
    commit: str | None
    runs: int  # that have ended, and have this version in their ids
    keeps: list[str]  # the versions whose runs count for it too, after `accept`
    files: dict[str, str] | None = field(repr=False)


class Versions(list[StoredVersion]):
    """The oldest first. It prints as the command does."""

    def __init__(self, name: str, stored: Sequence[Version], counts: Counter[int]) -> None:
        self._name, self._stored = name, stored
        ids = {revision: each.id for each in stored for revision in each.revisions}
        super().__init__(StoredVersion(short_id(r), None, None, n, [], None) for r, n in counts.items() if r not in ids)
        for each in stored:
            runs = sum(counts[revision] for revision in each.revisions)
            keeps = sorted({ids.get(revision, short_id(revision)) for revision in each.earlier_revisions})
            self.append(StoredVersion(each.id, each.created, each.commit or None, runs, keeps, each.files))

    def diff(self, old: str, new: str) -> str:
        """The change of the code from one version to another, as a unified diff."""
        first, second = (
            choose_version(arguments.text("a version", each), self._stored, self._name) for each in (old, new)
        )
        return difference(first, second)

    def __repr__(self) -> str:
        return columns([["version", "date", "commit", "runs", "keeps the runs of"], *map(_line, self)])


def versions(name: str, *, store: PathArgument | None = None, tracking_uri: str | None = None) -> Versions:
    """The stored versions of a plugin's method, perturbation, backbone or benchmark.

    Each has its `id`, `date`, git `commit`, number of `runs` and `files`. The result's `diff(A, B)` compares two.
    """
    opened = store_or_train_folder(store, tracking_uri)
    stored = read_versions(opened)
    parts = [part for record in _records(opened) if record.has_ended for _, part in record.spec.named_parts]
    plugged = [part for part in parts if is_plugins(part.revision)]
    if not (names := [each.name for each in stored] + [part.name for part in plugged]):
        raise InputError(f"{opened.folder} has no run of a plugin, so it has no versions")
    name = choose("plugin's component", arguments.text("name", name), names)
    counts = Counter(part.revision for part in plugged if part.name == name)
    return Versions(name, [each for each in stored if each.name == name], counts)


def store_or_train_folder(store: PathArgument | None, tracking_uri: str | None) -> Store | TrainFolder:
    folder = arguments.store_folder(store)
    if TrainFolder.is_at(folder):
        return TrainFolder(folder)
    return Store.existing(folder, arguments.optional_text("tracking_uri", or_variable("tracking_uri", tracking_uri)))


def _records(store: Store | TrainFolder) -> list[RunRecord]:
    if isinstance(store, Store):
        return list(read_records(store).values())
    return [record_of(store.read_run(run_id)) for run_id in store.run_ids()]


def _line(version: StoredVersion) -> list[str]:
    date = f"{version.date.astimezone():%Y-%m-%d %H:%M}" if version.date else "code not stored"
    commit = version.commit or "-"
    commit = commit[:10] + (DIRTY if commit.endswith(DIRTY) else "")
    return [version.id, date, commit, f"{version.runs:,}", ", ".join(version.keeps)]
