"""The one training loop."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.evaluation.exhibits import CURVE_POINTS
from sdgbench.orchestrator.methods.phases import share_of_work
from sdgbench.orchestrator.readouts.base import Timeline, evenly
from sdgbench.orchestrator.runs.early_stopping import rung_steps
from sdgbench.orchestrator.runs.planned import PlannedRun
from sdgbench.orchestrator.support.wording import plural
from sdgbench.orchestrator.training import checkpoint
from sdgbench.orchestrator.training.checkpoint import UnusableCheckpointError
from sdgbench.orchestrator.training.device import Device, compile_obstacle
from sdgbench.orchestrator.training.events import (
    Diverged,
    Event,
    Progress,
    Restarted,
    Resumed,
    Rung,
    Saved,
    Started,
    Uncompiled,
)
from sdgbench.orchestrator.training.figure_data import (
    ROUTE_COLUMNS,
    curve_point,
    exhibited,
    route_picture,
    stage_pictures,
)
from sdgbench.orchestrator.training.inputs import pretrained_checksum, worker_dataset
from sdgbench.orchestrator.training.job import WorkerConfig, is_compilable
from sdgbench.orchestrator.training.observed_run import Models, TrainingRun, modes_kept, scored_network
from sdgbench.orchestrator.training.run_scores import RunScores
from sdgbench.orchestrator.training.scorer import Scorer
from sdgbench.orchestrator.training.trainer import Trainer, assemble

_REPORTS = 50
_QUICK_CHECKPOINT_SECONDS = 15  # one that takes this long doubles the interval


def train(
    run: PlannedRun,
    worker: WorkerConfig,
    parent_weights: bytes | None = None,
    checkpoint_file: Path | None = None,
    reports: frozenset[int] = frozenset(),
) -> Iterator[Event]:
    """Train and evaluate one run. The last event is Finished or Diverged.

    It goes on from `checkpoint_file` if that exists, and writes it every `worker.checkpoint_seconds`.
    `reports` replaces the evenly spaced steps at which losses are reported.
    """
    spec = run.spec
    if (spec.parent is None) != (parent_weights is None):
        raise ValueError("a run starts from stored weights if, and only if, it has a parent")
    device = Device.for_run(worker.device, spec)
    compiles = worker.compiles(run) and is_compilable(spec)
    obstacle = compile_obstacle(worker.device) if compiles else None
    compiles = compiles and not obstacle
    environment = device.environment() | {"compiled": str(compiles).lower()}
    yield Started(environment | pretrained_checksum(spec, worker.weight_files))
    if obstacle:
        yield Uncompiled(obstacle)

    dataset = worker_dataset(spec, worker)
    trainer = Trainer(spec, dataset, worker, device, parent_weights, compiles)
    method, scorer = trainer.method, Scorer(spec, dataset, worker.cache, device)
    timeline = trainer.setup.timeline(trainer.phases, run.evaluation_counts, run.intervals)
    _require_stages(run, timeline)
    models = Models(spec, dataset, worker, device)
    scores = RunScores(run, timeline, scorer, models)
    scores.watch(TrainingRun(trainer, scorer, models))
    curves = [exhibit for exhibit in run.exhibits if exhibit.is_curve]
    trainer.state.curves = {curve.name: [] for curve in curves}
    if checkpoint_file and checkpoint_file.exists():
        try:
            checkpoint.restore(checkpoint_file, run, trainer, scores)
        except UnusableCheckpointError as error:
            yield Restarted(f"its checkpoint {error}")
    state, total, model = trainer.state, timeline.total, scored_network(method)
    state.precisions = sorted({*state.precisions, environment["precision"]})
    if state.step:
        yield Resumed(state.step, state.precisions)
    else:
        yield route_picture(method, trainer.sample_batch(ROUTE_COLUMNS))

    reported = (reports or evenly(_REPORTS, total)).union(timeline.evaluated, timeline.stage_ends, scores.steps)
    rungs = rung_steps(total) if run.groups else {}
    next_checkpoint = time.monotonic() + worker.checkpoint_seconds
    for step in range(state.step + 1, total + 1):
        metrics = trainer.step(report=step in reported)
        if compiles and trainer.compiler.failure:
            compiles = False
            yield Uncompiled(f"it failed with {trainer.compiler.failure}")
        scores.observe(step, model)

        if step in reported:
            if step in scores.steps:
                with modes_kept(method):
                    metrics |= scores.take(step, model)
            if scores.show_divergence(metrics | scores.kept):
                yield Diverged(step)
                return
            for curve in curves if step in evenly(CURVE_POINTS, total) else []:
                with modes_kept(method):
                    state.curves[curve.name].append([step, *curve_point(curve, model, scorer)])
            if step in timeline.stage_ends:
                yield from stage_pictures(method, trainer.source, timeline.stage_ends.index(step) + 1)
            if step == total:
                metrics |= scores.kept | trainer.speed() | scorer.speed() | device.memory_use()
                yield from exhibited(run.exhibits, model, scorer, state.curves)
                weights = models.to_store(model) if run.keep_weights else None
                finished = scores.finished(step, metrics, weights)
                # Last of all, so that its pass can change no score and no weight.
                shape = dataset.benchmark.image_shape(trainer.setup.recipe.image_size)
                size = dataset.network_sizes.get(model, spec.method.name, shape)
                yield replace(finished, metrics=metrics | size)
                return
            yield Progress(step, total, metrics, share_of_work(trainer.phases, step))

        for rung in (rung for rung, due in rungs.items() if due == step):
            with modes_kept(method):
                validated = scores.at_rung(step, model)
            if scores.show_divergence(validated):
                yield Diverged(step)
                return
            yield Rung(step, rung, validated)
        if checkpoint_file and (began := time.monotonic()) >= min(next_checkpoint, worker.deadline):
            checkpoint.save(checkpoint_file, spec.id, trainer, scores)
            yield Saved(step)
            # Gigabytes of generated images must not leave a run doing nothing but save them.
            spent = time.monotonic() - began
            next_checkpoint = time.monotonic() + worker.checkpoint_seconds * (1 + spent / _QUICK_CHECKPOINT_SECONDS)


def evaluate(
    run: PlannedRun, worker: WorkerConfig, weights: bytes, averages: Mapping[str, bytes] | None = None
) -> Iterator[Event]:
    """Score the stored weights of a finished run, and those of its averages, which are given by their keys."""
    device = Device.for_run(worker.device, run.spec)
    yield Started(device.environment(), trains=False)
    dataset = worker_dataset(run.spec, worker)
    parts = assemble(run.spec, dataset, worker, device, weights)
    scorer = Scorer(run.spec, dataset, worker.cache, device)
    timeline = parts.setup.timeline(parts.phases, [1])
    _require_stages(run, timeline)
    readouts = RunScores(run, timeline, scorer, Models(run.spec, dataset, worker, device))
    readouts.use_stored(averages or {})
    scores = readouts.take(timeline.total, parts.method.model)
    if readouts.show_divergence(scores):
        yield Diverged(timeline.total)
        return
    yield from exhibited(run.exhibits, parts.method.model, scorer, {})
    yield readouts.finished(timeline.total, scores)


def _require_stages(run: PlannedRun, timeline: Timeline) -> None:
    """Planning counts a method's stages without knowing the recipe's steps, on which they may depend."""
    name, ends = run.spec.method.name, timeline.stage_ends
    for stage in sorted({each.stage for each in run.evaluations if each.stage}):
        if stage > len(ends) or not ends[stage - 1]:
            raise InputError(f"{name}'s stage {stage} is not reached in a run of {plural(timeline.total, 'step')}")
