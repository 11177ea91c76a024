"""The exponential moving average of the weights, as torch's `AveragedModel` keeps it with `use_buffers`."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field

from sdgbench.orchestrator.evaluation.scores import Task
from sdgbench.orchestrator.readouts.base import ObservedRun
from sdgbench.orchestrator.readouts.weights import RunningAverage


class EMA(RunningAverage):
    """An exponential moving average, which remembers about a fifth of the run.

    Batch norm's running statistics are averaged along with the weights.

    Args:
        memory: The share of the run that it remembers, which suits every scale. With 0.2 of 500 steps, the decay is 1 -
            1/100.
        decay: The decay of each step, in place of `memory`.
    """

    name = "ema"

    def __init__(
        self,
        run: ObservedRun,
        *,
        memory: Annotated[float, Field(gt=0, le=1)] = 0.2,
        decay: Annotated[float, Field(ge=0, lt=1)] | None = None,
    ) -> None:
        super().__init__(run)
        self._share = min(1 / (memory * run.steps), 1) if decay is None else 1 - decay

    @classmethod
    def complete(cls, settings: Mapping[str, Any], task: Task) -> dict[str, Any]:
        idle = "decay" if settings.get("decay") is None else "memory"
        return {name: value for name, value in settings.items() if name != idle}

    def share(self, step: int) -> float:
        return self._share
