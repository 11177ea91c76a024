"""Reading what a run printed."""

from pathlib import PurePosixPath

from sdgbench.orchestrator.tracking.files.store import Store
from sdgbench.orchestrator.tracking.mlflow.reader import read_artifact
from sdgbench.orchestrator.tracking.records import RunRecord
from sdgbench.orchestrator.training.events import OUTPUT_FOLDER


def read_logs(store: Store, record: RunRecord) -> dict[str, str]:
    """The output of each attempt, from the first, and then the last traceback. Each under its title."""
    paths = {_title(path): path for path in sorted(_output_files(store, record))}
    paths["The last failed attempt's traceback"] = "traceback.txt"
    found = {title: read_artifact(store, record, path) for title, path in paths.items()}
    texts = {title: content.decode(errors="replace") for title, content in found.items() if content}
    return texts | ({"Error": record.error} if record.error else {})


def _title(path: str) -> str:
    return f"Printed by the attempt of {PurePosixPath(path).stem.replace('_', ' ')}"


def _output_files(store: Store, record: RunRecord) -> list[str]:
    if (folder := store.artifacts_folder(record.spec, record.mlflow_id)) is None:
        from sdgbench.orchestrator.tracking.mlflow import database  # imports MLflow

        with database.explained(store):
            return [each.path for each in database.connect(store).list_artifacts(record.mlflow_id, OUTPUT_FOLDER)]
    return [f"{OUTPUT_FOLDER}/{file.name}" for file in folder.glob(f"{OUTPUT_FOLDER}/[0-9]*.txt")]
