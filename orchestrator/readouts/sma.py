"""SMA, from Arpit et al., "Ensemble of Averages: Improving Model Selection and Boosting Performance in Domain
Generalization" (NeurIPS 2022).
"""

from sdgbench.orchestrator.readouts.base import ObservedRun
from sdgbench.orchestrator.readouts.weights import RunningAverage
from sdgbench.orchestrator.recipe import Share


class SMA(RunningAverage):
    """The plain mean of the weights after every step, from an early one on.

    Batch norm's running statistics are averaged along with the weights.

    Args:
        start: The share of the run after which averaging begins. The authors start at step 100 of 5,000.
    """

    name = "sma"

    def __init__(self, run: ObservedRun, *, start: Share = 0.02) -> None:
        super().__init__(run)
        self._first = max(round(start * run.steps), 1)

    def share(self, step: int) -> float | None:
        return 1 / (step - self._first + 1) if step >= self._first else None
