"""What a benchmark declares. The defaults suit classification."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from sdgbench.models.backbone import IMAGENET, Normalisation
from sdgbench.orchestrator.data.framing import Framing
from sdgbench.orchestrator.data.images import Domain, ImageSet, fixed_sample
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.evaluation.scores import (
    SOURCE_VAL,
    Evaluation,
    Metric,
    ScoreKey,
    Task,
    Tested,
    capitalised,
    common_name,
)
from sdgbench.orchestrator.recipe import Recipe
from sdgbench.orchestrator.support.wording import plural

AVERAGE = "Avg"
NO_LISTS = "No official lists: a fixed 90/10 split by class and sorted name."

Settings = dict[str, object]


class Column(NamedTuple):
    """A table's column: the mean over sources of the mean of each source's listed scores."""

    name: str
    scores: dict[str, list[str]]
    panel: str = ""  # the part of a wide table that it stands in; its name then starts with `<panel>: `
    group: str = ""  # the heading that it shares with its neighbours; its name then starts with `<group> `
    is_average: bool | None = None  # of other columns; None for one that is if its name ends with `Avg`


class Benchmark:
    """Domains, data, recipes and scores. A subclass's keyword-only arguments are its settings in sweep files."""

    name: ClassVar[str]
    revision: ClassVar[int] = 1
    outside_id: ClassVar[tuple[str, ...]] = ()  # settings that cannot change training
    finds_classes: ClassVar[bool] = False  # in its data, so that they are part of its runs' ids
    needs_data: ClassVar[bool] = True  # whether it reads from `--data`

    title: str
    domains: Mapping[str, str]  # each domain's name, and its heading in tables
    sources: Mapping[str, int]  # the domains that can be trained on, and about how many training images they have
    classes: Sequence[str]  # in label order
    official: ClassVar[Mapping[str, Mapping[str, int]]] = {}  # the images of each domain's sets
    task: ClassVar[Task] = "classification"
    # The kinds of score that `score` gives. Unless `columns` says otherwise, tables show the first.
    metrics: ClassVar[Sequence[Metric]] = (Metric("accuracy"), Metric("mCE", higher_is_better=False))
    few_shot_domain: ClassVar[str | None] = None  # whose `train` set runs are fine-tuned on; it is no target
    scores_every_stage: ClassVar[bool] = False  # whether that is cheap enough to do unasked
    has_source_val: ClassVar[bool] = True
    has_search_set: ClassVar[bool] = False  # whether searches validate on the source's set `search`, and not on `val`
    splits_by_seed: ClassVar[bool] = False
    averages_targets: ClassVar[bool] = True  # whether a mean accuracy over targets means anything
    cited_table: ClassVar[str | None] = None  # where cited rows are looked up when a sweep names no table

    normalisation: ClassVar[Normalisation] = IMAGENET
    recipe: ClassVar[Settings]  # at every scale
    scales: ClassVar[dict[str, Settings]]  # how each scale differs; the first is the default
    backbone_scales: ClassVar[dict[str, dict[str, Settings]]] = {}  # how they differ again for some backbones

    @classmethod
    def simplify(cls, settings: dict[str, Any]) -> dict[str, Any]:
        """The settings, with those that follow from others filled in."""
        return settings

    @classmethod
    def can_validate(cls, settings: Mapping[str, Any]) -> bool:
        """Whether there is a source validation set under these settings."""
        return cls.has_source_val

    @classmethod
    def image_shape(cls, image_size: int) -> tuple[int, int]:
        return image_size, image_size

    def read(self, data: Path, domain: str) -> Domain:
        """Find a domain in `--data`. Raises AbsentError if it is not there, and InputError if it is damaged."""
        raise NotImplementedError

    def further_sources(self) -> Mapping[str, int]:
        """The targets that can be one of several sources, and about how many training images they then have."""
        if self.task != "classification" or not self.averages_targets:
            return {}
        others = [name for name in self.domains if name not in self.sources and name != self.few_shot_domain]
        usual = next(iter(self.sources.values()))
        return {name: self.official.get(name, {}).get("test", usual) * 9 // 10 for name in others}

    def check_sources(self, sources: Sequence[str]) -> None:
        """Raises InputError if a run on these would see the images of one of its targets."""

    def read_as_source(self, data: Path, domain: str) -> Domain:
        """The sets `train` and `val` of one of `further_sources`."""
        found = self.read(data, domain)
        if {"train", "val"} <= found.sets.keys():
            return found
        if len(images := found.sets.get("test", ())) < 10:
            raise InputError(f"{domain} has no set `test` of ten or more images, so it cannot be trained on")
        assert isinstance(images, ImageSet)
        validates = np.isin(np.arange(len(images)), fixed_sample(len(images), len(images) // 10))
        sets = {"train": images.subset(np.flatnonzero(~validates)), "val": images.subset(np.flatnonzero(validates))}
        note = f"As a source, {self.domains[domain]} trains on nine tenths of its test set, and validates on the rest."
        return Domain(sets, found.layout, [*found.notes, note])

    def shortfalls(self, name: str, domain: Domain) -> list[str]:
        """How a domain differs from the official one, for captions."""
        heading = self.domains[name]
        sizes = [(part, len(domain.sets[part]), count) for part, count in self.official.get(name, {}).items()]
        if NO_LISTS in domain.notes:
            # The split is then ours, and only the whole can be compared.
            split = [size for size in sizes if size[0] != "test"]
            whole = "train with val", sum(size[1] for size in split), sum(size[2] for size in split)
            sizes = [size for size in sizes if size[0] == "test"] or [whole]
        odd = [f"{part} has {plural(found, 'image')}, not {count:,}" for part, found, count in sizes if found != count]
        more = f"; {len(odd)} sets differ in all" if len(odd) > 2 else ""
        notes = [f"{heading} is not the official data: {'; '.join(odd[:2])}{more}."] if odd else []
        for part, images in domain.sets.items():
            lacking = np.setdiff1d(self.expected_labels(name), images.labels)
            if len(lacking) and part not in ("val", "search"):
                named = ", ".join(self.classes[label] for label in lacking[:5]) + (", ..." if len(lacking) > 5 else "")
                return [*notes, f"{heading} lacks {len(lacking)} of its classes in {part} ({named})."]
        return notes

    def expected_labels(self, domain: str) -> Sequence[int]:
        return range(len(self.classes))

    def training_set(self, source: Domain, seed: int) -> ImageSet:
        return source.sets["train"]

    def class_count(self, training_set: ImageSet) -> int:
        return len(self.classes)

    def training_framing(self, recipe: Recipe) -> Framing:
        """An eighth to spare keeps the weak view's crops from being enlarged much."""
        height, width = self.image_shape(recipe.image_size)
        crops = recipe.crop_area < 1 or recipe.translation
        return Framing(height + height // 8, width + width // 8) if crops else Framing(height, width)

    def test_framing(self, target: str, image_size: int) -> Framing:
        return Framing(*self.image_shape(image_size))

    def targets(self, source: str) -> list[str]:
        return [domain for domain in self.domains if domain not in (source, self.few_shot_domain)]

    def evaluations(self, source: str, images: int | None) -> list[Evaluation]:
        domains = [SOURCE_VAL, *self.targets(source)] if self.has_source_val else self.targets(source)
        return [Evaluation(domain, images, _first_metric(self)) for domain in domains]

    def test_sets(self, evaluation: Evaluation, domain: Domain, seed: int) -> dict[str, ImageSet]:
        """The images that `score` is given."""
        if evaluation.domain == SOURCE_VAL:
            return {"test": domain.sets["val"].sample(evaluation.images)}
        unscored = ("train", "val", "search") if self.has_search_set else ("train", "val")
        tested = {name: part for name, part in domain.sets.items() if name not in unscored}
        return {name: part.sample(evaluation.images) for name, part in tested.items()}

    def expected_test_images(self, source: str, evaluation: Evaluation) -> int:
        """About how many `test_sets` gives, for estimates. It reads no data."""
        if evaluation.domain == SOURCE_VAL:
            sizes = [self.official.get(source, {}).get("val", self.sources[source] // 9)]
        else:
            sets = self.official.get(
                evaluation.domain, {"test": self.sources.get(evaluation.domain, self.sources[source])}
            )
            sizes = [size for name, size in sets.items() if not name.startswith(("train", "val"))]
        return sum(min(size, evaluation.images or size) for size in sizes)

    def score(self, target: str, sets: dict[str, ImageSet], model: Tested) -> dict[str, float]:
        """Percentages, under names that start with `<metric>/<target>`."""
        return {f"accuracy/{target}": model.accuracy(sets["test"])}

    def columns(self, sources: list[str]) -> list[Column]:
        """A column for each source or, where the benchmark has only one, for each target; then their mean."""
        metric = _first_metric(self)
        scores = {source: [f"{metric}/{target}" for target in self.targets(source)] for source in sources}
        if len(self.sources) == 1:
            (source,) = sources
            parts = {target: {source: [f"{metric}/{target}"]} for target in self.targets(source)}
        else:
            parts = {source: {source: scores[source]} for source in sources}
        columns = [Column(self.domains[domain], own, is_average=False) for domain, own in parts.items()]
        return [*columns, Column(AVERAGE, scores, is_average=True)] if len(columns) > 1 else columns

    def further_columns(self, sources: list[str]) -> list[Column]:
        """Those that a sweep shows only if it names them, or their panel."""
        return []

    def describe_sample(self, images: int) -> str:
        return f"Scored on a fixed sample of at most {images} images of each test set"

    def describe_columns(self) -> str:
        lists = [scores for column in self.columns(list(self.sources)) for scores in column.scores.values()]
        metric = common_name(ScoreKey.named(score).metric for scores in lists for score in scores)
        if len(self.sources) == 1:
            source = self.domains[next(iter(self.sources))]
            return f"{capitalised(metric)} (%) on each target domain, trained on {source}."
        return f"Columns are source domains; a cell is the mean {metric} (%) over the other domains."


def declared_metrics(benchmark: Benchmark) -> dict[str, Metric]:
    """Its own by name, and then the usual ones."""
    stated = benchmark.metrics
    if not isinstance(stated, Sequence) or not all(isinstance(metric, Metric) for metric in stated):
        raise InputError(f'the metrics of {benchmark.name} must be Metrics, as in `metrics = (Metric("top_5"),)`')
    own = {metric.name: metric for metric in stated}
    return own | {metric.name: metric for metric in Benchmark.metrics if metric.name not in own}


def _first_metric(benchmark: Benchmark) -> str:
    return next(iter(declared_metrics(benchmark)))


def class_names(dataset: str) -> tuple[str, ...]:
    return tuple(Path(__file__).with_name("classes").joinpath(f"{dataset}.txt").read_text().split())
