"""The time and disk space that some jobs will take."""

import heapq
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache, cached_property
from operator import mul
from statistics import median
from typing import Literal, NamedTuple, TypeVar

from sdgbench.orchestrator.benchmarks.base import Benchmark
from sdgbench.orchestrator.benchmarks.domainbed import splits_of
from sdgbench.orchestrator.data.augmented import groups_of
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.evaluation.scores import SOURCE_VAL, Evaluation
from sdgbench.orchestrator.execution.resources import ResourceRequest, TrialResources, share_for, this_machine
from sdgbench.orchestrator.launch.timings import Timing, stored_timings
from sdgbench.orchestrator.readouts.base import Timeline
from sdgbench.orchestrator.registry.catalog import AVERAGES, BENCHMARKS, backbone_of
from sdgbench.orchestrator.runs import cost, readouts
from sdgbench.orchestrator.runs.planned import PlannedRun
from sdgbench.orchestrator.runs.replicas import replica_count
from sdgbench.orchestrator.runs.training_setup import training_setup
from sdgbench.orchestrator.spec import RunSpec
from sdgbench.orchestrator.support.console import duration
from sdgbench.orchestrator.support.wording import plural
from sdgbench.orchestrator.tracking.files.store import Store
from sdgbench.orchestrator.tracking.hardware import hardware_name
from sdgbench.orchestrator.tracking.records import RunRecord
from sdgbench.orchestrator.training.device import hardware
from sdgbench.orchestrator.training.job import Job, WorkerConfig

T = TypeVar("T")
Basis = Literal["stored runs", "probe", "arithmetic"]

_LATEST = 20  # timings of a workload that count, since code and machines change
_LAUNCH_SECONDS, _TRIAL_SECONDS = 15, 0.5  # starting Ray and its workers; building a model and storing its weights
_RUN_BYTES = 150_000  # curves, spec and picture


@dataclass(frozen=True)
class Duration:
    basis: Basis
    hardware: str
    timings: int
    timed_jobs: int  # those whose own workload was timed; the others are scaled from the nearest
    trial_seconds: float  # summed over trials
    seconds: float | None  # on this machine, with its trials side by side


class Estimator:
    def __init__(self, jobs: Sequence[Job]) -> None:
        self._jobs = jobs
        self._benchmarks: dict[str, Benchmark] = {}
        self._timelines: dict[object, Timeline] = {}
        self._images: dict[tuple[str, tuple[str, ...], Evaluation], int] = {}

    def duration(self, basis: Basis, hardware: str, timings: Sequence[Timing], slots: int | None) -> Duration:
        seconds, timed = self._seconds(timings), {cost.workload(each.spec) for each in timings}
        wall = None if slots is None else _LAUNCH_SECONDS + _makespan(seconds, slots)
        return Duration(basis, hardware, len(timings), sum(work in timed for work in self._works), sum(seconds), wall)

    def timed_gpu_hours(self, timings: Sequence[Timing]) -> float:
        pairs = zip(self._jobs, self._seconds(timings), strict=True)
        return sum(replica_count(job.run.spec) * seconds for job, seconds in pairs) / 3600

    def arithmetic_gpu_hours(self) -> float:
        jobs = zip(self._of_each(cost.gpu_shares), self._core_seconds, strict=True)
        return sum(_TRIAL_SECONDS + sum(map(mul, shares, seconds)) for shares, seconds in jobs) / 3600

    def unlike(self, timings: Sequence[Timing]) -> int:
        """How many jobs have a network or an image size that none of the timings has."""
        kinds = {cost.workload(each.spec).kind for each in timings}
        return sum(work.kind not in kinds for work in self._works)

    def _seconds(self, timings: Sequence[Timing]) -> list[float]:
        training = _Scale((t.spec, 1 / t.training / cost.training_image_seconds(t.spec)) for t in timings)
        tested = [(t.spec, 1 / t.testing / cost.scored_image_seconds(t.spec)) for t in timings if t.testing]
        testing = _Scale(tested) if tested else training
        return [
            _TRIAL_SECONDS + learning * training.factor(work) + scoring * testing.factor(work)
            for work, (learning, scoring) in zip(self._works, self._core_seconds, strict=True)
        ]

    @cached_property
    def _works(self) -> list[cost.Workload]:
        return self._of_each(cost.workload)

    def _of_each(self, figure: Callable[[RunSpec], T]) -> list[T]:
        """For each job, asked once for all that cost the same."""
        specs = [job.run.spec for job in self._jobs]
        found = {key: figure(spec) for key, spec in {spec.cost_key: spec for spec in specs}.items()}
        return [found[spec.cost_key] for spec in specs]

    @cached_property
    def _core_seconds(self) -> list[tuple[float, float]]:
        """Of each job's training and scoring, by arithmetic."""
        found = []
        for job, seconds in zip(self._jobs, self._of_each(cost.scored_image_seconds), strict=True):
            spec = job.run.spec
            images = sum(times * self._test_images(spec, each) for each, times in self._scorings(job.run).items())
            images += sum(e.passes * self._test_images(spec, each) for e in job.run.exhibits for each in e.sets)
            images += 0 if job.from_weights else self._averaging_images(job.run)
            found.append((0 if job.from_weights else job.run.core_seconds, images * seconds))
        return found

    def store_bytes(self, records: Iterable[RunRecord], store: Store) -> int:
        """Weights are as large as a stored run's of the same network, or else as the backbone declares."""
        trained = [job.run for job in self._jobs if not job.from_weights]
        kept = [run.spec for run in trained for _ in range(run.keep_weights + len(run.kept_averages))]
        files = {cost.workload(r.spec).network: store.weights(r.id) for r in records if kept and r.state == "finished"}
        sizes = {network: file.stat().st_size for network, file in files.items() if file.is_file()}
        weights = (sizes.get(cost.workload(s).network, backbone_of(s).megabytes * 10**6) for s in kept)
        return round(sum(weights)) + _RUN_BYTES * len(self._jobs)

    def cache_bytes(self, limit: float) -> int:
        """Of decoded images on each node, if none is there yet."""
        sets: dict[tuple[object, ...], int] = {}
        for job in {_decoded_by(job.run): job for job in self._jobs}.values():
            spec = job.run.spec
            size = 3 * cost.image_pixels(spec)
            setup = training_setup(spec.parent or spec, self._benchmark(spec))
            versions = 1 + len(groups_of(setup.recipe.augmented))
            for name, images in zip(spec.sources, setup.expected_images(), strict=True):
                sets[spec.dataset, name, images, size, versions] = size * images * versions
            for each in job.run.tested:
                for sources in [(name,) for name in spec.sources] if each.is_of_sources else [spec.sources]:
                    (name,) = setup.splits.tested(each, sources)
                    sets[spec.dataset, name, each, size] = size * self._images_of(spec, sources, each)
        return sum(size for size in sets.values() if size <= limit)

    def _averaging_images(self, run: PlannedRun) -> int:
        spec, images = run.spec, 0
        for part in run.averages:
            cls, setup = AVERAGES[part.name], training_setup(spec, self._benchmark(spec))
            validation = self._test_images(spec, Evaluation(SOURCE_VAL, None)) if cls.needs_source_val else 0
            source = sum(training_setup(spec.parent or spec, setup.benchmark).expected_images())
            steps = setup.expected_timeline([1]).total
            images += cls.further_images(readouts.unpacked(part).settings, steps, validation, source)
        return images

    def _scorings(self, run: PlannedRun) -> dict[Evaluation, float]:
        spec, asked = run.spec, (run.evaluation_counts, run.intervals)
        if (key := (spec.cost_key, asked)) not in self._timelines:
            self._timelines[key] = training_setup(spec, self._benchmark(spec)).expected_timeline(*asked)
        return _scorings(tuple(run.evaluations), self._timelines[key])

    def _benchmark(self, spec: RunSpec) -> Benchmark:
        if spec.dataset not in self._benchmarks:
            self._benchmarks[spec.dataset] = BENCHMARKS.build(spec.benchmark)
        return self._benchmarks[spec.dataset]

    def _test_images(self, spec: RunSpec, evaluation: Evaluation) -> int:
        return self._images_of(spec, spec.sources, evaluation)

    def _images_of(self, spec: RunSpec, sources: tuple[str, ...], evaluation: Evaluation) -> int:
        if (key := (spec.dataset, sources, evaluation)) not in self._images:
            splits = splits_of(self._benchmark(spec), spec.protocol)
            self._images[key] = splits.expected_test_images(sources, evaluation)
        return self._images[key]


def _decoded_by(run: PlannedRun) -> tuple[object, ...]:
    """The same for runs that decode the same images."""
    spec, recipe = run.spec, run.spec.recipe.settings
    shape = [recipe.get(name) for name in ("image_size", "train_images", "augmented")]
    return spec.dataset, spec.sources, *shape, *run.evaluations, run.groups, *run.exhibits


@cache
def _scorings(evaluations: tuple[Evaluation, ...], timeline: Timeline) -> dict[Evaluation, float]:
    """How often each set passes through the network. The readouts of the trained model share their passes."""
    passes: dict[Evaluation, float] = {}
    for due in readouts.schedule(evaluations, timeline).values():
        taken = {each.of(readout) if readout.is_derived else each for readout, own in due.items() for each in own}
        for each in taken:
            passes[each.plain] = passes.get(each.plain, 0) + readouts.passes(each.readout)
    return passes


class _Scale:
    """Measured time over the arithmetic's: of a workload, or else of its network or kind, or else of everything."""

    def __init__(self, factors: Iterable[tuple[RunSpec, float]]) -> None:
        found: dict[object, list[float]] = {}
        for spec, factor in factors:
            work = cost.workload(spec)
            for key in (work, work.network, work.kind, None):
                found.setdefault(key, []).append(factor)
        self._factors = {key: median(values[-_LATEST:]) for key, values in found.items()}

    def factor(self, work: cost.Workload) -> float:
        return next((self._factors[key] for key in (work, work.network, work.kind, None) if key in self._factors), 1)


def _makespan(seconds: list[float], slots: int) -> float:
    """Each job starts, in order, when a slot is free."""
    ends = [0.0] * slots
    for each in seconds:
        heapq.heapreplace(ends, ends[0] + each)
    return max(ends)


@dataclass(frozen=True)
class Forecast:
    time: Duration
    store_bytes: int
    cache_bytes: int
    gpu_hours: float  # with a GPU for each run
    is_timed_on_gpu: bool  # or else `gpu_hours` is arithmetic
    unlike_jobs: int  # those that kept the stored runs from timing the launch

    def as_json(self) -> dict[str, object]:
        gpu = {"gpu_hours": self.gpu_hours, "is_timed_on_gpu": self.is_timed_on_gpu}
        return {"time": asdict(self.time), "store_bytes": self.store_bytes, "cache_bytes": self.cache_bytes} | gpu

    def sentences(self, jobs: int) -> list[str]:
        hours = f"{self.gpu_hours:,.0f}" if self.gpu_hours >= 10 else f"{max(self.gpu_hours, 0.001):.2g}"
        gpu = f"GPU: roughly {hours} GPU-hours on an H100, by arithmetic that no measurement has checked."
        if self.is_timed_on_gpu:
            gpu = f"GPU: about {hours} GPU-hours on {self.time.hardware}, with a GPU for each run."
        disk = f"Disk: about {_size(self.store_bytes)} in the store, and {_size(self.cache_bytes)} in a new cache."
        return [_sentence(self.time, jobs, self.unlike_jobs), gpu, disk]


class _Grounds(NamedTuple):
    basis: Basis
    hardware: str
    timings: list[Timing]
    slots: int | None


def forecast(
    jobs: Sequence[Job],
    records: dict[str, RunRecord],
    store: Store,
    worker: WorkerConfig,
    request: ResourceRequest,
    probed: bool,
) -> Forecast:
    estimator, stored = Estimator(jobs), stored_timings(records.values())
    unlike = {name: estimator.unlike(timings) for name, timings in stored.items()}
    grounds = _grounds(jobs, {name: each for name, each in stored.items() if not unlike[name]}, worker, request, probed)
    on_gpu = any(each.on_gpu for each in grounds.timings)
    return Forecast(
        estimator.duration(*grounds),
        estimator.store_bytes(records.values(), store),
        estimator.cache_bytes(worker.cache.largest_set()),
        estimator.timed_gpu_hours(grounds.timings) if on_gpu else estimator.arithmetic_gpu_hours(),
        on_gpu,
        min(unlike.values(), default=0),
    )


def _grounds(
    jobs: Sequence[Job], stored: dict[str, list[Timing]], worker: WorkerConfig, request: ResourceRequest, probed: bool
) -> _Grounds:
    if share := _share_here(request, insist=probed):
        device = request.device_for(share)
        here = hardware_name(hardware(device, share.cpus))
        slots = min(share.slots([this_machine()]), request.most_at_once or len(jobs))
        if probed and (timings := _probed(jobs, replace(worker, device=device), share.cpus)):
            return _Grounds("probe", here, timings, slots)
        if here in stored:
            return _Grounds("stored runs", here, stored[here], slots)
    if stored:
        # Such as a cluster's, planned from its login node.
        return _Grounds("stored runs", *stored.popitem(), None)
    return _Grounds("arithmetic", "1 CPU core", [], None)


def _probed(jobs: Sequence[Job], worker: WorkerConfig, cpus: int) -> list[Timing]:
    from sdgbench.orchestrator.launch.probe import probe  # the training loop, which a plain `plan` should not wait for

    return probe(jobs, worker, cpus)


def _share_here(request: ResourceRequest, insist: bool) -> TrialResources | None:
    """None where the launch is meant for other machines."""
    try:
        if request.address:
            raise InputError("--probe times this machine, so run it on a node like the cluster's, without --address")
        return share_for(request, [this_machine()])
    except InputError:
        if insist:
            raise
        return None


def _sentence(each: Duration, jobs: int, unlike: int) -> str:
    total = duration(each.trial_seconds)
    if each.basis == "arithmetic":
        cause = "No run is stored to time it by."
        if unlike:
            cause = (
                "The stored runs are too unlike the new ones to time them: "
                f"{plural(unlike, 'run has', 'runs have')} another backbone or image size."
            )
        return (
            f"Time: roughly {total} of CPU core time, by arithmetic alone. {cause} "
            "--probe times a few steps on this machine."
        )
    time = f"{total} of trials" if each.seconds is None else f"{duration(each.seconds)} here, for {total} of trials"
    grounds = "a probe" if each.basis == "probe" else plural(each.timings, "stored run")
    scaled = f" {plural(jobs - each.timed_jobs, 'run is', 'runs are')} unlike those timed, so that part is rough." * (
        each.timed_jobs < jobs
    )
    return f"Time: about {time}, from {grounds} on {each.hardware}.{scaled}"


def _size(count: int) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{max(count / 1e6, 1):.0f} MB"
