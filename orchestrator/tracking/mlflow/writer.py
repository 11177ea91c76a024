"""Writing runs to MLflow. `recorder.py` says what each event adds."""

import math
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from mlflow.entities import Experiment, Metric, Param, RunTag
from mlflow.exceptions import MlflowException

from sdgbench.orchestrator.runs.planned import PlannedRun
from sdgbench.orchestrator.spec import RunSpec
from sdgbench.orchestrator.tracking.files.spool import SpooledEvent
from sdgbench.orchestrator.tracking.files.store import TAG, Store
from sdgbench.orchestrator.tracking.mlflow import database, database_check, descriptions, internals
from sdgbench.orchestrator.tracking.recorder import History, Recorder, parameters, use_tags
from sdgbench.orchestrator.tracking.records import RunRecord, read_records
from sdgbench.orchestrator.training.events import (
    Failed,
    Finished,
)

_WORTH_A_TRANSACTION = 20  # points


@dataclass
class _Batch:
    """Of one run. A call to MLflow costs as much as some dozens of values in it."""

    metrics: list[Metric] = field(default_factory=list)
    tags: dict[str, str] = field(default_factory=dict)


def _last_and_earlier(points: list[Metric]) -> tuple[list[Metric], list[Metric]]:
    """Values that are not finite count among the last, since MLflow has its own way to store them."""
    ends = {point.key: point.step for point in sorted(points, key=lambda point: point.step)}
    last: list[Metric] = []
    earlier: list[Metric] = []
    for point in points:
        (earlier if point.step < ends[point.key] and math.isfinite(point.value) else last).append(point)
    return last, earlier


class Writer(Recorder):
    """Needs a run's claim, or else the store's lock. After an error, a new writer can safely repeat the entry."""

    def __init__(self, store: Store, records: dict[str, RunRecord] | None = None) -> None:
        records = read_records(store) if records is None else records
        super().__init__(records)
        self._store = store
        with database.explained(store):
            self._client = database.connect(store)
            self._experiments = database.experiments(self._client, store)
        self._mlflow_ids = {record.id: record.mlflow_id for record in records.values()}
        self._refused: set[str] = set()
        self._unsent: _Batch | None = None

    def check(self, dataset: str) -> None:
        """That runs on this dataset can be stored, with their artifacts."""
        database.check_path(self._store, [dataset])
        database_check.check(self._store, curves=True)
        with database.explained(self._store):
            database.check_artifacts(self._store, self._experiment(dataset))

    def label(self, runs: Iterable[PlannedRun], records: dict[str, RunRecord]) -> None:
        """Also describes the experiments."""
        with database.explained(self._store):
            for dataset, text in descriptions.from_records(self._experiments, records.values()).items():
                self._describe(dataset, text)
            super().label(runs, records)

    def _describe(self, dataset: str, text: str) -> None:
        experiment_id = self._experiments[dataset].experiment_id
        self._client.set_experiment_tag(experiment_id, descriptions.DESCRIPTION, text)
        self._experiments[dataset] = self._client.get_experiment(experiment_id)

    def _add_examples(self, entry: SpooledEvent) -> None:
        experiment = self._experiments[entry.spec.dataset]
        tags = use_tags(entry.rows, {})
        if isinstance(entry.event, Finished) and descriptions.with_examples(experiment, tags, entry.event.metrics):
            # A user may have edited it since the launch began.
            experiment = self._client.get_experiment(experiment.experiment_id)
            if text := descriptions.with_examples(experiment, tags, entry.event.metrics):
                self._describe(entry.spec.dataset, text)

    def write(self, entry: SpooledEvent, *following: SpooledEvent) -> None:
        """The `following` events are of the same run."""
        if entry.spec.id in self._refused and not entry.replaces:
            return
        with database.explained(self._store):
            try:
                self._write_as_one([entry, *following])
                self._add_examples(entry)
            except MlflowException as error:
                mlflow_id = self._mlflow_ids.get(entry.spec.id)
                if mlflow_id is None or error.error_code != "INVALID_PARAMETER_VALUE":
                    raise
                # It would be refused for ever, and hold up every other run: it was deleted, or has a bad metric name.
                if self._client.get_run(mlflow_id).info.lifecycle_stage != "deleted":
                    self._write(entry.bare(), Failed(f"MLflow refuses its results: {error.message}", ""))
                self._refused.add(entry.spec.id)

    def _write_as_one(self, entries: list[SpooledEvent]) -> None:
        self._unsent = _Batch()
        try:
            for entry in entries:
                self._write(entry, entry.event)
            self._send(entries[0].spec.id, self._unsent)
        finally:
            self._unsent = None

    def _send(self, run_id: str, batch: _Batch | None) -> None:
        if not batch or not (batch.metrics or batch.tags):
            return
        self._log_batch(self._mlflow_ids[run_id], batch.metrics, batch.tags)
        batch.metrics, batch.tags = [], {}

    def _log_batch(self, mlflow_id: str, metrics: list[Metric], tags: dict[str, str]) -> None:
        store = self._store
        last, earlier = _last_and_earlier(metrics)
        if len(earlier) < _WORTH_A_TRANSACTION or not store.is_embedded:
            last, earlier = metrics, []
        # MLflow goes first, since it refuses bad names and deleted runs.
        self._client.log_batch(mlflow_id, metrics=last, tags=[RunTag(TAG + k, v) for k, v in tags.items()])
        with database_check.explained(store):
            if earlier and not internals.add_earlier_points(store.database, mlflow_id, earlier):
                self._client.log_batch(mlflow_id, metrics=earlier)

    def _start(self, spec: RunSpec, name: str, now: int, tags: dict[str, str]) -> bool:
        if is_new := spec.id not in self._mlflow_ids:
            ours = {TAG + key: value for key, value in tags.items()}
            self._mlflow_ids[spec.id] = self.create_run(spec.dataset, name, now, ours)
        else:
            self._client.update_run(self._mlflow_ids[spec.id], status="RUNNING")
        self._client.log_batch(self._mlflow_ids[spec.id], params=[Param(*each) for each in parameters(spec).items()])
        return is_new

    def create_run(self, dataset: str, name: str, now: int, tags: dict[str, str]) -> str:
        """Returns MLflow's id for it."""
        return str(self._client.create_run(self._experiment(dataset).experiment_id, now, tags, name).info.run_id)

    def _delete(self, run_id: str) -> None:
        self._refused.discard(run_id)
        if mlflow_id := self._mlflow_ids.pop(run_id, None):
            self._client.delete_run(mlflow_id)

    def _rename(self, run_id: str, name: str) -> None:
        self._client.update_run(self._mlflow_ids[run_id], name=name)

    def _history(self, run_id: str) -> History:
        mlflow_id = self._mlflow_ids[run_id]
        return {
            (key, metric.step): metric.value
            for key in self._client.get_run(mlflow_id).data.metrics
            for metric in self._client.get_metric_history(mlflow_id, key)
        }

    def _log(
        self,
        run_id: str,
        metrics: dict[str, float] | None = None,
        step: int = 0,
        now: int = 0,
        tags: dict[str, str] | None = None,
    ) -> None:
        batch = self._unsent or _Batch()
        batch.metrics += [Metric(key, value, now, step) for key, value in (metrics or {}).items()]
        batch.tags |= tags or {}
        if batch is not self._unsent:
            self._send(run_id, batch)

    def _log_file(self, run_id: str, path: str, content: bytes) -> None:
        folder, _, name = path.rpartition("/")
        with tempfile.TemporaryDirectory() as scratch:
            (file := Path(scratch) / name).write_bytes(content)
            self._client.log_artifact(self._mlflow_ids[run_id], str(file), folder or None)

    def _set_status(self, run_id: str, status: str, now: int) -> None:
        self._send(run_id, self._unsent)
        self._client.set_terminated(self._mlflow_ids[run_id], status, now)

    def _is_taken(self, name: str) -> bool:
        try:
            return self._client.get_experiment_by_name(name) is not None
        except MlflowException as error:
            if error.error_code != "PERMISSION_DENIED":
                raise
            return True  # by a colleague, on a server with permissions

    def _experiment(self, dataset: str) -> Experiment:
        store = self._store
        if dataset not in self._experiments:
            name = f"{dataset} ({store.id})" if self._is_taken(dataset) else dataset
            # Without its kind, the UI opens an experiment on a page about language models.
            tags = {f"{TAG}dataset": dataset, "mlflow.experimentKind": "custom_model_development"}
            tags |= {f"{TAG}store": store.id} if store.id else {}
            tags[descriptions.DESCRIPTION] = descriptions.description(dataset)
            artifacts = None if store.address.is_server else store.artifact_root(dataset)
            created = self._client.create_experiment(name, artifacts, tags)
            self._experiments[dataset] = self._client.get_experiment(created)
        experiment = self._experiments[dataset]
        if experiment.lifecycle_stage == "deleted":
            raise database.RefusedError(
                f"the MLflow experiment {dataset!r} was deleted, and takes no runs. Use another --store, or restore "
                f"it with `mlflow experiments restore -x {experiment.experiment_id}` on {store.address.public}."
            )
        return experiment
