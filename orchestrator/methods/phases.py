"""The stretches into which a method divides its run."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate


@dataclass(frozen=True)
class Phase:
    """A stretch of a run's steps, such as PDEN's pre-training or one of its stages."""

    name: str
    steps: int
    is_stage: bool = False  # a table can then show the model at its end, where `Method.picture` is logged too
    restarts_schedule: bool = False  # the learning rate's schedule ends before it, and begins again
    step_cost: float = 1  # in relation to the other phases, for the time left


def stage_ends(phases: Sequence[Phase]) -> list[int]:
    ends = accumulate(phase.steps for phase in phases)
    return [end for phase, end in zip(phases, ends, strict=True) if phase.is_stage]


def schedule_lengths(phases: Sequence[Phase]) -> list[int]:
    """The steps of each stretch that one schedule of the learning rate spans."""
    lengths: list[int] = []
    for phase in phases:
        if phase.restarts_schedule or not lengths:
            lengths.append(0)
        lengths[-1] += phase.steps
    return lengths


def share_of_work(phases: Sequence[Phase], steps: int) -> float:
    """How much of the run's cost its first `steps` are."""
    done, left = 0.0, steps
    for phase in phases:
        done += min(left, phase.steps) * phase.step_cost
        left = max(left - phase.steps, 0)
    return done / sum(phase.steps * phase.step_cost for phase in phases)
