"""A run between two steps, as a file.

The schedule, the random streams and the place in the data all follow from the step, so it stands for them.
"""

from pathlib import Path
from typing import Any

import torch

from sdgbench.orchestrator.runs.planned import PlannedRun
from sdgbench.orchestrator.support import checksums
from sdgbench.orchestrator.support.files import replacing
from sdgbench.orchestrator.training.run_scores import RunScores
from sdgbench.orchestrator.training.trainer import Trainer

_FORMAT = 2


class UnusableCheckpointError(Exception):
    pass


def save(path: Path, run_id: str, trainer: Trainer, scores: RunScores) -> None:
    with replacing(path) as partial, partial.open("wb") as file:
        torch.save({"of": [_FORMAT, run_id], "scores": scores.state_dict()} | trainer.state_dict(), file)


def restore(path: Path, run: PlannedRun, trainer: Trainer, scores: RunScores) -> None:
    """Changes nothing if it raises UnusableCheckpointError."""
    saved = _load(path, run.spec.id)
    if missed := scores.missed(saved["scores"], saved["state"]["step"]):
        raise UnusableCheckpointError(f"is past the score {missed}, which was not wanted then")
    if trainer.state.curves.keys() - saved["state"]["curves"].keys():
        raise UnusableCheckpointError("lacks the start of a curve that was not wanted then")
    trainer.load_state_dict(saved)
    scores.load_state_dict(saved["scores"])


def _load(path: Path, run_id: str) -> dict[str, Any]:
    """Mapped and not read whole, since generated images can outgrow memory."""
    if problem := checksums.problem_of(path, ".pt"):
        raise UnusableCheckpointError(problem)
    try:
        saved: dict[str, Any] = torch.load(path, "cpu", weights_only=True, mmap=True)
        if saved["of"] == [1, run_id]:
            saved |= {"scores": {"kept": saved["tally"].pop("by_stage")}, "state": saved.pop("tally")}
        elif saved["of"] != [_FORMAT, run_id]:
            raise ValueError("it is of another run or format")
    except Exception as error:
        raise UnusableCheckpointError(f"is damaged ({str(error).partition(chr(10))[0]})") from error
    return saved
