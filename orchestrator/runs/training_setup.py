"""What a spec really trains, and for how long. This is where fine-tuning is told from ordinary training."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from sdgbench.orchestrator.benchmarks.base import Benchmark
from sdgbench.orchestrator.benchmarks.domainbed import splits_of
from sdgbench.orchestrator.benchmarks.splits import Splits
from sdgbench.orchestrator.methods.base import count_stages, resolved_phases
from sdgbench.orchestrator.methods.erm import ERM
from sdgbench.orchestrator.methods.phases import Phase, stage_ends
from sdgbench.orchestrator.readouts.base import Timeline, evaluated_steps
from sdgbench.orchestrator.recipe import FineTuning, Recipe
from sdgbench.orchestrator.registry.catalog import METHODS, all_settings
from sdgbench.orchestrator.registry.settings import added_settings
from sdgbench.orchestrator.spec import Part, RunSpec

_FINE_TUNING_METHOD = Part(ERM.name, ERM.revision)


@dataclass(frozen=True)
class TrainingSetup:
    benchmark: Benchmark
    recipe: Recipe
    method: Part
    domains: tuple[str, ...]  # whose training sets it learns from
    shots: int  # the images that it takes of each class; 0 for all
    splits: Splits

    def expected_images(self) -> list[int]:
        """Of each domain, for estimates, which read no data. `run` knows the real counts."""
        return [self.recipe.train_images or self.splits.training_images(name) for name in self.domains]

    def phases(self, train_images: int) -> list[Phase]:
        """Refuses a batch that is larger than the training set."""
        method = METHODS.classes[self.method.name]
        return resolved_phases(method, all_settings(method, self.method), self.recipe.total_steps(train_images))

    def expected_phases(self) -> list[Phase]:
        return self.phases(max(sum(self.expected_images()), self.recipe.batch_size))

    def expected_timeline(self, evaluation_counts: Iterable[int], intervals: Iterable[int] = ()) -> Timeline:
        return self.timeline(self.expected_phases(), evaluation_counts, intervals)

    def timeline(
        self, phases: list[Phase], evaluation_counts: Iterable[int], intervals: Iterable[int] = ()
    ) -> Timeline:
        total, ends = sum(phase.steps for phase in phases), tuple(stage_ends(phases))
        evaluated = evaluated_steps(evaluation_counts, intervals, total)
        return Timeline(total, evaluated.union(ends if self.benchmark.scores_every_stage else ()), ends)


def training_setup(spec: RunSpec, benchmark: Benchmark) -> TrainingSetup:
    recipe = whole_recipe(spec.recipe, len(spec.sources))
    splits = splits_of(benchmark, spec.protocol)
    if spec.fine_tuning and benchmark.few_shot_domain:
        tuning = FineTuning(**all_settings(FineTuning, spec.fine_tuning))
        recipe = tuning.applied_to(recipe, len(benchmark.classes))
        return TrainingSetup(benchmark, recipe, _FINE_TUNING_METHOD, (benchmark.few_shot_domain,), tuning.shots, splits)
    return TrainingSetup(benchmark, recipe, spec.method, spec.sources, 0, splits)


def whole_recipe(recipe: Part, sources: int) -> Recipe:
    """With the batch of all sources together."""
    return _recipe(recipe.as_json, sources)


@lru_cache(maxsize=2048)
def _recipe(settings: str, sources: int) -> Recipe:
    """A search's rows and held-out domains share their recipes."""
    return Recipe(**added_settings(Recipe) | json.loads(settings)).for_sources(sources)


def trained_method(spec: RunSpec) -> Part:
    """The spec's own method is the parent's, in a run that fine-tunes."""
    return _FINE_TUNING_METHOD if spec.fine_tuning else spec.method


def trained_domains(spec: RunSpec, splits: Splits) -> list[str]:
    """The names to read for the sources and then, in a run that fine-tunes, for the domain of its few images."""
    few_shot = splits.benchmark.few_shot_domain if spec.fine_tuning else None
    return [*map(splits.as_source, spec.sources), *([few_shot] if few_shot else [])]


def stage_count(spec: RunSpec) -> int:
    method = trained_method(spec)
    return count_stages(METHODS.classes[method.name], method.settings)
