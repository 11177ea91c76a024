"""Which evaluations are taken of which readout after each step."""

from collections.abc import Sequence

from sdgbench.orchestrator.evaluation.scores import Evaluation
from sdgbench.orchestrator.readouts.base import FinalModel, Readout, Timeline
from sdgbench.orchestrator.readouts.stage import Stage


def readout_of(evaluation: Evaluation) -> Readout:
    return FinalModel() if evaluation.stage is None else Stage(evaluation.stage)


class ScoringSchedule:
    def __init__(self, evaluations: Sequence[Evaluation], timeline: Timeline) -> None:
        self.timeline = timeline
        # Every stage, asked for or not, keeps the scores that are taken at its end anyway.
        stages = [Stage(number) for number in range(1, len(timeline.stage_ends) + 1)]
        by_key = {readout.key: readout for readout in [FinalModel(), *stages, *map(readout_of, evaluations)]}
        self.readouts = list(by_key.values())
        self.due: dict[int, dict[Readout, list[Evaluation]]] = {}  # by step; the evaluations name no readout
        for readout in self.readouts:
            own = [each._replace(stage=None) for each in evaluations if readout_of(each).key == readout.key]
            for step in readout.steps(timeline):
                self.due.setdefault(step, {})[readout] = own
