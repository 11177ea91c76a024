"""What the training loop and a launch ask of a readout."""

from dataclasses import dataclass
from typing import Any, ClassVar

from sdgbench.models.backbone import Backbone


@dataclass(frozen=True)
class Timeline:
    """A run's landmarks, as counts of steps that are done."""

    total: int
    evaluated: frozenset[int]  # where its curves of scores have a point; the last is `total`
    stage_ends: tuple[int, ...] = ()


class Readout:
    key: str  # the prefix of its scores
    needs_training: ClassVar[bool]  # False if the stored final weights are enough

    def steps(self, timeline: Timeline) -> frozenset[int]:
        """Those after which it is scored. The scores of the last one are the run's results."""
        return timeline.evaluated

    def observe(self, step: int, model: Backbone) -> None:
        """Called after each step of the optimiser."""

    def model(self, trained: Backbone) -> Backbone:
        return trained

    def state_dict(self) -> dict[str, Any]:
        """What it has observed, for checkpoints."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from a checkpoint."""


class FinalModel(Readout):
    """The trained model itself."""

    key = ""
    needs_training = False


def evenly(count: int, total: int) -> frozenset[int]:
    """At most `count` evenly spaced steps, the last of which is `total`."""
    count = min(count, total)
    return frozenset(total * i // count for i in range(1, count + 1))
