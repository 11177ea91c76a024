"""Scoring a run's readouts as it trains."""

from typing import Any

from sdgbench.models.backbone import Backbone
from sdgbench.orchestrator.evaluation.scores import in_readout
from sdgbench.orchestrator.planning.plan import PlannedRun
from sdgbench.orchestrator.readouts.base import Timeline, evenly
from sdgbench.orchestrator.readouts.schedule import ScoringSchedule, readout_of
from sdgbench.orchestrator.training.scorer import Scorer


class RunScores:
    def __init__(self, run: PlannedRun, timeline: Timeline, scorer: Scorer) -> None:
        self._run, self._scorer = run, scorer
        self._schedule = ScoringSchedule(run.evaluations, timeline)
        self.steps = frozenset(step for step, due in self._schedule.due.items() if any(due.values()))
        self.kept: dict[str, float] = {}  # of readouts that end before the run does, for its last step to log
        self._taken: dict[str, list[int]] = {}  # the steps of each evaluation so far

    def observe(self, step: int, trained: Backbone) -> None:
        for readout in self._schedule.readouts:
            readout.observe(step, trained)

    def take(self, step: int, trained: Backbone) -> dict[str, float]:
        """The scores to log at this step. Readouts that give one model share one pass, and all of its scores."""
        due, timeline = self._schedule.due.get(step, {}), self._schedule.timeline
        models = {readout: readout.model(trained) for readout in due}
        logged: dict[str, float] = {}
        for model in dict.fromkeys(models.values()):
            sharing = [readout for readout in due if models[readout] is model]
            evaluations = list(dict.fromkeys(each for readout in sharing for each in due[readout]))
            scores = self._scorer.score(model, evaluations) if evaluations else {}
            for readout in sharing:
                ends_early = timeline.total not in readout.steps(timeline)
                (self.kept if ends_early else logged).update({in_readout(readout.key, k): v for k, v in scores.items()})
                for each in evaluations:
                    self._taken.setdefault(in_readout(readout.key, each.key), []).append(step)
        return logged

    def state_dict(self) -> dict[str, Any]:
        observed = {readout.key: readout.state_dict() for readout in self._schedule.readouts}
        return {"kept": self.kept, "taken": self._taken, "readouts": observed}

    def missed(self, state: dict[str, Any], step: int) -> str | None:
        """A score that this run needs, and that the attempt which saved `state` went past."""
        timeline = self._schedule.timeline
        stated = {each for count in self._run.stated_evaluation_counts for each in evenly(count, timeline.total)}
        for evaluation in self._run.evaluations:
            steps = readout_of(evaluation).steps(timeline)
            if max(steps) <= step and evaluation.key not in state["kept"]:
                return f"{evaluation.key} at step {max(steps)}"
            # The first release did not save which steps it had scored.
            lacking = (steps & stated).difference(state["taken"].get(evaluation.key, ())) if "taken" in state else ()
            if min(lacking, default=timeline.total) <= step:
                return f"{evaluation.key} at step {min(lacking)}"
        return None

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.kept, self._taken = state["kept"], state.get("taken", {})
        for readout in self._schedule.readouts:
            if readout.key in state.get("readouts", ()):
                readout.load_state_dict(state["readouts"][readout.key])
