"""The files that a row's `checkpoint` names."""

from dataclasses import dataclass
from pathlib import Path

from sdgbench.models.model_folder import weights_in
from sdgbench.models.weights import WeightsError
from sdgbench.orchestrator.errors import InputError, located
from sdgbench.orchestrator.planning.sweep import yaml_reader
from sdgbench.orchestrator.planning.sweep.assignments import Assignment
from sdgbench.orchestrator.planning.sweep.yaml_reader import Entry
from sdgbench.orchestrator.registry.catalog import ADAPT, AVERAGE
from sdgbench.orchestrator.registry.revisions import file_digest
from sdgbench.orchestrator.support.files import absolute


@dataclass(frozen=True)
class CheckpointFile:
    path: Path
    checksum: str
    source: str | None  # that it was trained on, as typed
    where: str


def checkpoint_file(path: Path, source: str | None, where: str) -> CheckpointFile:
    try:
        path = weights_in(path)
    except WeightsError as error:
        raise InputError(str(error)) from None
    if (checksum := file_digest(str(path))) is None:
        raise InputError(f"cannot read the checkpoint {path}: there is no such file")
    return CheckpointFile(path, checksum, source, where)


def named_files(stated: Entry, assignments: list[Assignment], folder: Path) -> list[CheckpointFile]:
    """A file, a list with one for each seed, or a mapping from sources to either. `assignments` are the row's."""
    if idle := training_settings(assignments):
        raise InputError(idle[0])
    by_source = stated.value.items() if isinstance(stated.value, dict) else [(None, stated)]
    files: dict[str, CheckpointFile] = {}
    for source, entry in by_source:
        with located(entry.where):
            for typed in entry.value if isinstance(entry.value, list) else [entry.value]:
                file = checkpoint_file(absolute(yaml_reader.text(typed, "checkpoint"), folder), source, entry.where)
                if (twin := files.setdefault(file.checksum, file)) is not file:
                    raise InputError(f"{twin.path} and {file.path} are the same, and one model counts only once")
    if not files:
        raise InputError(f"{stated.where}: checkpoint names no file")
    return list(files.values())


def training_settings(assignments: list[Assignment]) -> list[str]:
    """A message for each one that cannot change how a checkpoint is scored."""
    idle = [each for each in assignments if not _affects_scoring(each)]
    return [f"{each.where}: a checkpoint is not trained here, so {each.key} has no effect on it" for each in idle]


def _affects_scoring(assignment: Assignment) -> bool:
    return assignment.key in ("backbone", ADAPT) or any(
        owner.role not in ("recipe", "fine-tuning", "method", "feature", AVERAGE) or owner.setting.name == "image_size"
        for owner in assignment.owners.values()
    )
