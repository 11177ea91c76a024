"""Which images a run trains on, validates on and is tested on, given its sources."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from sdgbench.orchestrator.benchmarks.base import Benchmark
from sdgbench.orchestrator.data.augmented import GROUPS
from sdgbench.orchestrator.data.framing import Framing
from sdgbench.orchestrator.data.images import Domain, ImageSet
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.evaluation.scores import SEARCH_VAL, SOURCE_VAL, Evaluation
from sdgbench.orchestrator.recipe import Recipe

_AS_SOURCE = ".source"  # ends the name under which a store knows a further source's images


class Splits:
    """The benchmark's own. Its hooks speak of one source, and this applies them to several."""

    augments_validation = False  # with the recipe's weak view

    def __init__(self, benchmark: Benchmark) -> None:
        self.benchmark = benchmark

    @cached_property
    def sizes(self) -> Mapping[str, int]:
        """About how many training images each domain has that can be one of several sources."""
        sizes = {**self.benchmark.further_sources(), **self.benchmark.sources}
        return {name: sizes[name] for name in self.domains if name in sizes}

    @property
    def domains(self) -> list[str]:
        """In the order of a table's columns."""
        return list(dict.fromkeys([*self.benchmark.domains, *self.benchmark.sources]))

    @property
    def data_id(self) -> str:
        """What the data decides about training, besides the images. Empty where the code states it."""
        if not self.benchmark.finds_classes:
            return ""
        return hashlib.sha256(json.dumps(self._decisive_names()).encode()).hexdigest()[:16]

    def _decisive_names(self) -> list[list[str]]:
        return [list(self.benchmark.classes)]

    @property
    def are_by_seed(self) -> bool:
        return self.benchmark.splits_by_seed

    def training_images(self, source: str) -> int:
        """For estimates."""
        return self.benchmark.sources.get(source) or self.sizes.get(source, 0)

    def targets(self, sources: Sequence[str]) -> list[str]:
        first, *others = map(self.benchmark.targets, sources)
        return [name for name in first if all(name in targets for targets in others)]

    def evaluations(self, sources: Sequence[str], images: int | None) -> list[Evaluation]:
        own = self.benchmark.evaluations(sources[0], images)
        return [each for each in own if each.domain not in sources[1:]]

    def as_source(self, name: str) -> str:
        """The name to `read` for it."""
        return name if name in self.benchmark.sources else name + _AS_SOURCE

    def tested(self, evaluation: Evaluation, sources: Sequence[str]) -> list[str]:
        """The names to `read` for it."""
        return list(map(self.as_source, sources)) if evaluation.is_of_sources else [evaluation.domain]

    def read(self, data: Path, name: str) -> Domain:
        if further := self._further_source(name):
            return self.benchmark.read_as_source(data, further)
        return self.benchmark.read(data, name)

    def shortfalls(self, name: str, domain: Domain) -> list[str]:
        return [] if self._further_source(name) else self.benchmark.shortfalls(name, domain)

    def training_set(self, name: str, domain: Domain, seed: int) -> ImageSet:
        return self.benchmark.training_set(domain, seed)

    def training_framing(self, recipe: Recipe) -> Framing:
        return self.benchmark.training_framing(recipe)

    def test_sets(self, evaluation: Evaluation, name: str, domain: Domain, seed: int) -> dict[str, ImageSet]:
        if evaluation.domain == SEARCH_VAL and "search" in domain.sets:
            return {"test": domain.sets["search"].sample(evaluation.images)}
        if evaluation.domain == SEARCH_VAL:
            evaluation = evaluation._replace(domain=SOURCE_VAL)
        sets = self.benchmark.test_sets(evaluation, domain, seed)
        if not sets and "val" in domain.sets and self.benchmark.further_sources():
            # A benchmark's only source, which is now held out.
            return {"test": domain.sets["val"].sample(evaluation.images)}
        return sets

    def expected_test_images(self, sources: Sequence[str], evaluation: Evaluation) -> int:
        if evaluation.is_augmented:
            return len(GROUPS) * self.expected_test_images(sources, evaluation._replace(domain=SOURCE_VAL))
        if evaluation.is_of_sources:
            return sum(self._expected(source, evaluation._replace(domain=SOURCE_VAL)) for source in sources)
        return self._expected(sources[0], evaluation)

    def require_several(self) -> None:
        benchmark = self.benchmark
        if benchmark.task != "classification":
            raise InputError(f"only classification is trained on several sources, and {benchmark.name} is not that")
        if not benchmark.averages_targets:
            raise InputError(f"{benchmark.name} has only one domain to train on, and tests on variants of it")

    def _expected(self, source: str, evaluation: Evaluation) -> int:
        own = self.benchmark.sources
        if source in own:
            return self.benchmark.expected_test_images(source, evaluation)
        if evaluation.domain == SOURCE_VAL:
            return min(size := self.sizes[source] // 9, evaluation.images or size)
        return self.benchmark.expected_test_images(next(iter(own)), evaluation)

    def _further_source(self, name: str) -> str | None:
        return None if name in self.benchmark.domains or not name.endswith(_AS_SOURCE) else name[: -len(_AS_SOURCE)]
