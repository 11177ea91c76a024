"""The folder that `train` writes, with a JSON file for each run in place of MLflow. See docs/reference/store.md."""

from pathlib import Path

from pydantic import BaseModel, ValidationError

from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.spec import RunSpec, digest
from sdgbench.orchestrator.support.checksums import MISSING, DamagedError
from sdgbench.orchestrator.support.files import absolute, replacing
from sdgbench.orchestrator.tracking.files.store import TAG
from sdgbench.orchestrator.tracking.files.store_files import STORE_MARKER, TRAIN_MARKER, StoreFiles
from sdgbench.orchestrator.tracking.records import SPEC, RunRecord, state_of
from sdgbench.orchestrator.tracking.upgrade import NEWEST_FORMAT
from sdgbench.orchestrator.tracking.whole_run import WholeRun


class _RunFile(BaseModel):
    """With a digest, since the folder is made to be copied between machines."""

    digest: str
    run: WholeRun


class TrainFolder(StoreFiles):
    """Its marker has another name than a store's, so that it is never taken for a store that has lost its runs."""

    marker_name = TRAIN_MARKER
    marker_advice = f'It should hold {{"format": {NEWEST_FORMAT}}}.'

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        if (self.folder / STORE_MARKER).exists():
            raise InputError(f"{folder} is a store. Give `train` a folder of its own, and merge that afterwards.")
        self._read_marker()

    @classmethod
    def is_at(cls, folder: Path) -> bool:
        return (absolute(folder) / TRAIN_MARKER).exists()

    def run_ids(self) -> list[str]:
        """A run has artifacts from its start, which tell that its record is lost."""
        found = [*self.folder.glob("runs/*/run.json"), *self.folder.glob("runs/*/artifacts")]
        return sorted({path.parent.name for path in found})

    def run_folder(self, run_id: str) -> Path:
        return self.folder / "runs" / run_id

    def run_artifacts(self, run_id: str) -> Path:
        return self.run_folder(run_id) / "artifacts"

    def artifacts_folder(self, spec: RunSpec, mlflow_id: str) -> Path:
        return self.run_artifacts(spec.id)

    def read_run(self, run_id: str) -> WholeRun:
        file = self.run_folder(run_id) / "run.json"
        advice = "It holds that run's scores. Copy it again, or delete its folder to have the run trained again."
        try:
            saved = _RunFile.model_validate_json(file.read_bytes())
        except FileNotFoundError:
            raise DamagedError(file, MISSING, advice) from None
        except ValidationError:
            saved = None
        if saved is None or saved.digest != digest(saved.run.model_dump()) or saved.run.tags[f"{TAG}id"] != run_id:
            raise DamagedError(file, "is damaged", advice)
        return saved.run

    def write_run(self, run_id: str, run: WholeRun) -> None:
        with replacing(self.run_folder(run_id) / "run.json") as partial:
            partial.write_text(_RunFile(digest=digest(run.model_dump()), run=run).model_dump_json(), encoding="utf-8")


def record_of(run: WholeRun) -> RunRecord:
    tags = {key.removeprefix(TAG): value for key, value in run.tags.items()}
    state = state_of(run.status, tags.get("outcome"))
    history = run.history() if state == "finished" else {}
    metrics = {key: value for (key, step), value in history.items() if str(step) == tags["step"]}
    spec = SPEC.validate_json(tags["spec"])
    return RunRecord(
        tags["id"], "", run.name, state, spec, metrics, tags, run.status == "RUNNING", "", run.start, run.end
    )
