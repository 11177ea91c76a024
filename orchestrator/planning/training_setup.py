"""How long a run trains."""

from sdgbench.orchestrator.benchmarks.base import Benchmark
from sdgbench.orchestrator.planning.catalog import METHODS, all_settings
from sdgbench.orchestrator.planning.spec import RunSpec
from sdgbench.orchestrator.recipe import FineTuning, Recipe


def own_recipe(spec: RunSpec, benchmark: Benchmark) -> Recipe:
    """The spec's recipe or, in a run that fine-tunes its parent, that of the fine-tuning."""
    recipe = Recipe(**all_settings(Recipe, spec.recipe))
    if spec.fine_tuning is None:
        return recipe
    return FineTuning(**all_settings(FineTuning, spec.fine_tuning)).applied_to(recipe, len(benchmark.classes))


def total_steps(spec: RunSpec, recipe: Recipe, train_images: int) -> int:
    steps = recipe.total_steps(train_images)
    method = METHODS.classes[spec.method.name]
    return steps if spec.parent else method.total_steps(all_settings(method, spec.method), steps)
