"""Where the candidates of a search are compared, so that the weaker ones can be stopped."""

from typing import NamedTuple

from sdgbench.orchestrator.evaluation.scores import Evaluation

REDUCTION = 3  # about one in so many candidates passes a rung
RUNGS = (1, REDUCTION)  # in ninths of a run
WHOLE = REDUCTION ** len(RUNGS)


class Group(NamedTuple):
    """The candidates of one row, set of sources and seed."""

    key: str  # the same with more draws
    validation: Evaluation
    higher_is_better: bool = True


class RungScore(NamedTuple):
    group: str
    run: str
    rung: int
    score: float


def rung_steps(total: int) -> dict[int, int]:
    """The step after which each rung is scored. A run that is too short lacks some."""
    steps = {rung: max(round(total * rung / WHOLE), 1) for rung in RUNGS}
    return {rung: step for rung, step in steps.items() if step < total}
