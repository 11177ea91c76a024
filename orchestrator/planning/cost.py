"""What a run costs, from its spec alone."""

from orchestrator.benchmarks.recipe import Recipe
from orchestrator.planning.catalog import BACKBONES, BENCHMARKS, METHODS
from orchestrator.planning.plan import PlannedRun

# ResNet-18 at 64 px and batch 32 trains at about this many multiply-adds a second on one AMD EPYC core.
_CORE_SPEED = 27e9


def core_seconds(run: PlannedRun) -> float:
    """A rough time for training on one CPU core. Evaluation and start-up are left out."""
    spec = run.spec
    recipe = Recipe(**spec.recipe.settings)
    train_images = max(BENCHMARKS[spec.benchmark.name].sources[spec.source], recipe.batch_size)
    passes = (
        recipe.total_steps(train_images) * recipe.batch_size * METHODS[spec.method.name].passes(spec.method.settings)
    )
    forward = BACKBONES[spec.backbone.name].macs_per_pixel * recipe.image_size**2
    return passes * 3 * forward / _CORE_SPEED  # the backward pass costs twice the forward
