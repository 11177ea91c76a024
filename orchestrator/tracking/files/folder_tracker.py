"""A launch's use of a `train` folder. `tracking/tracker.py` says what each method is for."""

import shutil
from collections.abc import Sequence

from sdgbench.orchestrator.runs.planned import PlannedRun
from sdgbench.orchestrator.spec import RunSpec
from sdgbench.orchestrator.support.files import replacing
from sdgbench.orchestrator.tracking.files.retraining import ended_retrainings
from sdgbench.orchestrator.tracking.files.run_files import delete_run_files, run_files
from sdgbench.orchestrator.tracking.files.spool import SpooledEvent
from sdgbench.orchestrator.tracking.files.store import TAG
from sdgbench.orchestrator.tracking.files.train_folder import TrainFolder, record_of
from sdgbench.orchestrator.tracking.recorder import History, Recorder, parameters
from sdgbench.orchestrator.tracking.records import RunRecord
from sdgbench.orchestrator.tracking.whole_run import WholeRun


class FolderTracker:
    def __init__(self, folder: TrainFolder) -> None:
        self._folder = folder

    def read_records(self) -> dict[str, RunRecord]:
        """The earliest first. A run that has not ended counts as interrupted."""
        records = [(run.start, record_of(run)) for run in map(self._folder.read_run, self._folder.run_ids())]
        return {record.id: record for _, record in sorted(records, key=lambda each: each[0])}

    def recover(self) -> dict[str, RunRecord]:
        folder = self._folder
        if not (claimed := folder.claimed()):  # or else some are still being written
            for partial in list(folder.folder.rglob(f"*.{'[0-9a-f]' * 8}.partial")):
                partial.unlink(missing_ok=True)
        for retraining in ended_retrainings(folder, claimed):
            retraining.replace_stored(_FolderRecorder(folder, {}).write)
        return self.close_open_runs()

    def begin(self, runs: Sequence[PlannedRun], to_do: Sequence[PlannedRun], records: dict[str, RunRecord]) -> None:
        folder, files = self._folder, run_files(self._folder)
        for run_id in (run.spec.id for run in runs):
            if run_id not in records:
                _delete_record(folder, run_id)
                delete_run_files(folder, files[run_id])
            elif not records[run_id].has_ended:
                # An attempt that was killed just before its end has left weights, which are not those of the next.
                delete_run_files(folder, [file for file in files[run_id] if file.parts[0] == "weights"])
        self.label(runs, records)

    def label(self, runs: Sequence[PlannedRun], records: dict[str, RunRecord]) -> None:
        self._recorder = _FolderRecorder(self._folder, records)
        self._recorder.label(runs, records)

    def event_sink(self) -> "_FolderRecorder":
        return self._recorder

    def correct_scores(self, record: RunRecord, scores: dict[str, float]) -> None:
        self._recorder.correct_scores(record, scores)

    def close_open_runs(self) -> dict[str, RunRecord]:
        claimed, records = self._folder.claimed(), self.read_records()
        for record in records.values():
            if record.is_open and record.id not in claimed:
                run = self._folder.read_run(record.id)
                self._folder.write_run(record.id, run.model_copy(update={"status": "KILLED"}))
        return records


def _delete_record(folder: TrainFolder, run_id: str) -> None:
    if (old := folder.run_folder(run_id)).exists():
        # Moved first, so that a kill leaves no run with only some of its files.
        shutil.rmtree(deleted := folder.folder / ".deleted", ignore_errors=True)
        shutil.rmtree(old.rename(deleted))


class _FolderRecorder(Recorder):
    trouble: str | None = None

    def __init__(self, folder: TrainFolder, records: dict[str, RunRecord]) -> None:
        super().__init__(records)
        self._folder = folder
        self._known = set(records)

    def add(self, entry: SpooledEvent) -> None:
        with self._folder.write_lock():  # other launches read the records, and must find each intact
            self.write(entry)

    def holds(self, run_id: str) -> bool:
        return False

    def close(self, patience: float) -> int:
        return 0

    def _start(self, spec: RunSpec, name: str, now: int, tags: dict[str, str]) -> bool:
        if spec.id in self._known:
            self._set_status(spec.id, "RUNNING", now)
            return False
        ours = {TAG + key: value for key, value in tags.items()}
        run = WholeRun(name=name, status="RUNNING", start=now, tags=ours, parameters=parameters(spec))
        self._folder.write_run(spec.id, run)
        self._known.add(spec.id)
        return True

    def _delete(self, run_id: str) -> None:
        _delete_record(self._folder, run_id)
        self._known.discard(run_id)

    def _rename(self, run_id: str, name: str) -> None:
        run = self._folder.read_run(run_id)
        run.name = name
        self._folder.write_run(run_id, run)

    def _history(self, run_id: str) -> History:
        return self._folder.read_run(run_id).history()

    def _log(
        self,
        run_id: str,
        metrics: dict[str, float] | None = None,
        step: int = 0,
        now: int = 0,
        tags: dict[str, str] | None = None,
    ) -> None:
        run = self._folder.read_run(run_id)
        run.points += [(key, float(value), now, step) for key, value in (metrics or {}).items()]
        run.tags |= {TAG + key: value for key, value in (tags or {}).items()}
        self._folder.write_run(run_id, run)

    def _log_file(self, run_id: str, path: str, content: bytes) -> None:
        with replacing(self._folder.run_artifacts(run_id) / path) as partial:
            partial.write_bytes(content)

    def _set_status(self, run_id: str, status: str, now: int) -> None:
        run = self._folder.read_run(run_id)
        self._folder.write_run(run_id, run.model_copy(update={"status": status, "end": now}))
