"""The model after a stage of a method such as PDEN, which is the result of the run that stops there."""

from sdgbench.orchestrator.evaluation.scores import stage_readout
from sdgbench.orchestrator.readouts.base import Readout, Timeline


class Stage(Readout):
    needs_training = True

    def __init__(self, number: int) -> None:
        self.key = stage_readout(number)
        self._number = number

    def steps(self, timeline: Timeline) -> frozenset[int]:
        return frozenset([timeline.stage_ends[self._number - 1]])
