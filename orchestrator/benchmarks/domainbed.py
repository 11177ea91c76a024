"""DomainBed's protocol, from Gulrajani and Lopez-Paz, "In Search of Lost Domain Generalization" (ICLR 2021).

It is that of commit 7df6f06 of their code, which made the published table.
"""

import hashlib
import os
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import ClassVar, Literal, cast

import numpy as np

from sdgbench.orchestrator.benchmarks.base import Benchmark, Settings
from sdgbench.orchestrator.benchmarks.splits import Splits
from sdgbench.orchestrator.data.framing import Framing
from sdgbench.orchestrator.data.images import Domain, ImageFiles, ImageSet, Numbers
from sdgbench.orchestrator.data.joined import JoinedSet
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.evaluation.scores import OUT_SPLIT, Evaluation
from sdgbench.orchestrator.recipe import Recipe
from sdgbench.orchestrator.support.wording import plural

DOMAINBED = "domainbed"
Protocol = Literal["own", "domainbed"]

OPTIMISATION: Settings = {
    "optimiser": "adam",
    "weight_decay": 0,
    "schedule": "constant",
    "recipe.sampler": "with-replacement",
    "recipe.batch_per_source": True,
}
_PHOTOGRAPHS: Settings = OPTIMISATION | {
    "backbone": "resnet18",
    "lr": 5e-5,
    "recipe.freeze_batch_norm": True,
    "crop_area": 0.7,
    "flip": True,
    **dict.fromkeys(["brightness", "contrast", "recipe.saturation", "recipe.hue"], 0.3),
    "recipe.grey_chance": 0.1,
}
_SCALES: dict[str, Settings] = {
    "paper": {"backbone": "resnet50", "image_size": 224, "batch_size": 32, "steps": 5001, "scoring.every": 300},
    "medium": {"image_size": 112, "batch_size": 32, "steps": 601, "scoring.every": 200, "eval_images": 2000},
    "small": {"image_size": 64, "batch_size": 16, "steps": 101, "scoring.every": 50, "eval_images": 500},
    "smoke": {"image_size": 32, "batch_size": 4, "steps": 3, "scoring.every": 2, "eval_images": 16}
    | {"weights": None, "train_images": 32},
}


class OffersDomainBed(Benchmark):
    """A benchmark that has the setting `protocol`.

    Args:
        protocol: With `domainbed`, the splits, the recipe and the search are those of DomainBed's published table.
            Its runs have an MLflow experiment of their own, such as `pacs@domainbed`.
    """

    domainbed_scales: ClassVar[Mapping[str, Settings]] = {name: _PHOTOGRAPHS | own for name, own in _SCALES.items()}
    is_mnist: ClassVar[bool] = False  # DomainBed searches other ranges there
    has_square_images: ClassVar[bool] = False

    def __init__(self, *, protocol: Protocol = "own") -> None:
        """The protocol is applied by `splits_of`, so a subclass need not call this."""

    def read_whole(self, data: Path, domain: str) -> Domain:
        """All of a domain's images as the set `all`, whatever lists it has."""
        found = self.read(data, domain)
        return Domain({"all": found.sets["test"]}, found.layout)

    def whole_size(self, domain: str) -> int | None:
        """Of the official data."""
        return self.official.get(domain, {}).get("test")

    def numbered_domains(self) -> list[str]:
        """In the order in which DomainBed numbers them, which decides their splits."""
        return sorted(self.domains)


@lru_cache(maxsize=4096, typed=True)  # every method of a search asks for the same
def seed_hash(*arguments: object) -> int:
    return int(hashlib.md5(str(arguments).encode(), usedforsecurity=False).hexdigest(), 16) % 2**31


def in_and_out(count: int, seed: int, domain_number: int) -> tuple[Numbers, Numbers]:
    """Four fifths and one fifth of a domain."""
    shuffled = np.random.RandomState(seed_hash(seed, domain_number)).permutation(count)
    return shuffled[count // 5 :], shuffled[: count // 5]


class DomainBedSplits(Splits):
    """A source trains on its in split and validates on its out split. A target is scored on its in split."""

    benchmark: OffersDomainBed
    augments_validation = True

    @cached_property
    def sizes(self) -> Mapping[str, int]:
        trainable = {*self.benchmark.sources, *self.benchmark.further_sources()}
        return {name: self._in_size(name) for name in self.domains if name in trainable}

    @property
    def domains(self) -> list[str]:
        return self.benchmark.numbered_domains()

    def _decisive_names(self) -> list[list[str]]:
        """A domain's number among the others decides its splits."""
        return [*super()._decisive_names(), self.domains]

    @property
    def are_by_seed(self) -> bool:
        return True

    def training_images(self, source: str) -> int:
        return self._in_size(source)

    def targets(self, sources: Sequence[str]) -> list[str]:
        return [name for name in self.domains if name not in sources]

    def evaluations(self, sources: Sequence[str], images: int | None) -> list[Evaluation]:
        own = super().evaluations(sources, images)
        return own + [each._replace(domain=each.domain + OUT_SPLIT) for each in own if not each.is_of_sources]

    def as_source(self, name: str) -> str:
        return name

    def tested(self, evaluation: Evaluation, sources: Sequence[str]) -> list[str]:
        return list(sources) if evaluation.is_of_sources else [evaluation.domain.removesuffix(OUT_SPLIT)]

    def read(self, data: Path, name: str) -> Domain:
        found = self.benchmark.read_whole(data, name)
        if len(images := found.sets["all"]) < 5:
            raise InputError(f"{name} has {plural(len(images), 'image')}, too few to hold a fifth of them out")
        return Domain({"all": _as_image_folder(images)}, found.layout, found.notes)

    def shortfalls(self, name: str, domain: Domain) -> list[str]:
        found, official = len(domain.sets["all"]), self.benchmark.whole_size(name)
        if official in (None, found):
            return []
        return [f"{self.benchmark.domains[name]} has {found:,} images, where DomainBed's table had {official:,}."]

    def training_set(self, name: str, domain: Domain, seed: int) -> ImageSet:
        return self._split(name, domain, seed, is_out=False)

    def training_framing(self, recipe: Recipe) -> Framing:
        """A crop's proportions are those of the original's pixels, which a square copy would have distorted."""
        if not has_fresh_crops(type(self.benchmark), DOMAINBED, recipe.crop_area):
            return super().training_framing(recipe)
        return Framing(*self.benchmark.image_shape(recipe.image_size), "random", recipe.crop_area)

    def test_sets(self, evaluation: Evaluation, name: str, domain: Domain, seed: int) -> dict[str, ImageSet]:
        is_out = evaluation.is_of_sources or evaluation.domain.endswith(OUT_SPLIT)
        return {"test": self._split(name, domain, seed, is_out).sample(evaluation.images)}

    def _expected(self, source: str, evaluation: Evaluation) -> int:
        (name,) = self.tested(evaluation, [source])
        size = self._in_size(name) // (1 if evaluation.domain == name else 4)
        return min(size, evaluation.images or size)

    def _in_size(self, name: str) -> int:
        return (self.benchmark.whole_size(name) or self.benchmark.sources.get(name, 0) * 10 // 9) * 4 // 5

    def _split(self, name: str, domain: Domain, seed: int, is_out: bool) -> ImageSet:
        """All seeds share the whole domain's place in the cache."""
        whole = domain.sets["all"]
        return JoinedSet.of([whole]).subset(np.sort(in_and_out(len(whole), seed, self.domains.index(name))[is_out]))


def has_fresh_crops(benchmark: type[Benchmark], protocol: str, crop_area: float) -> bool:
    """Whether training images are cropped as their files are read, and not from the cache."""
    if protocol:
        return crop_area < 1 and not cast(type[OffersDomainBed], benchmark).has_square_images
    return benchmark.name == "imagenet"


def splits_of(benchmark: Benchmark, protocol: str) -> Splits:
    return DomainBedSplits(cast(OffersDomainBed, benchmark)) if protocol == DOMAINBED else Splits(benchmark)


def _as_image_folder(images: ImageSet) -> ImageSet:
    """By the class folder's name and then the file's, as torchvision's ImageFolder lists them."""
    if not isinstance(images, ImageFiles):
        return images
    paths = [os.fsdecode(name).split("/")[-2:] for name in images.names.tolist()]
    order = np.array(sorted(range(len(paths)), key=paths.__getitem__))
    return images if (np.diff(order) > 0).all() else images.subset(order)
