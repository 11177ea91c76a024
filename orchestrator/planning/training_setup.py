"""What a spec really trains, and for how long. This is where fine-tuning is told from ordinary training."""

from collections.abc import Iterable
from dataclasses import dataclass

from sdgbench.orchestrator.benchmarks.base import Benchmark
from sdgbench.orchestrator.methods.base import resolved_phases
from sdgbench.orchestrator.methods.erm import ERM
from sdgbench.orchestrator.methods.phases import Phase, stage_ends
from sdgbench.orchestrator.planning.catalog import BENCHMARKS, METHODS, all_settings
from sdgbench.orchestrator.planning.spec import Part, RunSpec
from sdgbench.orchestrator.readouts.base import Timeline, evenly
from sdgbench.orchestrator.recipe import FineTuning, Recipe

_FINE_TUNING_METHOD = Part(ERM.name, ERM.revision)


@dataclass(frozen=True)
class TrainingSetup:
    benchmark: Benchmark
    recipe: Recipe
    method: Part
    domain: str  # whose `train` set it learns from
    shots: int  # the images that it takes of each class; 0 for all

    def phases(self, train_images: int) -> list[Phase]:
        """Refuses a batch that is larger than the training set."""
        method = METHODS.classes[self.method.name]
        return resolved_phases(method, all_settings(method, self.method), self.recipe.total_steps(train_images))

    def expected_phases(self) -> list[Phase]:
        """For estimates, which read no data. `run` knows the real count of images."""
        images = self.recipe.train_images or self.benchmark.sources.get(self.domain, 0)
        return self.phases(max(images, self.recipe.batch_size))

    def expected_timeline(self, evaluation_counts: Iterable[int]) -> Timeline:
        """For estimates only: stages whose ends only the built method knows are taken to be equally long."""
        phases, count = self.expected_phases(), METHODS.classes[self.method.name].stage_count(self.method.settings)
        total = sum(phase.steps for phase in phases)
        guessed = [total * k // count for k in range(1, count + 1)] if len(stage_ends(phases)) < count else []
        return self.timeline(phases, evaluation_counts, guessed)

    def timeline(self, phases: list[Phase], evaluation_counts: Iterable[int], ends: Iterable[int] = ()) -> Timeline:
        """`ends` are the stages' ends, where the method states them itself."""
        total, ends = sum(phase.steps for phase in phases), tuple(ends or stage_ends(phases))
        evaluated = frozenset(step for count in evaluation_counts for step in evenly(count, total))
        return Timeline(total, evaluated.union(ends if self.benchmark.scores_every_stage else ()), ends)


def training_setup(spec: RunSpec, benchmark: Benchmark) -> TrainingSetup:
    recipe, shots = Recipe(**all_settings(Recipe, spec.recipe)), 0
    if spec.fine_tuning:
        tuning = FineTuning(**all_settings(FineTuning, spec.fine_tuning))
        recipe, shots = tuning.applied_to(recipe, len(benchmark.classes)), tuning.shots
    return TrainingSetup(benchmark, recipe, trained_method(spec), trained_domains(spec)[-1], shots)


def trained_method(spec: RunSpec) -> Part:
    """The spec's own method is the parent's, in a run that fine-tunes."""
    return _FINE_TUNING_METHOD if spec.fine_tuning else spec.method


def trained_domains(spec: RunSpec) -> list[str]:
    """The source and then, in a run that fine-tunes, the domain of its few images."""
    few_shot = BENCHMARKS[spec.benchmark.name].few_shot_domain if spec.fine_tuning else None
    return [spec.source, few_shot] if few_shot else [spec.source]


def stage_count(spec: RunSpec) -> int:
    method = trained_method(spec)
    return METHODS.classes[method.name].stage_count(method.settings)
