"""What a run costs, from its spec alone."""

import math

from orchestrator.benchmarks.base import Benchmark
from orchestrator.planning.catalog import BACKBONES, METHODS
from orchestrator.planning.length import own_recipe, total_steps
from orchestrator.planning.spec import RunSpec

# ResNet-18 at 64 px and batch 32 trains at about this many multiply-adds a second on one AMD EPYC core.
_CORE_SPEED = 27e9


def core_seconds(spec: RunSpec, benchmark: Benchmark) -> float:
    """A rough time for training on one CPU core, at the backbone's default size. Evaluation is left out."""
    recipe = own_recipe(spec, benchmark)
    # A batch that is larger than the source is refused by `run`, which knows the real count.
    steps = total_steps(spec, recipe, max(recipe.train_images or benchmark.sources[spec.source], recipe.batch_size))
    each = 1 if spec.parent else METHODS.classes[spec.method.name].passes(spec.method.settings)
    passes = steps * recipe.batch_size * each
    pixels = math.prod(benchmark.image_shape(recipe.image_size))
    # The backward pass costs twice the forward.
    return passes * 3 * BACKBONES.classes[spec.backbone.name].macs_per_pixel * pixels / _CORE_SPEED
