"""Which job starts next, and what follows when an attempt at it ends. Imports no Ray."""

from collections import Counter, deque
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

from sdgbench.orchestrator.execution.replicas import share_of
from sdgbench.orchestrator.execution.resources import Node, ResourceRequest, TrialResources
from sdgbench.orchestrator.runs.cost import workload
from sdgbench.orchestrator.training.events import (
    GPU_MEMORY,
    LAST_EVENTS,
    SHARED_GPU,
    Event,
    Failed,
    Finished,
    Saved,
    Started,
)
from sdgbench.orchestrator.training.job import Job

_DEMAND = 16  # trials left waiting on an autoscaling cluster, for it to see
_MOST_ON_A_CARD = 4  # more would only wait for each other
_USABLE = 0.85  # of a card's memory, since a peak varies between runs
_TOO_LARGE = "it does not fit on a whole GPU, so set accumulate or recipe.replicas"


@dataclass(eq=False)
class Attempt:
    job: Job = field(repr=False)
    share: TrialResources
    failures: int = 0  # since the last checkpoint that got further
    saved: int = 0
    is_retry: bool = False
    got_further: bool = False  # than the attempts before it


class Gate(Protocol):
    """What others have a say in: launches that share the store, and the user."""

    def admits(self, job: Job) -> bool:
        """Asked before each attempt, perhaps several times. A job that is not admitted leaves the queue."""

    def cancelled(self) -> Collection[str]:
        """Run ids."""


class Queue:
    def __init__(
        self, jobs: Sequence[Job], share: TrialResources, request: ResourceRequest, gate: Gate | None = None
    ) -> None:
        self._request, self._share, self._gate = request, share, gate
        self._waiting: deque[Attempt] = deque()
        self._children: dict[str, list[Attempt]] = {}  # by the parent whose weights they wait for
        self._needs: dict[Hashable, float] = {}  # the largest share of a card's memory that a run was seen to take
        self._may_share = True  # until a card turns out to take one process only
        self.live: list[Attempt] = []
        self._storing: list[Attempt] = []  # they have finished, and no longer hold a worker
        training = {job.run.spec.id for job in jobs if not job.from_weights}
        for job in jobs:
            parent, attempt = job.run.spec.parent, Attempt(job, share_of(job, share, request))
            if parent and parent.id in training and not job.from_weights:
                self._children.setdefault(parent.id, []).append(attempt)
            else:
                self._waiting.append(attempt)

    @property
    def is_done(self) -> bool:
        return not self._waiting and not self.live and not self._storing

    def admit_next(self) -> bool:
        """Whether a job is left that may start."""
        while self._waiting and self._gate and not self._gate.admits(self._waiting[0].job):
            self._waiting.popleft()
        return bool(self._waiting)

    def cancelled(self) -> list[Attempt]:
        """The live attempts that the executor is to end."""
        ids = self._gate.cancelled() if self._gate else ()
        return [attempt for attempt in self.live if attempt.job.run.spec.id in ids]

    def start(self, nodes: Sequence[Node]) -> Attempt | None:
        """The next attempt, if there is room.

        One more starts than fits, since Tune keeps a finished trial's worker only for a trial that waits.
        """
        if not self._waiting or len(self.live) == self._request.most_at_once:
            return None
        shares = Counter(attempt.share for attempt in self.live)
        load = sum(count / max(share.slots(nodes), 1) for share, count in shares.items())
        if load > 1 + 1e-9 + (_DEMAND / max(self._waiting[0].share.slots(nodes), 1) if self._request.autoscale else 0):
            return None
        if not self.admit_next():
            return None
        self.live.append(self._fitted(self._waiting.popleft()))
        return self.live[-1]

    def is_awaited(self, attempt: Attempt) -> bool:
        """Whether other runs start from its weights."""
        return attempt.job.run.spec.id in self._children

    def free_worker(self, attempt: Attempt, finished: Finished) -> None:
        """Let the next attempt start while this one's weights are being stored. Its end is heard after that."""
        self.live.remove(attempt)
        self._storing.append(attempt)
        self._note_memory(attempt, finished)

    def hear(self, attempt: Attempt, event: Event) -> Event:
        """The event, which now says whether a GPU is shared, or a failure retried."""
        if isinstance(event, Started) and attempt.share.gpus:
            shared = {SHARED_GPU: str(attempt.share.gpus < 1).lower()}
            return replace(event, environment=event.environment | shared)
        if isinstance(event, Saved) and event.step > attempt.saved:
            # Pre-emption may strike a long run many times. As each time gets further, this still ends.
            attempt.saved, attempt.failures, attempt.got_further = event.step, 0, True
        if not isinstance(event, LAST_EVENTS):
            return event
        (self._storing if attempt in self._storing else self.live).remove(attempt)
        if isinstance(event, Finished):
            self._note_memory(attempt, event)
            self._waiting.extendleft(reversed(self._children.pop(attempt.job.run.spec.id, [])))
        return self._after_failure(attempt, event) if isinstance(event, Failed) else event

    def _note_memory(self, attempt: Attempt, finished: Finished) -> None:
        if need := finished.metrics.get(GPU_MEMORY):
            work = _memory_key(attempt.job)
            self._needs[work] = max(need, self._needs.get(work, 0))

    def _fitted(self, attempt: Attempt) -> Attempt:
        """Unless the user chose a share, the first run of a kind has a whole card, and later ones what that took."""
        whole, stated = attempt.share, self._request.cpus_per_trial
        if not self._may_share:
            return replace(attempt, share=self._widened(whole, 1))
        if self._request.is_timed:
            return attempt
        need = self._needs.get(_memory_key(attempt.job)) if self._needs and whole.replicas == 1 else None
        if need is None or attempt.is_retry or self._request.is_local or self._request.gpus_per_trial is not None:
            return attempt
        count = max(min(int(_USABLE / need), _MOST_ON_A_CARD, _MOST_ON_A_CARD if stated else whole.cpus), 1)
        # Rounded down, so that three thirds fit a card.
        return replace(attempt, share=TrialResources(stated or whole.cpus // count, 100 // count / 100))

    def _widened(self, share: TrialResources, gpus: float) -> TrialResources:
        """More of a card, and the cores that go with it, unless the user chose either."""
        is_chosen = self._request.cpus_per_trial or self._request.gpus_per_trial
        cpus = share.cpus if is_chosen else max(share.cpus, int(self._share.cpus * gpus))
        return replace(share, cpus=cpus, gpus=gpus)

    def _after_failure(self, attempt: Attempt, failed: Failed) -> Failed:
        share, again = attempt.share, replace(attempt, is_retry=True, got_further=False)
        if failed.lacked == "a card of its own" and 0 < share.gpus < 1:
            self._may_share = False
            again.share, how = self._widened(share, 1), "with a whole GPU, as this launch's trials have from now on"
        elif failed.lacked == "gpu memory" and 0 < share.gpus < 1:
            # More than half of a card leaves no room for a second trial anyway.
            again.share = self._widened(share, 2 * share.gpus if share.gpus <= 0.25 else 1)
            how = f"with {again.share}"
        elif failed.lacked == "gpu memory" and share.gpus and not attempt.got_further:
            # The same steps would take the same memory.
            return replace(failed, error=f"{_TOO_LARGE}: {failed.error}")
        elif attempt.failures < self._request.retries:
            again.failures, how = attempt.failures + 1, "again"
        else:
            return failed
        self._waiting.appendleft(again)
        return replace(failed, retried=how)


def _memory_key(job: Job) -> Hashable:
    """Decoded images stay on the card, and the classifier's size follows from the dataset, so those count too."""
    spec = job.run.spec
    samples = spec.recipe.settings["train_images"], frozenset(each.images for each in job.run.evaluations)
    return workload(spec), spec.dataset, samples, job.from_weights
