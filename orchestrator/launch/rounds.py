"""A launch works in rounds. In each it trains what it can claim, and between them it waits for other launches.

With the store to itself, it has one round.
"""

import time
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from sdgbench.orchestrator.execution.executor import Listener
from sdgbench.orchestrator.execution.resources import ResourceRequest
from sdgbench.orchestrator.launch.claims import Claims, needed_runs
from sdgbench.orchestrator.launch.data_check import AvailableData
from sdgbench.orchestrator.launch.pending import Absent, chosen_for_rerun, edited_parts, launch_jobs, missing_jobs
from sdgbench.orchestrator.launch.target_means import corrected_means
from sdgbench.orchestrator.layout.table import Layout
from sdgbench.orchestrator.planning.plan import RunPlan
from sdgbench.orchestrator.registry.plugins.snapshots import versions_of
from sdgbench.orchestrator.support.console import say
from sdgbench.orchestrator.support.wording import plural
from sdgbench.orchestrator.tracking.files.retraining import Retraining
from sdgbench.orchestrator.tracking.files.store_files import StoreFiles
from sdgbench.orchestrator.tracking.files.versions import save_versions
from sdgbench.orchestrator.tracking.records import RunRecord
from sdgbench.orchestrator.tracking.tracker import tracker_of
from sdgbench.orchestrator.training.job import Job, WorkerConfig

if TYPE_CHECKING:
    from sdgbench.orchestrator.launch.machines import Machines

_LOOK_SECONDS = 0.5


class Rounds:
    def __init__(
        self,
        plan: RunPlan,
        store: StoreFiles,
        worker: WorkerConfig,
        request: ResourceRequest,
        listener: Listener | None,
        held: ExitStack,
    ) -> None:
        self._plan, self._store, self._worker, self._request = plan, store, worker, request
        self._listener, self._held = listener, held
        self._tracker, self.claims = tracker_of(store), Claims(store)
        held.callback(self.claims.close)
        self.records: dict[str, RunRecord] = {}
        self.layouts: list[Layout] = []
        self._to_rerun: dict[str, RunRecord] = {}
        self._absent: Absent = ()
        self._left: list[Job] = []  # for a later round
        self._has_waited = False

    def run(self, rerun: Sequence[str], cancelled: Collection[str]) -> bool:
        """Whether Ctrl-C or the deadline cut it short."""
        # A new store is made only after every check has passed.
        if is_new := not self._store.exists:
            self.records = self._tracker.read_records()
        else:
            self._look(cancelled)
        self._to_rerun = chosen_for_rerun(rerun, self._plan, self.records)
        was_stopped = self._round(is_first=True, is_new=is_new)
        while self._left and not was_stopped:
            if was_stopped := not self._wait():
                break
            self._has_waited = True
            self._look()
            self._left = self._open(self._jobs())
            if any(map(self.claims.is_free, self._left)):
                was_stopped = self._round()
        self._finish()
        return was_stopped

    def unfinished(self) -> list[Job]:
        return missing_jobs(self._plan, self._valid_records(), self._store, self._absent, self._outdated())

    def _look(self, cancelled: Collection[str] = ()) -> None:
        with self._store.write_lock():
            self.claims.look(cancelled)
            self.records = self._tracker.recover()

    def _outdated(self) -> dict[str, RunRecord]:
        """The runs of `--rerun` that have not been replaced yet."""
        stored = (self.records[run_id] for run_id in self._to_rerun if run_id in self.records)
        return {each.id: each for each in stored if each.started == self._to_rerun[each.id].started}

    def _valid_records(self) -> dict[str, RunRecord]:
        outdated = self._outdated()
        return {run_id: record for run_id, record in self.records.items() if run_id not in outdated}

    def _jobs(self) -> list[Job]:
        records, data = self._valid_records(), self._worker.data
        return launch_jobs(self._plan, records, self._store, data, self._absent, self._outdated())

    def _open(self, jobs: list[Job]) -> list[Job]:
        """Without those that this launch has had its try at, or may not try, and those that start from them."""
        closed = (self.claims.taken | self.claims.cancelled) & {job.run.spec.id for job in jobs}
        untrained = closed - {job.run.spec.id for job in jobs if job.from_weights}
        return [job for job in jobs if job.run.spec.id not in closed and untrained.isdisjoint(needed_runs(job))]

    @cached_property
    def _machines(self) -> "Machines":
        """A finished sweep needs no cluster, no GPU, and none of the code that trains."""
        from sdgbench.orchestrator.launch.machines import Machines

        return Machines(self._request, self._held)

    def _round(self, is_first: bool = False, is_new: bool = False) -> bool:
        plan, store, worker = self._plan, self._store, self._worker
        self._absent = ()
        jobs = self._jobs()
        # Nothing is cancelled in a new store, and asking would make its folder.
        machines = self._machines if (jobs if is_new else self._open(jobs)) else None
        # A retraining may be scored on domains that only other tables show.
        wanted = replace(plan, runs=[*plan.runs, *(job.run for job in jobs if job.replaces)])
        self._available = available = AvailableData(
            wanted, self._valid_records(), worker.data, store, worker.cache.folder
        )
        available.refuse_other_data(store)
        self._absent = available.absent
        jobs = self._jobs() if available.absent else jobs
        if is_first:
            self._say_what_is_missing(jobs)
        if machines and jobs:
            worker = machines.prepare(worker, plan, jobs, available, store)
        if is_new:  # another launch may have made the store in the meantime
            self._look()
            jobs = self._jobs()
        self._begin(jobs, is_first)
        was_stopped, jobs = False, self._open(jobs)
        if machines and any(map(self.claims.is_free, jobs)):
            was_stopped = machines.run(jobs, worker, store, self._tracker, self.records, self.claims, self._listener)
        self._left = [job for job in jobs if job.run.spec.id not in self.claims.taken]
        return was_stopped

    def _say_what_is_missing(self, jobs: list[Job]) -> None:
        for line in edited_parts(self._plan, self._valid_records()):
            say(line)
        count, predicting = len(self._plan.runs), sum(job.only_predicts for job in jobs)
        missing = len(jobs) - predicting
        say(f"{plural(count, 'run')}: {count - missing} stored, {missing} to do.")
        if predicting:
            say(f"{plural(predicting, 'finished run')} will only get predictions, from the stored weights.")

    def _begin(self, jobs: list[Job], is_first: bool) -> None:
        store, training = self._store, {job.run.spec.id for job in jobs if not job.from_weights}
        with store.write_lock():
            self._available.refuse_other_data(store)  # which another launch may have pinned in the meantime
            changed = self.claims.changed
            untouched = [run for run in self._plan.runs if run.spec.id not in changed]
            self._tracker.begin(untouched, [job.run for job in jobs], self.records)
            for spec in (run.spec for run in untouched):
                if spec.parent and spec.parent.id in training:  # it started from weights that are being replaced
                    Retraining(store, spec.id).discard()
            for dataset, domains in self._available.found.items():
                store.pin_data(dataset, domains)
            if is_first:
                save_versions(store, versions_of(run.spec for run in self._plan.runs))
                self.layouts = store.save_layouts(self._plan.layouts)
            self.claims.announce(self._plan, self._open(jobs))

    def _wait(self) -> bool:
        """Until a job that is left needs no claimed run. False if the deadline comes first."""
        has_said = False
        while time.monotonic() < self._worker.deadline:
            claimed, cancelled = self._store.claimed(), self.claims.cancelled
            left = [job for job in self._left if cancelled.isdisjoint(needed_runs(job))]
            if not left or any(claimed.isdisjoint(needed_runs(job)) for job in left):
                return True
            if not has_said:
                has_said = True
                say(f"Waiting for {plural(len(left), 'run')} that another launch has claimed.")
            time.sleep(_LOOK_SECONDS)
        return False

    def _finish(self) -> None:
        with self._store.write_lock():
            has_news = self._has_waited or self.claims.taken or self.claims.changed
            self.claims.look()
            if has_news:
                self.records = self._tracker.close_open_runs()
            changed = self.claims.changed
            free = replace(self._plan, runs=[run for run in self._plan.runs if run.spec.id not in changed])
            if has_news:
                self._tracker.label(free.runs, self.records)
            for record, means in corrected_means(free, self.records, self._available):
                self._tracker.correct_scores(record, means)
