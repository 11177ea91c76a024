"""The machines of a launch: this one, or the nodes of a cluster."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace

from sdgbench.orchestrator.execution.executor import Listener
from sdgbench.orchestrator.execution.replicas import replica_notes
from sdgbench.orchestrator.execution.resources import ResourceRequest, share_for, this_machine
from sdgbench.orchestrator.launch import preflight
from sdgbench.orchestrator.launch.claims import Claims
from sdgbench.orchestrator.launch.data_check import AvailableData
from sdgbench.orchestrator.launch.trials import run_trials
from sdgbench.orchestrator.planning.plan import RunPlan
from sdgbench.orchestrator.support.console import say
from sdgbench.orchestrator.tracking.files.store_files import StoreFiles
from sdgbench.orchestrator.tracking.records import RunRecord
from sdgbench.orchestrator.tracking.tracker import Tracker
from sdgbench.orchestrator.training.job import Job, WorkerConfig


class Machines:
    def __init__(self, request: ResourceRequest, held: ExitStack) -> None:
        """A cluster stays joined for as long as `held` is open."""
        if request.address:
            from sdgbench.orchestrator.execution.ray.connection import joined_ray, live_nodes

            held.enter_context(joined_ray(request.address))
            self._nodes = live_nodes()
        else:
            preflight.refuse_unusable_cards(request)
            self._nodes = [this_machine()]
        self._request, self._share = request, share_for(request, self._nodes)

    def prepare(
        self, worker: WorkerConfig, plan: RunPlan, jobs: list[Job], available: AvailableData, store: StoreFiles
    ) -> WorkerConfig:
        """Check that the jobs can run here, and fill the caches. Returns what the workers are to be given."""
        request, share = self._request, self._share
        for line in replica_notes(jobs, share, request, self._nodes):
            say(line)
        worker = replace(worker, device=request.device_for(share), cache=replace(worker.cache, workers=share.cpus))
        worker = replace(worker, on_ray=not request.is_local)
        worker = preflight.checked_config(worker, plan, jobs, available)
        preflight.check_folders(store.folder, None if request.address else worker.cache.folder)
        if not request.address:
            preflight.prepare_machine(self._nodes[0], jobs, worker, available)
            return worker
        from sdgbench.orchestrator.execution.ray.autoscaling import nodes_now

        self._nodes, self._share = nodes_now(request, share, self._nodes)
        return preflight.prepare_cluster([node for node in self._nodes if self._share.slots([node])], jobs, worker)

    def run(
        self,
        jobs: list[Job],
        worker: WorkerConfig,
        store: StoreFiles,
        tracker: Tracker,
        records: Mapping[str, RunRecord],
        claims: Claims,
        listener: Listener | None,
    ) -> bool:
        """Whether Ctrl-C or the deadline cut the jobs short."""
        request, share = self._request, self._share
        return run_trials(jobs, worker, request, share, self._nodes, store, tracker, records, claims, listener)
