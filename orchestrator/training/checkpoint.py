"""A run between two steps, as a file.

The schedule, the random streams and the place in the data all follow from the step, so it stands for them.
"""

import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from sdgbench.orchestrator.files import replacing
from sdgbench.orchestrator.methods.base import Method
from sdgbench.orchestrator.training.optimiser import Optimiser

_FORMAT = 1


class UnusableCheckpointError(Exception):
    pass


@dataclass
class TrainState:
    """What the loop has counted so far."""

    step: int = 0
    seconds: float = 0.0  # of training alone
    recent: dict[str, list[Tensor]] = field(default_factory=dict)  # losses since the last report
    by_stage: dict[str, float] = field(default_factory=dict)
    precisions: list[str] = field(default_factory=list)  # of each attempt
    curves: dict[str, list[list[float]]] = field(default_factory=dict)  # the points so far, by exhibit

    def count(self, losses: dict[str, Tensor]) -> None:
        for name, loss in losses.items():
            self.recent.setdefault(name, []).append(loss.detach())

    def mean_losses(self) -> dict[str, float]:
        """Since the last call."""
        recent, self.recent = self.recent, {}
        return {f"loss/{name}": torch.stack(values).mean().item() for name, values in recent.items()}


@dataclass(frozen=True)
class Checkpoint:
    tally: TrainState
    method: dict[str, Any]
    optimiser: dict[str, Any]

    def restore(self, method: Method, optimiser: Optimiser, device: str) -> TrainState:
        method.load_state_dict(self.method)
        optimiser.restore(self.optimiser)
        for losses in self.tally.recent.values():
            losses[:] = [loss.to(device) for loss in losses]
        return self.tally


def save(path: Path, run_id: str, tally: TrainState, method: Method, optimiser: Optimiser) -> None:
    state = {"of": [_FORMAT, run_id], "tally": vars(tally), "method": method.state_dict()}
    with replacing(path) as partial, partial.open("wb") as file:
        torch.save(state | {"optimiser": optimiser.state()}, file)


def load(path: Path, run_id: str) -> Checkpoint:
    """Mapped and not read whole, since generated images can outgrow memory."""
    try:
        with zipfile.ZipFile(path) as archive:
            # torch writes checksums, and does not verify them.
            if archive.testzip() is not None:
                raise ValueError("a checksum does not match")
        state = torch.load(path, "cpu", weights_only=True, mmap=True)
        if state["of"] != [_FORMAT, run_id]:
            raise ValueError("it is of another run or format")
        return Checkpoint(TrainState(**state["tally"]), state["method"], state["optimiser"])
    except Exception as error:
        raise UnusableCheckpointError(f"is damaged ({str(error).partition(chr(10))[0]})") from error
