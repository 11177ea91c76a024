"""A run's spec as the objects that train."""

from dataclasses import dataclass

import safetensors.torch
from torch import nn

from sdgbench.orchestrator.methods.base import Method, Setup
from sdgbench.orchestrator.methods.erm import ERM
from sdgbench.orchestrator.planning import plugins
from sdgbench.orchestrator.planning.catalog import METHODS, PERTURBATIONS
from sdgbench.orchestrator.planning.spec import RunSpec
from sdgbench.orchestrator.planning.training_setup import own_recipe, total_steps
from sdgbench.orchestrator.recipe import Recipe
from sdgbench.orchestrator.training import seeding
from sdgbench.orchestrator.training.device import Device, keep_compiled_in
from sdgbench.orchestrator.training.inputs import Dataset
from sdgbench.orchestrator.training.job import WorkerConfig


@dataclass(frozen=True)
class Assembly:
    method: Method
    recipe: Recipe
    shape: tuple[int, int]
    steps: int


def assemble(
    spec: RunSpec, dataset: Dataset, worker: WorkerConfig, device: Device, weights: bytes | None, compile: bool = False
) -> Assembly:
    """`weights` are the stored ones of this run or of its parent."""
    recipe = own_recipe(spec, dataset.benchmark)
    images = len(dataset.training(spec).images)
    shape = dataset.benchmark.image_shape(recipe.image_size)

    seeding.seed_globally(spec.seed, "model")
    model = dataset.backbone(spec, worker.weight_files, pretrained=weights is None)
    model.is_entrusted = METHODS[spec.method.name] in plugins.ORIGINS
    feature = nn.Sequential(*(PERTURBATIONS.build(part) for part in spec.features))
    setup = Setup(model, feature, recipe.flip, recipe.label_smoothing, recipe.total_steps(images), shape, compile)
    # Built even for stored weights, since a method may change the network.
    method = METHODS.build(spec.method, setup)
    if weights is not None:
        model.net.load_state_dict(safetensors.torch.load(weights))
    if spec.parent:
        method = ERM(setup)
    device.place(method)
    if compile:
        keep_compiled_in(worker.cache.folder / "compiled")
    return Assembly(method, recipe, shape, total_steps(spec, recipe, images))


def serialised(net: nn.Module) -> bytes:
    return safetensors.torch.save({key: value.cpu().contiguous() for key, value in net.state_dict().items()})
