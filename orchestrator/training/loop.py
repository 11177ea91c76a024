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
from orchestrator.training.batches import CachedImages
from orchestrator.training.device import Device
from orchestrator.training.events import Diverged, Event, Finished, Progress, Started
from orchestrator.training.inputs import build_backbone, site_dataset, training_images
from orchestrator.training.job import Site
from orchestrator.training.scorer import Scorer

_CURVE_POINTS = 50


def train(run: PlannedRun, site: Site) -> Iterator[Event]:
    """Train and evaluate one run. The last event is Finished or Diverged."""
    spec = run.spec
    device = Device.named(site.device)
    yield Started(device.environment())

    recipe = Recipe(**spec.recipe.settings)
    dataset = site_dataset(spec, site)
    source = CachedImages(*training_images(spec, dataset), site.cache, device, resident=device.type == "cuda")
    scorer = Scorer(run, dataset, site, device)

    streams.seed_globally(spec.seed, "model")
    model = build_backbone(spec, site.weight_files)
    feature = nn.Sequential(*(PERTURBATIONS.build(part) for part in spec.features))
    method = METHODS.build(spec.method, Setup(model, feature, recipe.flip))
    device.place(method)
    optimiser = torch.optim.SGD(method.parameters(), recipe.lr, recipe.momentum, weight_decay=recipe.weight_decay)

    total = recipe.total_steps(len(source))
    evaluated = _evenly(run.evaluation_count, total)
    reported = evaluated | _evenly(_CURVE_POINTS, total)
    recent: list[dict[str, Tensor]] = []
    seconds = 0.0
    clock = time.perf_counter()
    for step in range(1, total + 1):
        rate = learning_rate(recipe, step - 1, total)
        optimiser.param_groups[0]["lr"] = rate
        batch = source.training_batch(recipe, spec.seed, step - 1)
        streams.seed_globally(spec.seed, "method", step - 1)
        with device.autocast():
            losses = method.losses(batch)
        optimiser.zero_grad()
        losses["total"].backward()
        optimiser.step()

        # Losses are read only when they are reported, since reading one waits for the device.
        recent.append({name: loss.detach() for name, loss in losses.items()})
        if step not in reported:
            continue
        metrics = {f"loss/{name}": torch.stack([each[name] for each in recent]).mean().item() for name in losses}
        recent.clear()
        seconds += time.perf_counter() - clock
        metrics["learning_rate"] = rate
        if step in evaluated:
            metrics |= scorer.score(model)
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
    yield Started(device.environment())
    dataset = site_dataset(run.spec, site)
    model = build_backbone(run.spec, site.weight_files, pretrained=False)
    model.net.load_state_dict(safetensors.torch.load(weights))
    device.place(model)
    scores = Scorer(run, dataset, site, device).score(model)
    step = Recipe(**run.spec.recipe.settings).total_steps(len(training_images(run.spec, dataset)[0]))
    yield Finished(step, scores) if all(map(math.isfinite, scores.values())) else Diverged(step)


def learning_rate(recipe: Recipe, step: int, total: int) -> float:
    """The rate of a step counted from 0. The `step` schedule drops to a tenth after 80% of the run."""
    if recipe.schedule == "cosine":
        return recipe.lr * (1 + math.cos(math.pi * step / total)) / 2
    return recipe.lr / 10 if recipe.schedule == "step" and 5 * step >= 4 * total else recipe.lr


def _evenly(count: int, total: int) -> set[int]:
    """At most `count` evenly spaced steps, the last of which is `total`."""
    count = min(count, total)
    return {total * i // count for i in range(1, count + 1)}


def _serialised(net: nn.Module) -> bytes:
    return safetensors.torch.save({key: value.cpu().contiguous() for key, value in net.state_dict().items()})
