"""Timing a few real steps of a plan's costliest workloads, in this process. Nothing is stored."""

import math
import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sdgbench.orchestrator.launch.timings import Timing, timing
from sdgbench.orchestrator.registry.catalog import METHODS, with_random_start
from sdgbench.orchestrator.runs.cost import workload
from sdgbench.orchestrator.runs.planned import PlannedRun
from sdgbench.orchestrator.spec import RunSpec
from sdgbench.orchestrator.support.console import say
from sdgbench.orchestrator.training import readiness
from sdgbench.orchestrator.training.events import Finished
from sdgbench.orchestrator.training.job import Job, WorkerConfig
from sdgbench.orchestrator.training.loop import train
from sdgbench.orchestrator.training.threads import torch_threads

_MOST_WORKLOADS = 6
_SECONDS = 5  # for each, unless the fewest steps that stand for the run take longer
_MOST_STEPS = 200
_LONG_RUN = 10_000  # steps
_BATCHES, _TEST_IMAGES = 2, 128  # all that is decoded


def probe(jobs: Sequence[Job], worker: WorkerConfig, cpus: int) -> list[Timing]:
    runs = {workload(job.run.spec): job.run for job in jobs if not job.from_weights and not job.run.spec.parent}
    costs: Counter[object] = Counter()
    for job in jobs:
        costs[workload(job.run.spec)] += round(job.run.core_seconds)
    readiness.check_packages(jobs)
    timings = []
    with torch_threads(cpus), tempfile.TemporaryDirectory(prefix="sdgbench-") as scratch:
        worker = replace(worker, cache=replace(worker.cache, folder=Path(scratch), workers=cpus))
        for work in sorted(runs, key=lambda work: -costs[work])[:_MOST_WORKLOADS]:
            say(f"Timing {runs[work].name}")
            # The first steps fill caches and compile, which a long run does not notice.
            _timed(runs[work], worker, 1)
            if rough := _timed(runs[work], worker, 1):
                steps = round(_SECONDS * rough.training / rough.spec.batch_size)
                timings.append(_timed(runs[work], worker, proportionate_steps(rough.spec, steps)) or rough)
    return timings


def proportionate_steps(spec: RunSpec, least: int) -> int:
    """Enough recipe steps that a method's stages, which have a shortest length, take their share of a long run."""
    method = METHODS[spec.method.name]

    def stretch(steps: int) -> float:
        return sum(phase.steps for phase in method.training_phases(spec.method.settings, steps)) / steps

    lengths = range(max(least, 2), _MOST_STEPS)
    return next((n for n in lengths if math.isclose(stretch(n), stretch(_LONG_RUN), rel_tol=0.01)), _MOST_STEPS)


def _timed(run: PlannedRun, worker: WorkerConfig, steps: int) -> Timing | None:
    """None if it diverged. A random start is as fast as a pretrained one, and needs no download."""
    spec = run.spec
    short = {"epochs": None, "steps": steps, "train_images": _BATCHES * spec.recipe.settings["batch_size"]}
    spec = replace(
        spec,
        recipe=replace(spec.recipe, settings=spec.recipe.settings | short),
        backbone=with_random_start(spec.backbone),
    )
    tested = [e.plain._replace(images=min(e.images or _TEST_IMAGES, _TEST_IMAGES)) for e in run.evaluations[:1]]
    *_, last = train(PlannedRun(spec, run.scale, 0, evaluations=tested), worker)
    return timing(spec, last.metrics, worker.device) if isinstance(last, Finished) else None
