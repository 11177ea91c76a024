"""A launch's share of a store that other launches use too."""

from collections.abc import Iterable
from functools import cached_property

from sdgbench.orchestrator.planning.plan import RunPlan
from sdgbench.orchestrator.tracking.files.drivers import OwnDriver, QueuedRun
from sdgbench.orchestrator.tracking.files.store_files import StoreFiles
from sdgbench.orchestrator.training.job import Job


class Claims:
    """A job is worked out from the records, so it is claimed only if nobody has touched its run since they were read.

    The first use needs the store's lock.
    """

    def __init__(self, store: StoreFiles) -> None:
        self._store = store
        self.taken: set[str] = set()  # ever, by this launch

    @cached_property
    def driver(self) -> OwnDriver:
        return self._store.join()

    def close(self) -> None:
        if "driver" in vars(self):
            self._store.leave(self.driver)

    def look(self, cancelled: Iterable[str] = ()) -> None:
        """Just before the records are read, and under the same lock."""
        self.driver.changed.start_from(self._store.claimed())
        self.driver.cancelled.add(cancelled)

    @property
    def changed(self) -> set[str]:
        return self.driver.changed.read()

    @property
    def cancelled(self) -> set[str]:
        return self.driver.cancelled.read()

    def announce(self, plan: RunPlan, jobs: Iterable[Job]) -> None:
        """With the runs that it need not train, which `cancel --only` may name too."""
        if to_do := {job.run.spec.id for job in jobs}:
            runs = {run.spec.id: run for run in plan.runs} | plan.placeholders
            to_do |= plan.placeholders.keys()
            self.driver.announce(
                [QueuedRun(key, run.spec, run.name, run.rows, key in to_do) for key, run in runs.items()]
            )
        else:
            self.driver.announce([])

    def is_free(self, job: Job) -> bool:
        return job.run.spec.id not in self.cancelled and self.changed.isdisjoint(needed_runs(job))

    def take(self, job: Job) -> bool:
        run_id = job.run.spec.id
        if run_id in self.taken:  # a further attempt
            return True
        if not self.is_free(job):
            return False
        with self._store.write_lock():
            if not self.is_free(job):
                return False
            self._store.tell_changed([run_id], but=self.driver)
            self.driver.claim(run_id)
        self.taken.add(run_id)
        return True

    def release(self, run_ids: Iterable[str]) -> None:
        for run_id in run_ids:
            self.driver.release(run_id)


def needed_runs(job: Job) -> list[str]:
    """Its own, and the one whose weights it starts from."""
    spec = job.run.spec
    return [spec.id, spec.parent.id] if spec.parent and not job.from_weights else [spec.id]
