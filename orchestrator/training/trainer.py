"""A run's spec as the objects that train."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from sdgbench.orchestrator.methods.base import Batch, Method, Setup
from sdgbench.orchestrator.methods.common.compiling import Compiler
from sdgbench.orchestrator.methods.erm import ERM
from sdgbench.orchestrator.methods.phases import Phase, schedule_lengths
from sdgbench.orchestrator.registry.catalog import METHODS, PERTURBATIONS
from sdgbench.orchestrator.runs.training_setup import TrainingSetup, training_setup
from sdgbench.orchestrator.spec import RunSpec
from sdgbench.orchestrator.training import seeding
from sdgbench.orchestrator.training.batches import PlainImages, training_batches
from sdgbench.orchestrator.training.device import Device, keep_compiled_in
from sdgbench.orchestrator.training.distributed import Losses, replicas_of
from sdgbench.orchestrator.training.heap import keep_freed_memory
from sdgbench.orchestrator.training.inputs import Dataset
from sdgbench.orchestrator.training.job import WorkerConfig
from sdgbench.orchestrator.training.optimiser import Optimiser, regularised


@dataclass(frozen=True)
class Assembly:
    method: Method
    setup: TrainingSetup
    shape: tuple[int, int]
    phases: list[Phase]
    compiler: Compiler


def assemble(
    spec: RunSpec, dataset: Dataset, worker: WorkerConfig, device: Device, weights: bytes | None, compile: bool = False
) -> Assembly:
    """`weights` are the stored ones of this run or of its parent."""
    training = training_setup(spec, dataset.benchmark)
    recipe, images = training.recipe, len(dataset.training(spec).images)
    shape = dataset.benchmark.image_shape(recipe.image_size)

    seeding.seed_globally(spec.seed, "model")
    files = worker.weight_files
    model = dataset.first_backbone(spec, files) if weights is None else dataset.backbone(spec, files, pretrained=False)
    feature = nn.Sequential(*(PERTURBATIONS.build(part) for part in spec.features))
    steps = recipe.total_steps(images)
    compile = compile and not recipe.dropout  # a compiled pass would draw other masks, or miss the hook
    # A graph's next replay would overwrite the gradients of a batch's earlier parts.
    compiler = Compiler(compile and worker.compile == "graphs" and recipe.accumulate * recipe.replicas == 1)
    setup = Setup(model, feature, recipe.flip, recipe.label_smoothing, steps, shape, compile, device.bf16, compiler)
    setup = replace(setup, sources=len(spec.sources), recipe=recipe)
    # Built even for stored weights, since a method may change the network.
    method = METHODS.build(spec.method, setup)
    if weights is not None:
        model.net.load_state_dict(safetensors.torch.load(weights))
    if training.method != spec.method:
        method = METHODS.build(training.method, setup)
    device.place(method)
    if compile:
        keep_compiled_in(worker.cache.folder / "compiled")
    return Assembly(method, training, shape, training.phases(images), compiler)


def serialised(net: nn.Module, metadata: dict[str, str] | None = None) -> bytes:
    return safetensors.torch.save({key: value.cpu().contiguous() for key, value in net.state_dict().items()}, metadata)


@dataclass
class TrainState:
    """What has been counted so far."""

    step: int = 0
    seconds: float = 0.0  # of training alone
    recent: dict[str, list[Tensor]] = field(default_factory=dict)  # losses since the last report
    precisions: list[str] = field(default_factory=list)  # of each attempt
    curves: dict[str, list[list[float]]] = field(default_factory=dict)  # the points so far, by exhibit


class Trainer:
    """Owns a run's method, optimiser and batches, and takes its steps."""

    def __init__(
        self,
        spec: RunSpec,
        dataset: Dataset,
        worker: WorkerConfig,
        device: Device,
        parent_weights: bytes | None = None,
        compile: bool = False,
    ) -> None:
        parts, images = assemble(spec, dataset, worker, device, parent_weights, compile), dataset.training(spec)
        self.method, self.setup, self.phases, self.compiler = parts.method, parts.setup, parts.phases, parts.compiler
        self.source = PlainImages(images, parts.shape, worker.cache, device)
        self.state = TrainState()
        self._seed, self._device, self._recipe = spec.seed, device, parts.setup.recipe
        self._trained = self.method.trained_parameters()
        lengths, model = schedule_lengths(self.phases), self.method.model
        self._optimiser = Optimiser(
            self._trained, model.classifier, self._recipe, *lengths, model=model, factors=self.method.rate_factors()
        )
        self._draw = partial(
            training_batches,
            images,
            parts.shape,
            self._recipe,
            spec.seed,
            worker.cache,
            device,
            copies=dataset.training_copies(spec),
        )
        self._replicas = replicas_of(self.method, self._recipe.replicas)
        self._batches = self._batches_left()
        if device.type == "cpu":
            keep_freed_memory(self)

    def step(self, report: bool = False) -> dict[str, float]:
        """With `report`, gives the rate and the mean losses since the last report. Reading them waits for a GPU."""
        self._replicas.start_together(self.state_dict, self.load_state_dict)
        state, clock = self.state, self._clock()
        self.compiler.begin_step()
        seeding.seed_globally(self._seed, "method", state.step)
        with regularised(self.method.model, self._recipe):
            self.method.begin_step(state.step, self.source)
        moved = self._optimiser.moved(state.step)
        updates = not self.method.skips_update(state.step)
        seen: Losses = {}
        for rank in self._replicas.turns():
            if self._recipe.replicas > 1:
                seeding.seed_globally(seeding.of_replica(self._seed, rank), "slice", state.step)
            for batch in (batches := next(self._batches[rank])):
                with self._device.autocast(), regularised(self.method.model, self._recipe):
                    losses = self.method.losses(batch)
                if updates:
                    (losses["total"] / (self._recipe.accumulate * self._recipe.replicas)).backward(inputs=moved)
                for name, loss in losses.items():
                    seen.setdefault(name, []).append(loss.detach())
        self._replicas.combine(moved, seen)
        for name, parts in seen.items():
            state.recent.setdefault(name, []).extend(parts)
        if self.method.restarts_optimiser(state.step):
            self._optimiser.restart()
        if updates:
            self._optimiser.step(state.step)
        if self.method.updates_twice():
            self._update_further(batches, moved)
        metrics = {}
        if report:
            metrics = {f"loss/{name}": torch.stack(values).mean().item() for name, values in state.recent.items()}
            metrics["learning_rate"], state.recent = self._optimiser.rate(state.step), {}
        state.step, state.seconds = state.step + 1, state.seconds + self._clock() - clock
        return metrics

    def skip_to(self, step: int) -> None:
        """Go on at that step, as if those before it had changed nothing."""
        self.state.step = step
        self._batches = self._batches_left()

    def sample_batch(self, images: int) -> Batch:
        return next(self.plain_batches(1, images * self._recipe.accumulate))[0]

    def plain_batches(self, steps: int, most: int | None = None) -> Iterator[list[Batch]]:
        """The first ones as ERM gets them. They use up none of training's draws."""
        return self._draw(steps, ERM(Setup(self.method.model, nn.Identity(), self._recipe.flip)), most=most)

    def speed(self) -> dict[str, float]:
        images, seconds = self.state.step * self._recipe.batch_size, self.state.seconds
        compiling = {"speed/compile_seconds": self.compiler.seconds} if self.compiler.seconds else {}
        return {"speed/images_per_second": images / seconds, "speed/train_seconds": seconds} | compiling

    def state_dict(self) -> dict[str, Any]:
        return {"state": vars(self.state), "method": self.method.state_dict(), "optimiser": self._optimiser.state()}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.method.load_state_dict(saved["method"])
        self._optimiser.restore(saved["optimiser"])
        self.state = TrainState(**saved["state"])
        for losses in self.state.recent.values():
            losses[:] = [loss.to(self._device.type) for loss in losses]
        self._batches = self._batches_left()

    def _update_further(self, batches: list[Batch], moved: list[nn.Parameter]) -> None:
        for batch in batches:
            with self._device.autocast(), regularised(self.method.model, self._recipe):
                losses = self.method.further_losses(batch)
            (losses.pop("total") / len(batches)).backward(inputs=moved)
            for name, loss in losses.items():
                self.state.recent.setdefault(name, []).append(loss.detach())
        self._optimiser.step(self.state.step)

    def _clock(self) -> float:
        """It stands still while compiling, which says nothing of a longer run's speed."""
        return time.perf_counter() - self.compiler.seconds

    def _batches_left(self) -> dict[int, Iterator[list[Batch]]]:
        """By the rank of their replica."""
        steps = sum(phase.steps for phase in self.phases)
        left = {rank: self._draw(steps, self.method, self.state.step, rank) for rank in self._replicas.ranks}
        if "prepared" in vars(type(self.method)):
            return {rank: self.method.prepared(each, self.source.cache.workers) for rank, each in left.items()}
        return left
