"""What `plan` says that a launch will cost, and on what grounds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from orchestrator.cluster.capacity import Request, Share, share_for, this_machine
from orchestrator.errors import InputError
from orchestrator.launch.estimate import Duration, Estimator, Timing, hardware_name, stored_timings
from orchestrator.launch.progress import duration
from orchestrator.tracking.records import RunRecord
from orchestrator.tracking.store import Store
from orchestrator.training.device import hardware
from orchestrator.training.job import Job, Site


@dataclass(frozen=True)
class Forecast:
    time: Duration
    store_bytes: int
    cache_bytes: int

    def sentences(self, jobs: int) -> list[str]:
        disk = f"Disk: about {_size(self.store_bytes)} in the store, and {_size(self.cache_bytes)} in a new cache."
        return [_sentence(self.time, jobs), disk]


def forecast(
    jobs: Sequence[Job], records: dict[str, RunRecord], store: Store, site: Site, request: Request, probed: bool
) -> Forecast:
    estimator = Estimator(jobs)
    time = _time(estimator, jobs, stored_timings(records.values()), site, request, probed)
    return Forecast(time, estimator.store_bytes(records.values(), store), estimator.cache_bytes(site.cache.limit))


def _time(
    estimator: Estimator,
    jobs: Sequence[Job],
    stored: dict[str, list[Timing]],
    site: Site,
    request: Request,
    probed: bool,
) -> Duration:
    if share := _share_here(request, insist=probed):
        device = request.device_for(share)
        here = hardware_name(hardware(device, share.cpus))
        slots = min(share.slots([this_machine()]), request.max_concurrent or len(jobs))
        if probed and (timings := _probed(jobs, replace(site, device=device), share.cpus)):
            return estimator.duration("probe", here, timings, slots)
        if here in stored:
            return estimator.duration("stored runs", here, stored[here], slots)
    if stored:
        # Such as a cluster's, planned from its login node.
        return estimator.duration("stored runs", *stored.popitem(), None)
    return estimator.duration("arithmetic", "1 CPU core", [], None)


def _probed(jobs: Sequence[Job], site: Site, cpus: int) -> list[Timing]:
    from orchestrator.launch.probe import probe  # the training loop, which a plain `plan` should not wait for

    return probe(jobs, site, cpus)


def _share_here(request: Request, insist: bool) -> Share | None:
    """None where the launch is meant for other machines."""
    try:
        if request.address:
            raise InputError("--probe times this machine, so run it on a node like the cluster's, without --address")
        return share_for(request, [this_machine()])
    except InputError:
        if insist:
            raise
        return None


def _sentence(each: Duration, jobs: int) -> str:
    total = duration(each.trial_seconds)
    if each.basis == "arithmetic":
        return (
            f"Time: roughly {total} of CPU core time, by arithmetic alone; a GPU is far faster. "
            "No run is stored to time it by, and --probe times a few steps on this machine."
        )
    time = f"{total} of trials" if each.seconds is None else f"{duration(each.seconds)} here, for {total} of trials"
    grounds = "a probe" if each.basis == "probe" else f"{each.timings:,} stored runs"
    scaled = f" {jobs - each.timed_jobs:,} runs are unlike those timed, so their part is rough." * (
        each.timed_jobs < jobs
    )
    return f"Time: about {time}, from {grounds} on {each.hardware}.{scaled}"


def _size(count: int) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{max(count / 1e6, 1):.0f} MB"
