"""The one training loop."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator

import torch
from torch import Tensor

from orchestrator.evaluation.scores import staged
from orchestrator.planning.plan import PlannedRun
from orchestrator.training import streams
from orchestrator.training.assembly import assemble, serialised
from orchestrator.training.batches import PlainImages, training_batches
from orchestrator.training.device import Device
from orchestrator.training.events import Diverged, Event, Finished, Progress, Started
from orchestrator.training.inputs import site_dataset
from orchestrator.training.job import Site
from orchestrator.training.optimiser import Optimiser
from orchestrator.training.pictures import pictures
from orchestrator.training.scorer import due, score

_CURVE_POINTS = 50


def train(run: PlannedRun, site: Site, parent_weights: bytes | None = None) -> Iterator[Event]:
    """Train and evaluate one run. The last event is Finished or Diverged."""
    spec = run.spec
    if (spec.parent is None) != (parent_weights is None):
        raise ValueError("a run starts from stored weights if, and only if, it has a parent")
    device = Device.named(site.device)
    yield Started(device.environment())

    dataset = site_dataset(spec, site)
    parts = assemble(spec, dataset, site, device, parent_weights)
    method, recipe, total = parts.method, parts.recipe, parts.steps
    source = dataset.training(spec)
    plain = PlainImages(source, parts.shape, site.cache, device)
    batches = training_batches(source, parts.shape, recipe, spec.seed, site.cache, device, total, method)
    trained = method.trained_parameters()
    optimiser = Optimiser(trained, method.model.classifier, recipe, total)

    evaluated = _evenly(run.evaluation_count, total)
    stages = {end: number for number, end in enumerate(method.stage_ends, start=1)}
    reported = evaluated | stages.keys() | _evenly(_CURVE_POINTS, total)
    recent: dict[str, list[Tensor]] = defaultdict(list)
    by_stage: dict[str, float] = {}
    seconds = 0.0
    clock = time.perf_counter()
    for step in range(1, total + 1):
        streams.seed_globally(spec.seed, "method", step - 1)
        method.begin_step(step - 1, plain)
        for batch in next(batches):
            with device.autocast():
                losses = method.losses(batch)
            (losses["total"] / recipe.accumulate).backward(inputs=trained)
            for name, loss in losses.items():
                recent[name].append(loss.detach())
        optimiser.step(step - 1)

        # Losses are read only when they are reported, since reading one waits for the device.
        if step not in reported:
            continue
        metrics = {f"loss/{name}": torch.stack(values).mean().item() for name, values in recent.items()}
        recent.clear()
        seconds += time.perf_counter() - clock
        metrics["learning_rate"] = optimiser.rate(step - 1)
        if evaluations := due(run, dataset.benchmark, step in evaluated, stages.get(step)):
            scores = score(method.model, spec, evaluations, dataset, site.cache, device)
            method.train()
            metrics |= scores
            if step in stages:
                by_stage |= {staged(key, stages[step]): value for key, value in scores.items()}
        if not all(map(math.isfinite, metrics.values())):
            yield Diverged(step)
            return
        if step in stages:
            yield from pictures(method, plain, stages[step])
        if step < total:
            yield Progress(step, total, metrics)
        else:
            metrics |= {"speed/images_per_second": total * recipe.batch_size / seconds, "speed/train_seconds": seconds}
            yield Finished(step, metrics | by_stage, serialised(method.model.net) if run.keep_weights else None)
        clock = time.perf_counter()


def evaluate(run: PlannedRun, site: Site, weights: bytes) -> Iterator[Event]:
    """Score the stored weights of a finished run."""
    device = Device.named(site.device)
    yield Started(device.environment(), trains=False)
    dataset = site_dataset(run.spec, site)
    parts = assemble(run.spec, dataset, site, device, weights)
    evaluations = due(run, dataset.benchmark, scheduled=True, stage=None)
    scores = score(parts.method.model, run.spec, evaluations, dataset, site.cache, device)
    yield Finished(parts.steps, scores) if all(map(math.isfinite, scores.values())) else Diverged(parts.steps)


def _evenly(count: int, total: int) -> set[int]:
    """At most `count` evenly spaced steps, the last of which is `total`."""
    count = min(count, total)
    return {total * i // count for i in range(1, count + 1)}
