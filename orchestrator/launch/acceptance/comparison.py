"""Training a stored run again, and finding where it first departs from what it was."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import safetensors.torch
import torch

from sdgbench.orchestrator.evaluation.scores import TARGET_MEAN
from sdgbench.orchestrator.readouts.base import evaluated_steps, evenly
from sdgbench.orchestrator.runs.planned import PlannedRun
from sdgbench.orchestrator.support.wording import plural
from sdgbench.orchestrator.training.device import Device, hardware
from sdgbench.orchestrator.training.events import Diverged, Finished, Progress
from sdgbench.orchestrator.training.inputs import worker_dataset
from sdgbench.orchestrator.training.job import WorkerConfig
from sdgbench.orchestrator.training.loop import train
from sdgbench.orchestrator.training.trainer import Trainer

SHORT_STEPS = 100  # of the recipe, in a shortened run
_SPREAD_STEPS = 50
_TOTAL = "loss/total"


@dataclass(frozen=True)
class Point:
    """What a run reported at a step. Its losses are means since the step `since`."""

    step: int
    since: int
    metrics: dict[str, float]
    end: str = ""  # "ends" or "diverges"
    weights: bytes | None = None

    @property
    def is_finite(self) -> bool:
        return all(map(math.isfinite, self.metrics.values()))


def stored_points(history: dict[tuple[str, int], float], last: int, diverged: bool) -> list[Point]:
    steps = sorted({step for key, step in history if key == _TOTAL and step < last} | {last})
    metrics: dict[int, dict[str, float]] = {step: {} for step in steps}
    for (key, step), value in history.items():
        metrics.get(step, {})[key] = value
    ends = {last: "diverges" if diverged else "ends"}
    return [
        Point(step, before + 1, metrics[step], ends.get(step, ""))
        for before, step in zip([0, *steps], steps, strict=False)
    ]


def repeats_here(tags: dict[str, str]) -> bool:
    """Whether unchanged code gives a stored run's numbers again, bit for bit."""
    here = Device.named("cpu").environment() | hardware("cpu", 0)
    keys = ("hardware.device", "hardware.processor", "version.torch", "version.torchvision", "version.numpy")
    return all(tags.get(key) == here[key] for key in keys) and tags.get("compiled") != "true"


def replayed(run: PlannedRun, worker: WorkerConfig, parent: bytes | None, like: Sequence[Point]) -> Iterator[Point]:
    """With its losses averaged over the same steps as those of `like`, which a run's evaluations decide too."""
    steps, total = {each.step for each in like}, like[-1].step
    if like[-1].end == "diverges":
        return trained(run, worker, parent, frozenset(steps))
    counts = {count for count in run.evaluation_counts if evenly(count, total) <= steps}
    intervals = {each for each in run.intervals if evaluated_steps([], [each], total) <= steps}
    run = replace(run, evaluation_count=1, stated_evaluation_counts=frozenset(counts), intervals=frozenset(intervals))
    return trained(run, worker, parent, frozenset(steps))


def trained(
    run: PlannedRun, worker: WorkerConfig, parent: bytes | None, reports: frozenset[int] = frozenset()
) -> Iterator[Point]:
    since = 1
    for event in train(replace(run, keep_weights=True), worker, parent, reports=reports):
        if isinstance(event, Progress):
            yield Point(event.step, since, event.metrics)
            since = event.step + 1
        elif isinstance(event, Finished):
            yield Point(event.step, since, event.metrics, "ends", event.weights)
        elif isinstance(event, Diverged):
            yield Point(event.step, since, {}, "diverges")


def shortened(run: PlannedRun) -> PlannedRun:
    """A method's phases follow the recipe's steps, so it still passes through each."""
    recipe = run.spec.recipe
    short = replace(recipe, settings=recipe.settings | {"epochs": None, "steps": SHORT_STEPS})
    tested = [each for each in run.evaluations if not each.readout.key]
    return PlannedRun(replace(run.spec, recipe=short), run.scale, 0, evaluations=tested)


def spread_steps(run: PlannedRun, worker: WorkerConfig) -> list[Point]:
    """Single steps from all over the whole run, since code may ask for a step number that a shortened run lacks."""
    spec = run.spec
    trainer = Trainer(spec, worker_dataset(spec, worker), worker, Device.for_run(worker.device, spec))
    points = []
    for step in sorted({1, *evenly(_SPREAD_STEPS, sum(phase.steps for phase in trainer.phases))}):
        trainer.skip_to(step - 1)
        points.append(Point(step, step, trainer.step(report=True)))
    return points


def first_difference(old: Sequence[Point], new: Iterable[Point]) -> str | None:
    """Training stops there. A loss that only one side logs is left out, unless it is the total."""
    return next(filter(None, (_difference(then, now) for then, now in zip(old, new, strict=True))), None)


def compared(old: Sequence[Point], run: PlannedRun) -> str:
    last = old[-1]
    if last.end == "diverges":
        return f"its losses, and its divergence by step {last.step:,}"
    what = [f"its losses over {plural(last.step, 'step')}"]
    if any(each.key in last.metrics for each in run.evaluations):
        what.append("its scores")
    if last.weights:
        what.append("its final weights")
    return " and ".join([", ".join(what[:-1]), what[-1]]) if len(what) > 1 else what[0]


def _difference(old: Point, new: Point) -> str | None:
    if (old.step, old.end) != (new.step, new.end):
        step = min(old.step, new.step)
        before, after = (each.end if each.step == step and each.end else "goes on" for each in (old, new))
        if before == after:
            return f"its phases end at other steps, first at step {step:,}"
        return f"at step {step:,} it {before} with the earlier code, and {after} with the edit"
    shared = [key for key in old.metrics if key in new.metrics and not _is_incidental(key)]
    if not old.end and _TOTAL not in shared:
        return f"the store lacks its loss at step {old.step:,}"
    for key in sorted(shared, key=lambda key: (key != _TOTAL, not key.startswith("loss/"), key)):
        then, now = old.metrics[key], new.metrics[key]
        if then != now and not (math.isnan(then) and math.isnan(now)):
            if not key.startswith("loss/"):
                return f"{key} at step {old.step:,} was {then!r}, and is now {now!r}"
            mean = f", as a mean over steps {old.since:,} to {old.step:,}," if old.since < old.step else ""
            return f"the losses first differ at step {old.step:,}: {key}{mean} was {then!r}, and is now {now!r}"
    if old.weights and new.weights:
        first, second = safetensors.torch.load(old.weights), safetensors.torch.load(new.weights)
        for key in first | second:
            if key not in first or key not in second or not torch.equal(first[key], second[key]):
                return f"its final weights differ, first in {key}"
    return None


def _is_incidental(key: str) -> bool:
    """Timings never repeat, and a mean over targets depends on which were scored."""
    return "speed/" in key or f"/{TARGET_MEAN}" in key
