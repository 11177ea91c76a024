"""What each event adds to its run. Imports no MLflow, since `train` keeps runs in plain files by the same rules."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable

from sdgbench.orchestrator.evaluation.exhibits import exhibit_path
from sdgbench.orchestrator.evaluation.prediction_files import predictions_name, predictions_path
from sdgbench.orchestrator.evaluation.scores import CALIBRATION_ERROR, PER_CLASS, ScoreKey
from sdgbench.orchestrator.runs.planned import PlannedRun
from sdgbench.orchestrator.spec import RunSpec, as_text
from sdgbench.orchestrator.support.files import safe_name
from sdgbench.orchestrator.tracking import upgrade
from sdgbench.orchestrator.tracking.files.spool import SpooledEvent
from sdgbench.orchestrator.tracking.hardware import compared_hardware
from sdgbench.orchestrator.tracking.predictions import NONE_MADE, OTHER_SCORE, predictions_tag
from sdgbench.orchestrator.tracking.records import SPEC, STOPPED, RunRecord, exhibit_tag, rung_tags
from sdgbench.orchestrator.training.events import (
    Cancelled,
    Diverged,
    Event,
    Exhibited,
    Failed,
    Finished,
    Picture,
    Printed,
    Progress,
    Reports,
    Resumed,
    Rung,
    Started,
    Stopped,
    Uncompiled,
)

History = dict[tuple[str, int], float]  # by key and step

_LONGEST = 2000  # MLflow cuts tags off at 8,000 characters


class Recorder(ABC):
    """Keeps one run for each run id, however often it is attempted. Tags are named without our prefix."""

    def __init__(self, records: dict[str, RunRecord]) -> None:
        # Of each run: the tags that it began its present attempt with, and those of the attempt before.
        self._attempt = {record.id: record.tags for record in records.values()}
        self._earlier_attempt: dict[str, dict[str, str]] = {}
        self._finished = {record.id: record for record in records.values() if record.state == "finished"}
        self._failed = {record.id for record in records.values() if record.error}
        self._stored = set(records)
        self._logged: dict[str, History] = {}  # of runs in training, by their earlier attempts

    def write(self, entry: SpooledEvent) -> None:
        self._write(entry, entry.event)

    def label(self, runs: Iterable[PlannedRun], records: dict[str, RunRecord]) -> None:
        """Tag the stored runs that further tables now use. New runs are born tagged."""
        for run in runs:
            if (record := records.get(run.spec.id)) and (new := use_tags(run.rows, record.tags)):
                self._log(record.id, tags=new)

    def correct_scores(self, record: RunRecord, scores: dict[str, float]) -> None:
        """MLflow deletes no value, and shows the latest one of the last step."""
        self._log(record.id, scores, int(record.tags["step"]), int(time.time() * 1000))

    def _write(self, entry: SpooledEvent, event: Event) -> None:
        run_id, now = entry.spec.id, entry.time
        if entry.is_of_retraining:
            self._note_retraining(run_id, event)
            return
        if entry.replaces:
            self._delete(run_id)
            for known in (self._attempt, self._finished, self._logged):
                known.pop(run_id, None)
            self._failed.discard(run_id)
        if run_id not in self._finished and run_id not in self._logged:
            self._logged[run_id] = self._open(entry)
        if entry.tags:
            self._log(run_id, tags=entry.tags)
        if isinstance(event, Printed):
            self._log_file(run_id, event.path, event.text)
            return
        if isinstance(event, Exhibited):
            self._log_file(run_id, exhibit_path(event.name), event.npz)
            self._log(run_id, tags={exhibit_tag(event.name): "stored"})
            return
        if isinstance(event, Finished):
            stored = self._finished[run_id].metrics if run_id in self._finished else {}
            for name, table in event.class_tables.items():
                # A table is of the same predictions as the calibration error, and neither is ever replaced.
                if name.replace(PER_CLASS, CALIBRATION_ERROR, 1) not in stored:
                    self._log_file(run_id, f"{name}.csv", table.encode(errors="replace"))
            self._keep_predictions(run_id, event, stored)
        if run_id in self._finished:
            self._add_scores(self._finished[run_id], event, now)
            return
        cleared = {"error": ""} if run_id in self._failed else {}
        match event:
            case Started(environment):
                earlier = self._earlier_attempt[run_id] = self._attempt.get(run_id, {})
                self._attempt[run_id] = upgrade.environment(environment) | compared_hardware(earlier, environment)
                self._log(run_id, tags=self._attempt[run_id])
            case Uncompiled(reason):
                self._log(run_id, tags={"compiled": "false", "compile_problem": reason[:_LONGEST]})
            case Resumed(step, precisions):
                code = _code_of_both(self._earlier_attempt.get(run_id, {}), self._attempt.get(run_id, {}))
                self._attempt[run_id] = self._attempt.get(run_id, {}) | code | {"resumed_at": str(step)}
                self._log(run_id, tags=code | {"resumed_at": str(step), "precision": "+".join(precisions)})
            case Progress():
                self._log_report(run_id, event, now)
            case Reports(reports):
                for report in reports:
                    self._log_report(run_id, report, now)
            case Rung(_, rung, scores):
                self._log(run_id, tags=rung_tags(rung, scores))
            case Stopped(step, rung, scores):
                tags = rung_tags(rung, scores) | {f"{STOPPED}{group}": str(step) for group in scores}
                self._log(run_id, tags=tags | {"outcome": "stopped", "step": str(step)} | cleared)
                self._rename(run_id, f"[stopped at step {step}] {entry.name}")
                self._end(run_id, "FINISHED", now)
            case Picture(path, png):
                self._log_file(run_id, path, png)
            case Finished(step, metrics):
                cleared = self._readout_errors(run_id, event)
                new = {key: value for key, value in metrics.items() if self._logged[run_id].get((key, step)) != value}
                self._log(run_id, new, step, now, {"outcome": "finished", "step": str(step)} | cleared)
                self._end(run_id, "FINISHED", now)
            case Diverged(step):
                self._log(run_id, tags={"outcome": "diverged", "step": str(step)} | cleared)
                self._rename(run_id, f"[diverged by step {step}] {entry.name}")
                self._end(run_id, "FINISHED", now)
            case Failed(error, traceback):
                self._log_file(run_id, "traceback.txt", traceback.encode())
                self._log(run_id, tags={"outcome": "failed", "error": error[:1000]})
                self._failed.add(run_id)
                self._end(run_id, "FAILED", now)
            case Cancelled():
                self._end(run_id, "KILLED", now)

    def _log_report(self, run_id: str, report: Progress, now: int) -> None:
        new = {key: value for key, value in report.metrics.items() if (key, report.step) not in self._logged[run_id]}
        self._log(run_id, new, report.step, now)

    def _note_retraining(self, run_id: str, event: Event) -> None:
        """The stored run keeps its state and its scores."""
        if run_id not in self._stored:  # it was deleted in the MLflow UI
            return
        match event:
            case Printed():
                self._log_file(run_id, event.path, event.text)
            case Failed(error, traceback):
                self._log_file(run_id, "traceback.txt", traceback.encode())
                self._log(run_id, tags={"error": f"training it again failed: {error}"[:1000]})
                self._failed.add(run_id)

    def _add_scores(self, record: RunRecord, event: Event, now: int) -> None:
        """From its stored weights, a finished run gains the scores that it lacks. It stays finished in any case."""
        match event:
            case Started(environment):
                precisions = {*record.precisions, environment["precision"]}
                self._log(record.id, tags={"precision": "+".join(sorted(precisions))})
            case Finished(step, metrics):
                new = {key: value for key, value in metrics.items() if key not in record.metrics}
                self._log(record.id, new, step, now, self._readout_errors(record.id, event))
            case Diverged(step):
                self._log(record.id, tags={"error": f"a further evaluation was not finite at step {step}"})
            case Failed(error, traceback):
                self._log_file(record.id, "traceback.txt", traceback.encode())
                self._log(record.id, tags={"error": f"a further evaluation failed: {error}"[:1000]})
                self._failed.add(record.id)

    def _keep_predictions(self, run_id: str, event: Finished, stored: dict[str, float]) -> None:
        """Only those that give the `stored` scores, which the same weights need not do on other hardware."""
        changed = [key for key, new in event.metrics.items() if not math.isclose(new, stored.get(key, new))]
        keys = [key for key in map(ScoreKey.parse, changed) if key.metric != CALIBRATION_ERROR]
        differing, tags = set(map(predictions_name, keys)), {}
        for name, content in event.predictions.items():
            if content and predictions_name(ScoreKey.parse(name)) not in differing:
                self._log_file(run_id, predictions_path(name), content)
                tags[predictions_tag(name)] = name
            elif run_id not in self._finished or self._finished[run_id].tags.get(predictions_tag(name)) != name:
                tags[predictions_tag(name)] = OTHER_SCORE if content else NONE_MADE
        if tags:
            self._log(run_id, tags=tags)

    def _readout_errors(self, run_id: str, event: Finished) -> dict[str, str]:
        """The tag that tells the cells without a score why, or clears an earlier error."""
        if event.error:
            self._log_file(run_id, "traceback.txt", event.traceback.encode())
            self._failed.add(run_id)
        return {"error": event.error[:1000]} if run_id in self._failed else {}

    def _open(self, entry: SpooledEvent) -> History:
        spec = entry.spec
        tags = {"id": spec.id, "spec": SPEC.dump_json(spec).decode(), "scale": entry.scale}
        tags |= {"revisions": later} if (later := spec.later_revisions()) else {}
        is_new = self._start(spec, entry.name, entry.time, tags | use_tags(entry.rows, {}))
        if not is_new:
            self._rename(spec.id, entry.name)
        self._log_file(spec.id, "spec.json", SPEC.dump_json(spec, indent=2))
        return {} if is_new else self._history(spec.id)

    def _end(self, run_id: str, status: str, now: int) -> None:
        """The status is written last, so a FINISHED run is a complete one."""
        self._set_status(run_id, status, now)
        del self._logged[run_id]

    @abstractmethod
    def _start(self, spec: RunSpec, name: str, now: int, tags: dict[str, str]) -> bool:
        """Make the run with these tags, or mark the one that exists as running. Returns whether it is new."""

    @abstractmethod
    def _delete(self, run_id: str) -> None:
        """If it is stored."""

    @abstractmethod
    def _rename(self, run_id: str, name: str) -> None:
        """MLflow's UI shows every run that has ended without an error as finished, so its name must say how."""

    @abstractmethod
    def _history(self, run_id: str) -> History: ...

    @abstractmethod
    def _log(
        self,
        run_id: str,
        metrics: dict[str, float] | None = None,
        step: int = 0,
        now: int = 0,
        tags: dict[str, str] | None = None,
    ) -> None: ...

    @abstractmethod
    def _log_file(self, run_id: str, path: str, content: bytes) -> None: ...

    @abstractmethod
    def _set_status(self, run_id: str, status: str, now: int) -> None: ...


def _code_of_both(earlier: dict[str, str], later: dict[str, str]) -> dict[str, str]:
    """The tags that name every version and commit that trained a part of a resumed run, such as `0.1.0+0.2.0`."""
    if "version.sdgbench" not in earlier:
        return {}
    return {
        key: "+".join(dict.fromkeys(each for tags in (earlier, later) for each in tags.get(key, "unknown").split("+")))
        for key in ("version.sdgbench", "commit")
    }


def parameters(spec: RunSpec) -> dict[str, str]:
    return {name: as_text(value) for name, value in spec.parameters().items()}


def use_tags(rows: Iterable[tuple[str, str]], stored: dict[str, str]) -> dict[str, str]:
    """The tags to add or change for a run that these sweeps and rows use.

    Each sweep has its own, since MLflow's filters cannot look into a list. Its key is safe inside a filter.
    """
    by_sweep: dict[str, dict[str, None]] = {}
    for sweep, row in rows:
        by_sweep.setdefault(safe_name(sweep), {})[row] = None
    tags = {f"table.{sweep}": "; ".join(names)[:_LONGEST] for sweep, names in by_sweep.items()}
    if sweeps := sorted(key.removeprefix("table.") for key in stored | tags if key.startswith("table.")):
        tags["tables"] = ", ".join(sweeps)[:_LONGEST]
    return {key: value for key, value in tags.items() if stored.get(key) != value}
