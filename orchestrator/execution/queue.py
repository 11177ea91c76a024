"""Which job starts next, and what follows when an attempt at it ends. Imports no Ray."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from sdgbench.orchestrator.execution.resources import Node, ResourceRequest, TrialResources
from sdgbench.orchestrator.planning.cost import Workload, workload
from sdgbench.orchestrator.training.events import GPU_MEMORY, Diverged, Event, Failed, Finished, Saved
from sdgbench.orchestrator.training.job import Job

_DEMAND = 16  # trials left waiting on an autoscaling cluster, for it to see
_MOST_ON_A_CARD = 4  # more would only wait for each other
_USABLE = 0.85  # of a card's memory, since a peak varies between runs


@dataclass(eq=False)
class Attempt:
    job: Job = field(repr=False)
    share: TrialResources
    failures: int = 0  # since the last checkpoint that got further
    saved: int = 0
    is_retry: bool = False


class Queue:
    def __init__(self, jobs: Sequence[Job], share: TrialResources, request: ResourceRequest) -> None:
        self._request = request
        self._waiting: deque[Attempt] = deque()
        self._children: dict[str, list[Attempt]] = {}  # by the parent whose weights they wait for
        self._needs: dict[Workload, float] = {}  # the largest share of a card's memory that a run was seen to take
        self.live: list[Attempt] = []
        training = {job.run.spec.id for job in jobs if not job.from_weights}
        for job in jobs:
            parent = job.run.spec.parent
            if parent and parent.id in training and not job.from_weights:
                self._children.setdefault(parent.id, []).append(Attempt(job, share))
            else:
                self._waiting.append(Attempt(job, share))

    @property
    def is_done(self) -> bool:
        return not self._waiting and not self.live

    def start(self, nodes: Sequence[Node]) -> Attempt | None:
        """The next attempt, if there is room.

        One more starts than fits, since Tune keeps a finished trial's worker only for a trial that waits.
        """
        if not self._waiting or len(self.live) == self._request.most_at_once:
            return None
        load = sum(1 / max(attempt.share.slots(nodes), 1) for attempt in self.live)
        if load > 1 + 1e-9 + (_DEMAND / max(self._waiting[0].share.slots(nodes), 1) if self._request.autoscale else 0):
            return None
        self.live.append(self._fitted(self._waiting.popleft()))
        return self.live[-1]

    def hear(self, attempt: Attempt, event: Event) -> Event:
        """The event, which now says whether a failure is retried."""
        if isinstance(event, Saved) and event.step > attempt.saved:
            # Pre-emption may strike a long run many times. As each time gets further, this still ends.
            attempt.saved, attempt.failures = event.step, 0
        if not isinstance(event, Finished | Diverged | Failed):
            return event
        self.live.remove(attempt)
        if isinstance(event, Finished):
            if need := event.metrics.get(GPU_MEMORY):
                work = workload(attempt.job.run.spec)
                self._needs[work] = max(need, self._needs.get(work, 0))
            self._waiting.extendleft(reversed(self._children.pop(attempt.job.run.spec.id, [])))
        if isinstance(event, Failed) and (again := self._retry(attempt, event)):
            self._waiting.appendleft(replace(again, is_retry=True))
            return replace(event, retried=f"with {again.share}" if again.share != attempt.share else "again")
        return event

    def _fitted(self, attempt: Attempt) -> Attempt:
        """Unless the user chose a share, a workload's first run has a whole card, and later ones what that took."""
        need = self._needs.get(workload(attempt.job.run.spec)) if self._needs else None
        if need is None or attempt.is_retry or self._request.is_local or self._request.gpus_per_trial is not None:
            return attempt
        whole, stated = attempt.share, self._request.cpus_per_trial
        count = max(min(int(_USABLE / need), _MOST_ON_A_CARD, _MOST_ON_A_CARD if stated else whole.cpus), 1)
        # Rounded down, so that three thirds fit a card.
        return replace(attempt, share=TrialResources(stated or whole.cpus // count, 100 // count / 100))

    def _retry(self, attempt: Attempt, failed: Failed) -> Attempt | None:
        share = attempt.share
        if failed.lacked == "gpu memory" and 0 < share.gpus < 1:
            # More than half of a card leaves no room for a second trial anyway.
            return replace(attempt, share=replace(share, gpus=2 * share.gpus if share.gpus <= 0.25 else 1))
        return replace(attempt, failures=attempt.failures + 1) if attempt.failures < self._request.retries else None
