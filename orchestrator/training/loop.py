"""The one training loop."""

import math
import time
from collections.abc import Iterator

import safetensors.torch
import torch
from torch import Tensor, nn

from orchestrator.benchmarks.recipe import Recipe
from orchestrator.methods.base import Setup
from orchestrator.planning.catalog import METHODS, PERTURBATIONS
from orchestrator.planning.plan import PlannedRun
from orchestrator.training import streams
from orchestrator.training.batches import training_batches
from orchestrator.training.device import Device
from orchestrator.training.events import Diverged, Event, Finished, Progress, Started
from orchestrator.training.inputs import site_dataset
from orchestrator.training.job import Site
from orchestrator.training.optimiser import Optimiser
from orchestrator.training.scorer import score

_CURVE_POINTS = 50


def train(run: PlannedRun, site: Site) -> Iterator[Event]:
    """Train and evaluate one run. The last event is Finished or Diverged."""
    spec = run.spec
    device = Device.named(site.device)
    yield Started(device.environment())

    recipe = Recipe(**spec.recipe.settings)
    dataset = site_dataset(spec, site)
    source = dataset.training(spec)
    total = recipe.total_steps(len(source.images))
    shape = dataset.benchmark.image_shape(recipe.image_size)

    streams.seed_globally(spec.seed, "model")
    model = dataset.backbone(spec, site.weight_files)
    feature = nn.Sequential(*(PERTURBATIONS.build(part) for part in spec.features))
    method = METHODS.build(spec.method, Setup(model, feature, recipe.flip, recipe.label_smoothing))
    device.place(method)
    optimiser = Optimiser(method, model.classifier, recipe, total)

    evaluated = _evenly(run.evaluation_count, total)
    reported = evaluated | _evenly(_CURVE_POINTS, total)
    recent: list[dict[str, Tensor]] = []
    seconds = 0.0
    clock = time.perf_counter()
    for step, parts in enumerate(training_batches(source, shape, recipe, spec.seed, site.cache, device), start=1):
        streams.seed_globally(spec.seed, "method", step - 1)
        for part in parts:
            with device.autocast():
                losses = method.losses(part)
            (losses["total"] / len(parts)).backward()
            recent.append({name: loss.detach() for name, loss in losses.items()})
        optimiser.step(step - 1)

        # Losses are read only when they are reported, since reading one waits for the device.
        if step not in reported:
            continue
        metrics = {f"loss/{name}": torch.stack([each[name] for each in recent]).mean().item() for name in losses}
        recent.clear()
        seconds += time.perf_counter() - clock
        metrics["learning_rate"] = optimiser.rate(step - 1)
        if step in evaluated:
            metrics |= score(model, run, dataset, site.cache, device)
            method.train()
        if not all(map(math.isfinite, metrics.values())):
            yield Diverged(step)
            return
        if step < total:
            yield Progress(step, total, metrics)
        else:
            metrics |= {"speed/images_per_second": total * recipe.batch_size / seconds, "speed/train_seconds": seconds}
            yield Finished(step, metrics, _serialised(model.net) if run.keep_weights else None)
        clock = time.perf_counter()


def evaluate(run: PlannedRun, site: Site, weights: bytes) -> Iterator[Event]:
    """Score the stored weights of a finished run."""
    device = Device.named(site.device)
    yield Started(device.environment(), trains=False)
    dataset = site_dataset(run.spec, site)
    model = dataset.backbone(run.spec, site.weight_files, pretrained=False)
    model.net.load_state_dict(safetensors.torch.load(weights))
    device.place(model)
    scores = score(model, run, dataset, site.cache, device)
    step = Recipe(**run.spec.recipe.settings).total_steps(len(dataset.training(run.spec).images))
    yield Finished(step, scores) if all(map(math.isfinite, scores.values())) else Diverged(step)


def _evenly(count: int, total: int) -> set[int]:
    """At most `count` evenly spaced steps, the last of which is `total`."""
    count = min(count, total)
    return {total * i // count for i in range(1, count + 1)}


def _serialised(net: nn.Module) -> bytes:
    return safetensors.torch.save({key: value.cpu().contiguous() for key, value in net.state_dict().items()})
