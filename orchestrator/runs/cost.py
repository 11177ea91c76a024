"""What a run costs by arithmetic alone. Timings of real runs then scale these figures."""

import math
from typing import NamedTuple

from sdgbench.orchestrator.benchmarks.base import Benchmark
from sdgbench.orchestrator.registry.catalog import (
    BACKBONES,
    BENCHMARKS,
    METHODS,
    all_settings,
    backbone_of,
    with_random_start,
)
from sdgbench.orchestrator.runs.replicas import replica_count
from sdgbench.orchestrator.runs.training_setup import trained_method, training_setup
from sdgbench.orchestrator.spec import RunSpec

# ResNet-18 at 64 px and batch 32 trains at about this many multiply-adds a second on one core.
_CORE_SPEED = 40e9
# An H100, by arithmetic and not measured: 3,900 images a second through ResNet-50, and for a small network the time to
# launch its kernels, which is about 20 µs for each of some 200 operators.
_GPU_SPEED, _GPU_PASS_SECONDS = 48e12, 0.004
_TRAINING_PASSES = 3  # the backward pass costs twice the forward


class Workload(NamedTuple):
    """Runs with the same one take the same time and memory for each step, whatever their source, seed or rates."""

    network: str  # with its size, the images' and the batch's
    rule: str
    kind: str  # the network with the images' size alone. One kind's speed says little about another's


def workload(spec: RunSpec) -> Workload:
    recipe, method = spec.recipe.settings, trained_method(spec)
    # A stored run's plugin may not be loaded.
    backbone = with_random_start(spec.backbone) if spec.backbone.name in BACKBONES.classes else spec.backbone
    sizes = sorted(backbone.hashed.items())
    network = [spec.backbone.name, sizes, recipe["image_size"], spec.batch_size, recipe["accumulate"]]
    kind = repr(network[:3])
    network += [f"{count} replicas"] if (count := replica_count(spec)) > 1 else []
    structure = sorted((name, value) for name, value in method.hashed.items() if not isinstance(value, float))
    rule = [method.name, structure, *(part.name for part in spec.features if method is spec.method)]
    return Workload(repr(network), repr(rule), kind)


def core_seconds(spec: RunSpec, benchmark: Benchmark) -> float:
    """A rough time for training on one CPU core."""
    setup = training_setup(spec, benchmark)
    steps = sum(phase.steps for phase in setup.expected_phases())
    return steps * setup.recipe.batch_size * training_image_seconds(spec)


def gpu_shares(spec: RunSpec) -> tuple[float, float]:
    """Roughly what one H100 needs of a core's time, for training and for scoring."""
    share = _CORE_SPEED / _GPU_SPEED
    pass_seconds = _TRAINING_PASSES * spec.batch_size * scored_image_seconds(spec)
    return max(share, _GPU_PASS_SECONDS / pass_seconds), share


def training_image_seconds(spec: RunSpec) -> float:
    part = trained_method(spec)
    method = METHODS.classes[part.name]
    passes = method.passes(all_settings(method, part))
    return passes * _TRAINING_PASSES * scored_image_seconds(spec)


def scored_image_seconds(spec: RunSpec) -> float:
    macs = backbone_of(spec).macs_per_pixel_with(spec.backbone.settings)
    return macs * image_pixels(spec) / _CORE_SPEED


def image_pixels(spec: RunSpec) -> int:
    return math.prod(BENCHMARKS.classes[spec.benchmark.name].image_shape(spec.recipe.settings["image_size"]))
