"""Reading the predictions that a run keeps for its test images."""

from pathlib import Path

from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.evaluation.prediction_files import (
    PREDICTIONS,
    PredictionFile,
    at_step,
    decode,
    predictions_name,
    predictions_path,
)
from sdgbench.orchestrator.evaluation.scores import ScoreKey
from sdgbench.orchestrator.support import checksums
from sdgbench.orchestrator.support.checksums import MISSING, DamagedError
from sdgbench.orchestrator.support.files import safe_name
from sdgbench.orchestrator.tracking.files.store import Store
from sdgbench.orchestrator.tracking.files.store_files import StoreFiles
from sdgbench.orchestrator.tracking.records import RunRecord

# A tag's value is the name of the stored predictions, or one of these.
NONE_MADE, OTHER_SCORE = "none", "other score"
ADVICE = "`run` adds those of the last step, if it has the data and the run's weights. `--rerun ID` trains a run again."


class NoPredictionsError(InputError):
    """Its message says why, and names no run."""


def predictions_tag(name: str) -> str:
    return f"{PREDICTIONS}.{safe_name(name)}"


def stored_names(store: StoreFiles, record: RunRecord) -> list[str]:
    """None if their whole folder was left behind, as in a copy that has only the text of a `train` folder."""
    if (folder := store.artifacts_folder(record.spec, record.mlflow_id)) and not (folder / PREDICTIONS).is_dir():
        return []
    return sorted(name for tag, name in record.tags.items() if tag == predictions_tag(name))


def read_predictions(store: StoreFiles, record: RunRecord, score: ScoreKey, step: int | None = None) -> PredictionFile:
    """Those behind a score of a finished run, at the `step` that a table shows. By default that is the last.

    Raises NoPredictionsError and DamagedError.
    """
    name, stored = predictions_name(score), stored_names(store, record)
    if step is not None and step != int(record.tags["step"]) and (name := at_step(name, step)) not in stored:
        raise NoPredictionsError("predictions are not stored for the selected step")
    if name not in stored:
        reasons = {
            NONE_MADE: "predictions are not stored, since the score is no finite accuracy on a test set",
            OTHER_SCORE: "predictions are not stored, since the stored weights gave another score than the stored one",
        }
        raise NoPredictionsError(reasons.get(record.tags.get(predictions_tag(name), ""), "predictions are not stored"))
    return decode(checked_content(store, record, name))


def checked_content(store: StoreFiles, record: RunRecord, name: str) -> bytes:
    """Of one of `stored_names`. Raises DamagedError."""
    path = predictions_path(name)
    file: Path | str
    if folder := store.artifacts_folder(record.spec, record.mlflow_id):
        file, content = folder / path, (folder / path).read_bytes() if (folder / path).is_file() else None
    else:
        from sdgbench.orchestrator.tracking.mlflow.reader import read_artifact  # MLflow, which `train` does without

        assert isinstance(store, Store)
        file, content = f"{path} of MLflow run {record.mlflow_id}", read_artifact(store, record, path)
    if problem := MISSING if content is None else checksums.problem_in(content, ".parquet"):
        fix = "Repeat its `run` command, which makes them again if its weights are stored."
        if ScoreKey.parse(name).detail:
            fix = f"They are of an earlier step than its weights, so only `--rerun {record.id}` makes them again."
        raise DamagedError(
            file, problem, f"It holds predictions of the run {record.id}, and no score is affected. {fix}"
        )
    assert content is not None
    return content


def lacks_predictions(store: StoreFiles, record: RunRecord, score: ScoreKey) -> bool:
    """Whether they were never asked for, or their file is damaged. A server's files are not fetched for this."""
    name, folder = predictions_name(score), store.artifacts_folder(record.spec, record.mlflow_id)
    if (state := record.tags.get(predictions_tag(name))) == name and folder:
        return checksums.problem_of(folder / predictions_path(name)) is not None
    return not state
