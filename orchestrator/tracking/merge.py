"""Taking the runs of other stores, and of folders that `train` wrote, into a store. See docs/reference/store.md."""

import shutil
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.evaluation.scores import TARGET_MEAN
from sdgbench.orchestrator.layout.table import Layout
from sdgbench.orchestrator.spec import RunSpec
from sdgbench.orchestrator.support.console import counted
from sdgbench.orchestrator.support.files import replacing
from sdgbench.orchestrator.support.wording import plural
from sdgbench.orchestrator.tracking.files.run_files import delete_run_files, run_files
from sdgbench.orchestrator.tracking.files.store import TAG, Store
from sdgbench.orchestrator.tracking.files.versions import read_versions, save_versions
from sdgbench.orchestrator.tracking.merge_checks import check_sources, other_code
from sdgbench.orchestrator.tracking.merge_sources import Source, opened
from sdgbench.orchestrator.tracking.mlflow import recovery
from sdgbench.orchestrator.tracking.mlflow.whole_runs import WholeRunWriter
from sdgbench.orchestrator.tracking.predictions import stored_names
from sdgbench.orchestrator.tracking.recorder import use_tags
from sdgbench.orchestrator.tracking.records import RUNG, STOPPED, RunRecord
from sdgbench.orchestrator.tracking.whole_run import Point


@dataclass
class MergeResult:
    """The ids of the sources' runs, by what became of them."""

    added: list[str] = field(default_factory=list)
    replaced: list[str] = field(default_factory=list)  # the store's had not ended
    extended: list[str] = field(default_factory=list)  # the same training, which gained scores or weights
    kept: list[str] = field(default_factory=list)  # the store's stays
    claimed: list[str] = field(default_factory=list)  # left out, since a running launch needs the store's
    unfinished: list[str] = field(default_factory=list)  # of all those, the ones that have still not ended
    differences: dict[str, float] = field(default_factory=dict)  # of a run that both trained: the largest in a score
    messages: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        counts = {"added": self.added, "replaced": self.replaced, "extended": self.extended, "already there": self.kept}
        total = sum(map(len, counts.values()))
        summary = ", ".join(f"{len(ids):,} {word}" for word, ids in counts.items() if ids)
        lines = [f"{total:,} {'run' if total == 1 else 'runs'}: {summary or 'nothing to merge'}."]
        if self.claimed:
            left_out = plural(len(self.claimed), "run was", "runs were")
            lines.append(f"{left_out} left out, as claimed by a running launch. Merge again when it has ended.")
        if self.unfinished:
            lines.append(f"{len(self.unfinished):,} of them did not end. `sdgbench status` lists them.")
        if self.differences:
            run_id = max(self.differences, key=self.differences.__getitem__)
            lines.append(
                f"{len(self.differences):,} were trained on both sides, and the store's stay. "
                f"Their scores differ by up to {self.differences[run_id]:.3g} (run {run_id})."
            )
        return "\n".join(lines + self.messages)


def merge(folders: Sequence[Path], store: Store) -> MergeResult:
    """Checks everything before it writes. Where several sources have a run, the first counts as the store's."""
    with ExitStack() as held:
        others = {other.folder: other for other in map(opened, folders)}
        if store.folder in others:
            raise InputError(f"{store.folder} is the store to merge into. Name another with --store.")
        for other in others.values():
            server = other.address.public if isinstance(other, Store) and other.address.is_server else None
            if server and store.address.login and server != store.address.public:
                raise InputError(
                    f"{other.folder} keeps its runs on another server, which would be sent the password in "
                    "--tracking-uri. Merge it into a store without a server first."
                )
        try:
            sources = [Source(other, held) for other in others.values()]
        except OSError as error:
            raise InputError(f"cannot read {error.filename}: {error.strerror}") from None
        if not store.exists:
            check_sources(sources, store, {})  # a new store is made only after every check has passed
        held.enter_context(store.write_lock())
        in_use, records = store.in_use(), recovery.recover(store)
        check_sources(sources, store, records)
        result = MergeResult(messages=other_code(sources, records))
        result.claimed = sorted(in_use.intersection(run_id for source in sources for run_id in source.records))
        for source in sources:
            source.records = {run_id: record for run_id, record in source.records.items() if run_id not in in_use}
            store.tell_changed(source.records)
            _Merge(source, store, records, result).run()
            records = recovery.close_open_runs(store)
        merged = {run_id for source in sources for run_id in source.records}
        result.unfinished = [run_id for run_id in records if run_id in merged and not _rank(records[run_id])]
    return result


class _Merge:
    """Of one source."""

    def __init__(self, source: Source, store: Store, records: dict[str, RunRecord], result: MergeResult) -> None:
        self._source, self._store, self._records, self._result = source, store, records, result
        self._writer = WholeRunWriter(store, records)
        self._own_files = run_files(store)
        self._scores = {key for layout in source.layouts for key in layout.keys}
        self._copied: list[RunSpec] = []
        self._trained_twice: set[str] = set()

    def run(self) -> None:
        source, store = self._source, self._store
        for dataset in {record.spec.dataset for record in source.records.values()}:
            self._writer.check(dataset)
        store.raise_format()
        for dataset, domains in source.pins.items():
            store.pin_data(dataset, domains)
        save_versions(store, read_versions(source.store))
        for theirs in counted(source.records.values(), f"Merging {source.store.folder}", len(source.records)):
            self._take(theirs).append(theirs.id)
        store.save_layouts(_new_launches(source.layouts, store.layouts()))
        self._result.messages += [
            f"The run {spec.id} fine-tunes the training of {spec.parent.id} in {source.store.folder}, and not the "
            f"store's. To fine-tune the store's, add `--rerun {spec.id}` to its launch."
            for spec in self._copied
            if spec.parent and spec.parent.id in self._trained_twice
        ]

    def _take(self, theirs: RunRecord) -> list[str]:
        """Returns the list of the result that the run belongs in."""
        ours, result = self._records.get(theirs.id), self._result
        if ours is None or _rank(theirs) > _rank(ours):
            self._copy(theirs, ours)
            self._copied += [theirs.spec] if theirs.has_ended else []
            return result.replaced if ours else result.added
        tables = {key: value for key, value in theirs.tags.items() if key.startswith("table.") and key not in ours.tags}
        self._writer.add_tags(ours.mlflow_id, tables | use_tags([], ours.tags | tables) | _stops(theirs, ours.tags))
        if ours.state == theirs.state == "finished":
            # A mean over targets changes when one side gains a domain.
            shared = {key for key in ours.metrics.keys() & theirs.metrics.keys() if f"/{TARGET_MEAN}" not in key}
            # These include its timings, which no second training repeats. A readout that diverged scores NaN.
            gaps = {key: abs(ours.metrics[key] - theirs.metrics[key]) for key in shared}
            if unequal := {key: gap for key, gap in gaps.items() if gap > 0}:
                self._trained_twice.add(ours.id)
                result.differences[ours.id] = max((unequal[key] for key in unequal.keys() & self._scores), default=0.0)
            elif self._extend(theirs, ours):
                return result.extended
        elif ours.has_ended and theirs.has_ended and ours.state != theirs.state:
            result.messages.append(
                f"The run {ours.id} {ours.state} in the store and {theirs.state} in {self._source.store.folder}. "
                "The store's stays."
            )
        return result.kept

    def _copy(self, theirs: RunRecord, ours: RunRecord | None) -> None:
        """With its original times."""
        run, store = self._source.reader.read(theirs), self._store
        delete_run_files(store, self._own_files[theirs.id])
        recovery.forget(store, [ours] if ours else [])
        tags = _prefixed({"merged_from": str(self._source.store.folder)}) | run.tags
        tags |= _prefixed(_stops(ours, theirs.tags)) if ours else {}
        mlflow_id = self._writer.begin_copy(theirs.spec.dataset, run.model_copy(update={"tags": tags}))
        self._log_points(theirs.id, mlflow_id, run.points)
        self._copy_files(theirs, mlflow_id, self._source.files[theirs.id])
        self._writer.end_copy(mlflow_id, "KILLED" if theirs.is_open else run.status, run.end)

    def _extend(self, theirs: RunRecord, ours: RunRecord) -> bool:
        """Add what the source has gained since this very run was merged. The scores go last, as in a launch."""
        new_tags = {key: value for key, value in theirs.tags.items() if key not in ours.tags and key != "merged_from"}
        # Weights and predictions may be brought home after the scores.
        lacking = set(self._source.files[ours.id]).difference(self._own_files[ours.id])
        files = sorted(file for file in lacking if file.parts[0] != "checkpoints")
        gains_files = files or set(stored_names(self._source.store, theirs)) - set(stored_names(self._store, ours))
        if not (gains_files or new_tags or theirs.metrics.keys() - ours.metrics.keys()):
            return False
        own = self._writer.read(ours.mlflow_id)
        run, known = self._source.reader.read(theirs), own.history()
        if theirs.metrics.keys() > ours.metrics.keys():  # its means over targets take in all of ours
            known = {(key, step): value for (key, step), value in known.items() if f"/{TARGET_MEAN}" not in key}
        points = [point for point in run.points if (point[0], point[3]) not in known]
        new_tags = {key: value for key, value in new_tags.items() if not key.startswith("table.") and key != "error"}
        if run.start != own.start or not (gains_files or points or new_tags):
            return False
        precision = "+".join(sorted({*ours.precisions, *theirs.precisions}))
        self._copy_files(theirs, ours.mlflow_id, files)
        self._writer.add_tags(ours.mlflow_id, new_tags | {"precision": precision})
        self._log_points(ours.id, ours.mlflow_id, sorted(points, key=lambda point: point[3]))
        return True

    def _copy_files(self, theirs: RunRecord, mlflow_id: str, files: Iterable[Path]) -> None:
        with self._source.reader.artifacts(theirs) as folder:
            self._writer.add_artifacts(mlflow_id, folder)
        for file in files:
            with replacing(self._store.folder / file) as partial:
                shutil.copyfile(self._source.store.folder / file, partial)

    def _log_points(self, run_id: str, mlflow_id: str, points: Sequence[Point]) -> None:
        for key, refusal in self._writer.add_points(mlflow_id, points).items():
            self._result.messages.append(f"The run {run_id} is merged without {key}: {refusal}")


def _rank(record: RunRecord) -> int:
    """A run gives way to one that got further."""
    return 2 if record.has_ended else int(record.state == "stopped")


def _stops(record: RunRecord, known: dict[str, str]) -> dict[str, str]:
    """The tags of early stopping that the other copy lacks. A search's decisions stand whichever copy stays."""
    return {key: value for key, value in record.tags.items() if key.startswith((STOPPED, RUNG)) and key not in known}


def _prefixed(tags: dict[str, str]) -> dict[str, str]:
    return {TAG + key: value for key, value in tags.items()}


def _new_launches(theirs: list[Layout], ours: list[Layout]) -> list[Layout]:
    """Those that the store lacks, or has with fewer seeds, the earliest first. The store's own wording stays."""
    known = {layout.variant: layout for layout in ours}
    united = [
        known[each.variant].extending(each) if each.variant in known else replace(each, is_merged=True)
        for each in reversed(theirs)
    ]
    return [layout for layout in united if layout != known.get(layout.variant)]
