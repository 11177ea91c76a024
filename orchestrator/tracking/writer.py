"""Events become MLflow runs, one for each run id however often it is attempted."""

import re
import tempfile
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path

from mlflow.entities import Experiment, Metric, Param, Run, RunTag
from mlflow.exceptions import MlflowException

from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.evaluation.exhibits import exhibit_path
from sdgbench.orchestrator.files import safe_name
from sdgbench.orchestrator.planning.plan import PlannedRun
from sdgbench.orchestrator.planning.spec import as_text
from sdgbench.orchestrator.tracking import database
from sdgbench.orchestrator.tracking.records import SPEC, RunRecord, exhibit_tag, read_records
from sdgbench.orchestrator.tracking.spool import SpooledEvent
from sdgbench.orchestrator.tracking.store import TAG, Store
from sdgbench.orchestrator.training.events import (
    Diverged,
    Event,
    Exhibited,
    Failed,
    Finished,
    Picture,
    Progress,
    Resumed,
    Started,
)


class Writer:
    """Needs the store's lock. After an error, a new writer can safely repeat the entry."""

    def __init__(self, store: Store, records: dict[str, RunRecord] | None = None) -> None:
        records = read_records(store) if records is None else records
        self._store = store
        with database.explained(store):
            self._client = database.connect(store)
            self._experiments = database.experiments(self._client, store)
        self._versions = {f"version.{name}": version(name) for name in ("sdgbench", "ray", "mlflow")}
        self._mlflow_ids = {record.id: record.mlflow_id for record in records.values()}
        self._finished = {record.id: record for record in records.values() if record.state == "finished"}
        self._failed = {record.id for record in records.values() if record.error}
        self._logged: dict[str, dict[tuple[str, int], float]] = {}  # of runs in training, by their earlier attempts
        self._refused: set[str] = set()

    def check(self, dataset: str) -> None:
        """That runs on this dataset can be stored, with their artifacts."""
        with database.explained(self._store):
            database.check_artifacts(self._store, self._experiment(dataset))

    def label(self, runs: Iterable[PlannedRun], records: dict[str, RunRecord]) -> None:
        """Describe the experiments, and tag the stored runs that further tables now use. New runs are born tagged."""
        with database.explained(self._store):
            for dataset, experiment in self._experiments.items():
                if experiment.lifecycle_stage == "active" and DESCRIPTION not in experiment.tags:
                    self._client.set_experiment_tag(experiment.experiment_id, DESCRIPTION, description(dataset))
            for run in runs:
                if (record := records.get(run.spec.id)) and (new := use_tags(run.rows, record.tags)):
                    self._log(record.mlflow_id, tags=new)

    def write(self, entry: SpooledEvent) -> None:
        if entry.spec.id in self._refused:
            return
        with database.explained(self._store):
            try:
                self._write(entry, entry.event)
            except MlflowException as error:
                mlflow_id = self._mlflow_ids.get(entry.spec.id)
                if mlflow_id is None or error.error_code != "INVALID_PARAMETER_VALUE":
                    raise
                # It would be refused for ever, and hold up every other run: it was deleted, or has a bad metric name.
                if self._client.get_run(mlflow_id).info.lifecycle_stage != "deleted":
                    self._write(entry, Failed(f"MLflow refuses its results: {error.message}", ""))
                self._refused.add(entry.spec.id)

    def _write(self, entry: SpooledEvent, event: Event) -> None:
        run_id, now = entry.spec.id, entry.time
        if run_id not in self._finished and run_id not in self._logged:
            self._open(entry)
        mlflow_id = self._mlflow_ids[run_id]
        if isinstance(event, Exhibited):
            self._log_file(mlflow_id, exhibit_path(event.name), event.npz)
            self._log(mlflow_id, tags={exhibit_tag(event.name): "stored"})
            return
        if run_id in self._finished:
            self._add_scores(self._finished[run_id], event, now)
            return
        cleared = {"error": ""} if run_id in self._failed else {}
        match event:
            case Started(environment):
                self._log(mlflow_id, tags=environment | self._versions)
            case Resumed(step, precisions):
                self._log(mlflow_id, tags={"resumed_at": str(step), "precision": "+".join(precisions)})
            case Progress(step, _, metrics):
                new = {key: value for key, value in metrics.items() if (key, step) not in self._logged[run_id]}
                self._log(mlflow_id, new, step, now)
            case Picture(path, png):
                self._log_file(mlflow_id, path, png)
            case Finished(step, metrics):
                new = {key: value for key, value in metrics.items() if self._logged[run_id].get((key, step)) != value}
                self._log(mlflow_id, new, step, now, {"outcome": "finished", "step": str(step)} | cleared)
                self._end(run_id, "FINISHED", now)
            case Diverged(step):
                self._log(mlflow_id, tags={"outcome": "diverged", "step": str(step)} | cleared)
                self._end(run_id, "FINISHED", now)
            case Failed(error, traceback):
                self._client.log_text(mlflow_id, traceback, "traceback.txt")
                self._log(mlflow_id, tags={"outcome": "failed", "error": error[:1000]})
                self._failed.add(run_id)
                self._end(run_id, "FAILED", now)

    def _add_scores(self, record: RunRecord, event: Event, now: int) -> None:
        """A finished run only gains the scores that it lacks. It stays finished whatever becomes of this job."""
        match event:
            case Started(environment, trains):
                precisions = {*record.precisions, environment["precision"]}
                # On a GPU a second training does not give the first one's weights.
                retrained = {"retrained": "true"} if trains else {}
                self._log(record.mlflow_id, tags={"precision": "+".join(sorted(precisions))} | retrained)
            case Progress(step, _, metrics):
                if record.id not in self._logged:
                    self._logged[record.id] = self._history(self._client.get_run(record.mlflow_id))
                logged = self._logged[record.id]
                # A loss is a mean since the last report, so those of two trainings must not share a curve.
                new = {k: v for k, v in metrics.items() if (k, step) not in logged and not k.startswith("loss/")}
                self._log(record.mlflow_id, new, step, now)
                logged |= {(key, step): value for key, value in new.items()}
            case Finished(step, metrics):
                new = {key: value for key, value in metrics.items() if key not in record.metrics}
                self._log(record.mlflow_id, new, step, now, {"error": ""} if record.id in self._failed else {})
            case Diverged(step):
                self._log(record.mlflow_id, tags={"error": f"a further evaluation was not finite at step {step}"})
            case Failed(error, traceback):
                self._client.log_text(record.mlflow_id, traceback, "traceback.txt")
                self._log(record.mlflow_id, tags={"error": f"a further evaluation failed: {error}"[:1000]})
                self._failed.add(record.id)

    def _open(self, entry: SpooledEvent) -> None:
        spec = entry.spec
        if spec.id not in self._mlflow_ids:
            tags = {"id": spec.id, "spec": SPEC.dump_json(spec).decode(), "scale": entry.scale}
            tags |= {"revisions": later} if (later := spec.later_revisions()) else {}
            ours = {TAG + key: value for key, value in (tags | use_tags(entry.rows, {})).items()}
            run = self._client.create_run(self._experiment(spec.dataset).experiment_id, entry.time, ours, entry.name)
            self._mlflow_ids[spec.id] = run.info.run_id
        else:
            self._client.update_run(self._mlflow_ids[spec.id], status="RUNNING")
            run = self._client.get_run(self._mlflow_ids[spec.id])
        mlflow_id = run.info.run_id
        parameters = [Param(name, as_text(value)) for name, value in spec.parameters().items()]
        self._client.log_batch(mlflow_id, params=parameters)
        self._client.log_text(mlflow_id, SPEC.dump_json(spec, indent=2).decode(), "spec.json")
        self._logged[spec.id] = self._history(run)

    def _history(self, run: Run) -> dict[tuple[str, int], float]:
        return {
            (key, metric.step): metric.value
            for key in run.data.metrics
            for metric in self._client.get_metric_history(run.info.run_id, key)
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

    def _log_file(self, mlflow_id: str, path: str, content: bytes) -> None:
        folder, _, name = path.rpartition("/")
        with tempfile.TemporaryDirectory() as scratch:
            (file := Path(scratch) / name).write_bytes(content)
            self._client.log_artifact(mlflow_id, str(file), folder or None)

    def _end(self, run_id: str, status: str, now: int) -> None:
        """The status is written last, so a FINISHED run is a complete one."""
        self._client.set_terminated(self._mlflow_ids[run_id], status, now)
        del self._logged[run_id]

    def _experiment(self, dataset: str) -> Experiment:
        store = self._store
        if dataset not in self._experiments:
            name = f"{dataset} ({store.id})" if self._client.get_experiment_by_name(dataset) else dataset
            # Without its kind, the UI opens an experiment on a page about language models.
            tags = {f"{TAG}dataset": dataset, "mlflow.experimentKind": "custom_model_development"}
            tags |= {f"{TAG}store": store.id} if store.id else {}
            tags[DESCRIPTION] = description(dataset)
            artifacts = None if store.address.is_server else store.artifact_root(dataset)
            created = self._client.create_experiment(name, artifacts, tags)
            self._experiments[dataset] = self._client.get_experiment(created)
        experiment = self._experiments[dataset]
        if experiment.lifecycle_stage == "deleted":
            raise InputError(
                f"the MLflow experiment {dataset!r} was deleted, and takes no runs. Use another --store, or restore "
                f"it with `mlflow experiments restore -x {experiment.experiment_id}` on {store.address.public}."
            )
        return experiment


DESCRIPTION = "mlflow.note.content"  # the UI shows this tag as Markdown
_LONGEST = 2000  # MLflow cuts tags off at 8,000 characters


def description(dataset: str) -> str:
    name = re.sub(r"([^\w\s])", r"\\\1", " ".join(dataset.split()))
    return (
        f"sdgbench's runs on **{name}**. Each trains on one `source` domain, and is scored on unseen ones.\n\n"
        "Parameters are the settings of sweep files. Scores are percentages, named `<metric>/<domain>`, or as in "
        "`accuracy_500/<domain>` on a sample of 500 images. The artifact `routes.png` shows what a run trained on.\n\n"
        "To see one table's runs, search for ``tags.`sdgbench.table.table-02` != ''``. That tag holds the run's rows. "
        "A run that you delete here is missing from its tables until `sdgbench run` trains it again."
    )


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
