"""Events become MLflow runs, one for each run id however often it is attempted."""

import io
import time
from collections import deque
from importlib.metadata import version

from mlflow.entities import Metric, Param, RunTag
from mlflow.exceptions import MlflowException
from PIL import Image

from orchestrator.errors import InputError
from orchestrator.planning.plan import PlannedRun
from orchestrator.planning.spec import as_text
from orchestrator.tracking.database import connect, root_cause
from orchestrator.tracking.records import SPEC, TAG, RunRecord
from orchestrator.tracking.store import Store
from orchestrator.training.events import Diverged, Event, Failed, Finished, Picture, Progress, Started

_RETRY_SECONDS = 60


class Writer:
    """Needs the store's lock. While the database refuses writes, events wait in order and training goes on."""

    def __init__(self, store: Store, records: dict[str, RunRecord], datasets: set[str]) -> None:
        self._client = connect(store)
        self._experiments = {dataset: self._experiment(store, dataset) for dataset in datasets}
        self._versions = {f"version.{name}": version(name) for name in ("sdgbench", "ray", "mlflow")}
        self._mlflow_ids = {record.id: record.mlflow_id for record in records.values()}
        self._finished = {record.id: record for record in records.values() if record.state == "finished"}
        self._failed = {record.id for record in records.values() if record.error}
        self._logged: dict[str, dict[tuple[str, int], float]] = {}  # of open runs, by their earlier attempts
        self._waiting: deque[tuple[PlannedRun, Event, int]] = deque()
        self._next_try = 0.0
        self.trouble: str | None = None  # why events are waiting
        # We hold the lock, so whoever left these runs open is gone.
        for record in records.values():
            if record.state == "running":
                self._client.set_terminated(record.mlflow_id, "KILLED")

    def record(self, run: PlannedRun, event: Event) -> None:
        self._waiting.append((run, event, int(time.time() * 1000)))
        if time.monotonic() >= self._next_try:
            self._deliver()

    def close(self) -> None:
        """Deliver what is waiting, and mark the runs that did not end as interrupted."""
        self._deliver()
        if self.trouble is None:
            for run_id in self._logged:
                self._client.set_terminated(self._mlflow_ids[run_id], "KILLED")

    def _deliver(self) -> None:
        try:
            while self._waiting:
                self._write_unless_deleted(*self._waiting[0])
                self._waiting.popleft()
            self.trouble = None
        except (MlflowException, OSError) as error:
            self.trouble = root_cause(error)
            self._next_try = time.monotonic() + _RETRY_SECONDS

    def _write_unless_deleted(self, run: PlannedRun, event: Event, now: int) -> None:
        """A run that is deleted in the UI while it trains refuses writes, and must not hold up the others."""
        try:
            self._write(run, event, now)
        except MlflowException:
            mlflow_id = self._mlflow_ids.get(run.spec.id)
            if mlflow_id is None or self._client.get_run(mlflow_id).info.lifecycle_stage != "deleted":
                raise
            self._logged.pop(run.spec.id, None)

    def _write(self, run: PlannedRun, event: Event, now: int) -> None:
        """Safe to repeat after an error."""
        run_id = run.spec.id
        if run_id in self._finished:
            self._add_scores(self._finished[run_id], event, now)
            return
        if run_id not in self._logged:
            self._open(run, now)
        mlflow_id = self._mlflow_ids[run_id]
        match event:
            case Started(environment):
                cleared = {"error": ""} if run_id in self._failed else {}
                self._log(mlflow_id, tags=environment | self._versions | cleared)
            case Progress(step, _, metrics):
                new = {key: value for key, value in metrics.items() if (key, step) not in self._logged[run_id]}
                self._log(mlflow_id, new, step, now)
            case Picture(path, png):
                self._client.log_image(mlflow_id, Image.open(io.BytesIO(png)), path)
            case Finished(step, metrics):
                new = {key: value for key, value in metrics.items() if self._logged[run_id].get((key, step)) != value}
                self._log(mlflow_id, new, step, now, {"outcome": "finished", "step": str(step)})
                self._end(run_id, "FINISHED", now)
            case Diverged(step):
                self._log(mlflow_id, tags={"outcome": "diverged", "step": str(step)})
                self._end(run_id, "FINISHED", now)
            case Failed(error, traceback):
                self._client.log_text(mlflow_id, traceback, "traceback.txt")
                self._log(mlflow_id, tags={"outcome": "failed", "error": error[:1000]})
                self._end(run_id, "FAILED", now)

    def _add_scores(self, record: RunRecord, event: Event, now: int) -> None:
        """A finished run only gains the scores that it lacks. It stays finished whatever becomes of this job."""
        match event:
            case Started(environment, trains):
                precisions = {*record.precisions, environment["precision"]}
                # On a GPU a second training does not give the first one's weights.
                retrained = {"retrained": "true"} if trains else {}
                self._log(record.mlflow_id, tags={"precision": "+".join(sorted(precisions))} | retrained)
            case Finished(step, metrics):
                new = {key: value for key, value in metrics.items() if key not in record.metrics}
                self._log(record.mlflow_id, new, step, now, {"error": ""} if record.error else {})
            case Diverged(step):
                self._log(record.mlflow_id, tags={"error": f"a further evaluation was not finite at step {step}"})
            case Failed(error, traceback):
                self._client.log_text(record.mlflow_id, traceback, "traceback.txt")
                self._log(record.mlflow_id, tags={"error": f"a further evaluation failed: {error}"[:1000]})

    def _open(self, run: PlannedRun, now: int) -> None:
        spec = run.spec
        if spec.id not in self._mlflow_ids:
            tags = {"id": spec.id, "spec": SPEC.dump_json(spec).decode(), "scale": run.scale}
            created = self._client.create_run(
                self._experiments[spec.dataset], now, {TAG + key: value for key, value in tags.items()}, run.name
            )
            self._mlflow_ids[spec.id] = created.info.run_id
        mlflow_id = self._mlflow_ids[spec.id]
        self._client.update_run(mlflow_id, status="RUNNING")
        parameters = [Param(name, as_text(value)) for name, value in spec.parameters().items()]
        self._client.log_batch(mlflow_id, params=parameters)
        self._client.log_text(mlflow_id, SPEC.dump_json(spec, indent=2).decode(), "spec.json")
        self._logged[spec.id] = {
            (key, metric.step): metric.value
            for key in self._client.get_run(mlflow_id).data.metrics
            for metric in self._client.get_metric_history(mlflow_id, key)
        }

    def _log(
        self,
        mlflow_id: str,
        metrics: dict[str, float] | None = None,
        step: int = 0,
        now: int = 0,
        tags: dict[str, str] | None = None,
    ) -> None:
        self._client.log_batch(
            mlflow_id,
            metrics=[Metric(key, value, now, step) for key, value in (metrics or {}).items()],
            tags=[RunTag(TAG + key, value) for key, value in (tags or {}).items()],
        )

    def _end(self, run_id: str, status: str, now: int) -> None:
        """The status is written last, so a FINISHED run is a complete one."""
        self._client.set_terminated(self._mlflow_ids[run_id], status, now)
        del self._logged[run_id]

    def _experiment(self, store: Store, dataset: str) -> str:
        experiment = self._client.get_experiment_by_name(dataset)
        if experiment is None:
            # Without its kind, the UI opens an experiment on a page about language models.
            tags = {f"{TAG}dataset": dataset, "mlflow.experimentKind": "custom_model_development"}
            return self._client.create_experiment(dataset, store.artifact_root(dataset), tags)
        if experiment.lifecycle_stage == "deleted":
            raise InputError(
                f"the MLflow experiment {dataset!r} was deleted, and takes no runs. Use another --store, or restore "
                f"it with `mlflow experiments restore -x {experiment.experiment_id}` on {store.database}."
            )
        return str(experiment.experiment_id)
