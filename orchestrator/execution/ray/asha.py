"""Early stopping: each group of candidates has an ASHA of its own, since an easy source would eliminate a hard one."""

from collections import deque
from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any

from ray.tune.experiment import Trial
from ray.tune.schedulers import ASHAScheduler, FIFOScheduler, TrialScheduler

from sdgbench.orchestrator.execution.queue import Attempt
from sdgbench.orchestrator.runs.early_stopping import REDUCTION, RUNGS, WHOLE, Group, RungScore
from sdgbench.orchestrator.training.events import Rung


class GroupedASHA(FIFOScheduler):
    """It declares no metric, since most results have none. Nothing but validation scores reaches an ASHA."""

    def __init__(self, groups: Iterable[Group], earlier: Iterable[RungScore]) -> None:
        """`earlier` are the scores of the launches before this one."""
        super().__init__()  # type: ignore[no-untyped-call]
        self.stopped: set[str] = set()  # by trial id
        self._schedulers = {group.key: _asha(group) for group in groups}
        self._seen: set[tuple[str, str, int]] = set()
        self._added: deque[Trial] = deque()
        for each in sorted(earlier, key=lambda each: each.rung):
            if each.group in self._schedulers:
                self._passes(each)

    def __getstate__(self) -> dict[str, object]:
        return {}

    def on_trial_add(self, tune_controller: Any, trial: Trial) -> None:
        self._added.append(trial)

    def choose_trial_to_run(self, tune_controller: Any) -> Trial | None:
        """The first that waits. For each result, Tune's own would go through all the trials that have ended."""
        while self._added and self._added[0].status != Trial.PENDING:
            self._added.popleft()
        return self._added[0] if self._added else None

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        attempt: Attempt = trial.config["attempt"]
        if isinstance(event := result.get("event"), Rung):
            run = attempt.job.run
            passed = [
                self._passes(RungScore(key, run.spec.id, event.rung, score)) for key, score in event.scores.items()
            ]
            if run.may_stop and not any(passed):
                self.stopped.add(trial.trial_id)
                return TrialScheduler.STOP
        return TrialScheduler.CONTINUE

    def _passes(self, scored: RungScore) -> bool:
        # A run that goes on from an earlier checkpoint comes by a rung again, and must not count twice.
        if (key := (scored.group, scored.run, scored.rung)) in self._seen:
            return True
        self._seen.add(key)
        scheduler, candidate = self._schedulers[scored.group], SimpleNamespace(trial_id=scored.run)
        scheduler.on_trial_add(None, candidate)
        decision = scheduler.on_trial_result(None, candidate, {"rung": scored.rung, "validation": scored.score})
        return bool(decision == TrialScheduler.CONTINUE)


def _asha(group: Group) -> Any:
    mode = "max" if group.higher_is_better else "min"
    return ASHAScheduler("rung", "validation", mode, max_t=WHOLE, grace_period=RUNGS[0], reduction_factor=REDUCTION)
