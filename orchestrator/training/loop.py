"""The one training loop."""

import math
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from torch import nn

from sdgbench.orchestrator.evaluation.exhibits import CURVE_POINTS
from sdgbench.orchestrator.evaluation.scores import in_readout, stage_readout
from sdgbench.orchestrator.methods.base import Method, Setup
from sdgbench.orchestrator.methods.erm import ERM
from sdgbench.orchestrator.planning.catalog import METHODS
from sdgbench.orchestrator.planning.plan import PlannedRun
from sdgbench.orchestrator.training import checkpoint, seeding
from sdgbench.orchestrator.training.batches import PlainImages, training_batches
from sdgbench.orchestrator.training.checkpoint import Checkpoint, TrainState, UnusableCheckpointError
from sdgbench.orchestrator.training.device import Device
from sdgbench.orchestrator.training.events import (
    Diverged,
    Event,
    Finished,
    Progress,
    Restarted,
    Resumed,
    Saved,
    Started,
)
from sdgbench.orchestrator.training.figure_data import curve_point, exhibited, route_picture, stage_pictures
from sdgbench.orchestrator.training.inputs import worker_dataset
from sdgbench.orchestrator.training.job import WorkerConfig
from sdgbench.orchestrator.training.optimiser import Optimiser
from sdgbench.orchestrator.training.scorer import Scorer, due
from sdgbench.orchestrator.training.trainer import assemble, serialised

_REPORTS = 50
_QUICK_CHECKPOINT_SECONDS = 15  # one that takes this long doubles the interval


def train(
    run: PlannedRun, worker: WorkerConfig, parent_weights: bytes | None = None, checkpoint_file: Path | None = None
) -> Iterator[Event]:
    """Train and evaluate one run. The last event is Finished or Diverged.

    It goes on from `checkpoint_file` if that exists, and writes it every `worker.checkpoint_seconds`.
    """
    spec = run.spec
    if (spec.parent is None) != (parent_weights is None):
        raise ValueError("a run starts from stored weights if, and only if, it has a parent")
    device = Device.for_run(worker.device, run.spec)
    compiles = worker.compiles(run) and not spec.parent and METHODS[spec.method.name].is_compilable()
    environment = device.environment() | {"compiled": str(compiles).lower()}
    yield Started(environment)

    dataset = worker_dataset(spec, worker)
    parts = assemble(spec, dataset, worker, device, parent_weights, compiles)
    method, recipe, total = parts.method, parts.recipe, parts.steps
    trained = method.trained_parameters()
    optimiser = Optimiser(trained, method.model.classifier, recipe, total)
    curves = [exhibit for exhibit in run.exhibits if exhibit.is_curve]
    tally = TrainState(precisions=[environment["precision"]], curves={curve.name: [] for curve in curves})
    if checkpoint_file and checkpoint_file.exists():
        try:
            tally = _usable(checkpoint_file, run, method).restore(method, optimiser, device.type)
        except UnusableCheckpointError as error:
            yield Restarted(f"its checkpoint {error}")
        else:
            tally.precisions = sorted({*tally.precisions, environment["precision"]})
            yield Resumed(tally.step, tally.precisions)

    source = dataset.training(spec)
    plain = PlainImages(source, parts.shape, worker.cache, device)
    draw = partial(training_batches, source, parts.shape, recipe, spec.seed, worker.cache, device)
    if not tally.step:
        # A batch of its own, so that the picture uses up none of training's draws.
        yield route_picture(method, next(draw(1, ERM(Setup(method.model, nn.Identity(), recipe.flip))))[0])
    batches = draw(total, method, tally.step)
    evaluated = _evenly(run.evaluation_count, total)
    stages = {end: number for number, end in enumerate(method.stage_ends, start=1)}
    scorer = Scorer(method.model, spec, dataset, worker.cache, device)
    reported = evaluated | stages.keys() | _evenly(_REPORTS, total)
    next_checkpoint = time.monotonic() + worker.checkpoint_seconds
    for step in range(tally.step + 1, total + 1):
        clock = time.perf_counter()
        seeding.seed_globally(spec.seed, "method", step - 1)
        method.begin_step(step - 1, plain)
        for batch in next(batches):
            with device.autocast():
                losses = method.losses(batch)
            (losses["total"] / recipe.accumulate).backward(inputs=trained)
            tally.count(losses)
        optimiser.step(step - 1)
        # Losses are read only when they are reported, since reading one waits for the device.
        metrics = tally.mean_losses() if step in reported else {}
        tally.step, tally.seconds = step, tally.seconds + time.perf_counter() - clock

        if step in reported:
            metrics["learning_rate"] = optimiser.rate(step - 1)
            if evaluations := due(run, dataset.benchmark, step in evaluated, stages.get(step)):
                scores = scorer.score(evaluations)
                method.train()
                metrics |= scores
                if step in stages:
                    tally.by_stage |= {
                        in_readout(stage_readout(stages[step]), key): value for key, value in scores.items()
                    }
            if not all(map(math.isfinite, metrics.values())):
                yield Diverged(step)
                return
            for curve in curves if step in _evenly(CURVE_POINTS, total) else []:
                tally.curves[curve.name].append([step, *curve_point(curve, scorer)])
                method.train()
            if step in stages:
                yield from stage_pictures(method, plain, stages[step])
            if step == total:
                speed = total * recipe.batch_size / tally.seconds
                metrics |= {"speed/images_per_second": speed, "speed/train_seconds": tally.seconds} | tally.by_stage
                metrics |= scorer.speed() | device.memory_use()
                yield from exhibited(run.exhibits, scorer, tally.curves)
                yield Finished(step, metrics, serialised(method.model.net) if run.keep_weights else None)
                return
            yield Progress(step, total, metrics)

        if checkpoint_file and (began := time.monotonic()) >= next_checkpoint:
            checkpoint.save(checkpoint_file, spec.id, tally, method, optimiser)
            yield Saved(step)
            # Gigabytes of generated images must not leave a run doing nothing but save them.
            spent = time.monotonic() - began
            next_checkpoint = time.monotonic() + worker.checkpoint_seconds * (1 + spent / _QUICK_CHECKPOINT_SECONDS)


def evaluate(run: PlannedRun, worker: WorkerConfig, weights: bytes) -> Iterator[Event]:
    """Score the stored weights of a finished run."""
    device = Device.for_run(worker.device, run.spec)
    yield Started(device.environment(), trains=False)
    dataset = worker_dataset(run.spec, worker)
    parts = assemble(run.spec, dataset, worker, device, weights)
    scorer = Scorer(parts.method.model, run.spec, dataset, worker.cache, device)
    scores = scorer.score(due(run, dataset.benchmark, scheduled=True, stage=None))
    if not all(map(math.isfinite, scores.values())):
        yield Diverged(parts.steps)
        return
    yield from exhibited(run.exhibits, scorer, {})
    yield Finished(parts.steps, scores)


def _usable(file: Path, run: PlannedRun, method: Method) -> Checkpoint:
    found = checkpoint.load(file, run.spec.id)
    for evaluation in run.evaluations:
        passed = evaluation.stage and method.stage_ends[evaluation.stage - 1] <= found.tally.step
        if passed and evaluation.key not in found.tally.by_stage:
            raise UnusableCheckpointError(f"is past stage {evaluation.stage}, whose scores were not wanted then")
    if any(exhibit.is_curve and exhibit.name not in found.tally.curves for exhibit in run.exhibits):
        raise UnusableCheckpointError("lacks the start of a curve that was not wanted then")
    return found


def _evenly(count: int, total: int) -> set[int]:
    """At most `count` evenly spaced steps, the last of which is `total`."""
    count = min(count, total)
    return {total * i // count for i in range(1, count + 1)}
