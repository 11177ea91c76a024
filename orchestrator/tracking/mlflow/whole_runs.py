"""Copying whole runs out of MLflow and into it, for `merge`."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag
from mlflow.exceptions import MlflowException

from sdgbench.orchestrator.tracking.files.store import TAG, Store
from sdgbench.orchestrator.tracking.mlflow import database
from sdgbench.orchestrator.tracking.mlflow.writer import Writer
from sdgbench.orchestrator.tracking.records import MERGING
from sdgbench.orchestrator.tracking.whole_run import Point, WholeRun


class WholeRunReader:
    """Of a store that has runs. Nothing in it is changed."""

    def __init__(self, store: Store, held: ExitStack) -> None:
        client = held.enter_context(database.reading(store))
        assert client is not None
        self._store, self._client = store, client

    def read(self, mlflow_id: str) -> WholeRun:
        with database.explained(self._store):
            return read_whole_run(self._client, mlflow_id)

    @contextmanager
    def downloaded_artifacts(self, mlflow_id: str) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(prefix="sdgbench-") as scratch:
            with database.explained(self._store):
                self._client.download_artifacts(mlflow_id, "", scratch)
            yield Path(scratch)


class WholeRunWriter(Writer):
    """Tags that are given apart from a run are named without our prefix."""

    def read(self, mlflow_id: str) -> WholeRun:
        with database.explained(self._store):
            return read_whole_run(self._client, mlflow_id)

    def begin_copy(self, dataset: str, run: WholeRun) -> str:
        """Returns MLflow's id for the run, which is marked as half merged until `end_copy`."""
        with database.explained(self._store):
            mlflow_id = self.create_run(dataset, run.name, run.start, run.tags | {TAG + MERGING: "true"})
            self._client.log_batch(mlflow_id, params=[Param(*each) for each in run.parameters.items()])
        return mlflow_id

    def end_copy(self, mlflow_id: str, status: str, end: int | None) -> None:
        with database.explained(self._store):
            self._client.set_terminated(mlflow_id, status, end)
            self._client.delete_tag(mlflow_id, TAG + MERGING)

    def add_tags(self, mlflow_id: str, tags: dict[str, str]) -> None:
        with database.explained(self._store):
            self._client.log_batch(mlflow_id, tags=[RunTag(TAG + key, value) for key, value in tags.items()])

    def add_artifacts(self, mlflow_id: str, folder: Path) -> None:
        with database.explained(self._store):
            # One by one, since MLflow would copy a folder over the stored files, which may be read-only.
            for path in sorted(folder.rglob("[!.]*")):
                if path.is_file() and path.suffix != ".partial":
                    self._client.log_artifact(
                        mlflow_id, str(path), "/".join(path.relative_to(folder).parts[:-1]) or None
                    )

    def add_points(self, mlflow_id: str, points: Sequence[Point]) -> dict[str, str]:
        """Returns MLflow's reason for each key that it refuses, such as a plugin's `loss/a+b`. The rest are stored."""
        if not self._refusal_of(mlflow_id, points):
            return {}
        return {
            key: refusal
            for key in dict.fromkeys(point[0] for point in points)
            if (refusal := self._refusal_of(mlflow_id, [point for point in points if point[0] == key]))
        }

    def _refusal_of(self, mlflow_id: str, points: Sequence[Point]) -> str | None:
        """None if they were stored."""
        with database.explained(self._store):
            try:
                self._log_batch(mlflow_id, [Metric(*point) for point in points], {})
            except MlflowException as error:
                if error.error_code != "INVALID_PARAMETER_VALUE":
                    raise
                return str(error.message)
        return None


def read_whole_run(client: MlflowClient, mlflow_id: str) -> WholeRun:
    run = client.get_run(mlflow_id)
    points = [point for key in run.data.metrics for point in client.get_metric_history(mlflow_id, key)]
    return WholeRun(
        name=run.info.run_name or "",
        status=run.info.status,
        start=run.info.start_time,
        end=run.info.end_time,
        tags=run.data.tags,
        parameters=run.data.params,
        points=[(point.key, point.value, point.timestamp, point.step) for point in points],
    )
