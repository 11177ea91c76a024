"""The artifacts that figures are drawn from: exhibits, and pictures of a method's stages."""

from pathlib import Path, PurePosixPath

from sdgbench.orchestrator.evaluation.exhibits import exhibit_path
from sdgbench.orchestrator.support import checksums
from sdgbench.orchestrator.support.checksums import MISSING, DamagedError
from sdgbench.orchestrator.tracking.files.store import Store
from sdgbench.orchestrator.tracking.files.store_files import StoreFiles
from sdgbench.orchestrator.tracking.records import RunRecord


def read_figure_file(store: StoreFiles, record: RunRecord, path: str) -> bytes | None:
    """None if the finished run never made it. Raises DamagedError."""
    name, folder = PurePosixPath(path), store.artifacts_folder(record.spec, record.mlflow_id)
    is_exhibit = path == exhibit_path(name.stem)
    file: Path | str
    if folder:
        file, has_others = folder / path, (folder / path).parent.exists()
        content = (folder / path).read_bytes() if (folder / path).is_file() else None
    else:
        from sdgbench.orchestrator.tracking.mlflow.reader import read_artifact  # MLflow, which `train` does without

        assert isinstance(store, Store)
        file, has_others = f"{path} of MLflow run {record.mlflow_id}", False
        content = read_artifact(store, record, path)
    # A method draws all of its stages, or none.
    if content is None and not (record.has_exhibit(name.stem) if is_exhibit else has_others):
        return None
    if problem := MISSING if content is None else checksums.problem_in(content, name.suffix):
        raise DamagedError(file, problem, advice(record, is_exhibit))
    return content


def advice(record: RunRecord, is_exhibit: bool) -> str:
    cure = (
        "Repeat the figure's `run` command, which makes it again."
        if is_exhibit
        else f"`--rerun {record.id}` draws it again."
    )
    return f"A figure lacks the run {record.id} without it, and no score is affected. {cure}"


def has_exhibit(store: StoreFiles, record: RunRecord, name: str) -> bool:
    """Whether it is stored and whole."""
    if not record.has_exhibit(name):
        return False
    try:
        return read_figure_file(store, record, exhibit_path(name)) is not None
    except DamagedError as error:
        store.say_once(f"{error.path} {error.problem}, so it has to be made again.")
        return False
