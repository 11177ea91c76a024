"""What the benchmarks of a user's own images share."""

import re
from collections.abc import Collection, Mapping
from typing import Annotated

import numpy as np
from pydantic import Field

from sdgbench.orchestrator.benchmarks.base import AVERAGE, NO_LISTS
from sdgbench.orchestrator.benchmarks.class_folders import Transfer, split_sets
from sdgbench.orchestrator.data.class_names import folded
from sdgbench.orchestrator.data.folders import split_90_10
from sdgbench.orchestrator.data.images import Domain, ImageSet
from sdgbench.orchestrator.data.own_images import OwnImages
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.evaluation.scores import SOURCE_VAL, TARGET_MEAN

Label = Annotated[str, Field(min_length=1, max_length=200)] | None

TAKEN_NAMES = {SOURCE_VAL, TARGET_MEAN, AVERAGE.lower()}
_MOST_NAMED = 10


class OwnData(Transfer):
    needs_data = False
    finds_classes = True

    def further_sources(self) -> dict[str, int]:
        """A domain whose rows are all for testing is never trained on."""
        return {}

    def describe_columns(self) -> str:
        domains = ", ".join(self.domains.values())
        return f"{len(self.classes)} classes in the domains {domains}. {super().describe_columns()}"

    def shortfalls(self, name: str, domain: Domain) -> list[str]:
        """The classes that it lacks: altogether, or else in the part that is trained or tested on."""
        lacking = {part: set(range(len(self.classes))) - set(s.labels.tolist()) for part, s in domain.sets.items()}
        wholly = set.intersection(*lacking.values())
        kinds = {"": wholly} | {f"{part} ": lacking.get(part, set()) - wholly for part in ("train", "test")}
        return [
            f"{self.domains[name]} has no {kind}images of {_the_classes([self.classes[k] for k in sorted(labels)])}."
            for kind, labels in kinds.items()
            if labels
        ]

    def training_set(self, source: Domain, seed: int) -> ImageSet:
        advice = "Such a domain can only be a target: name the others as `source`."
        if "val" not in source.sets:
            raise InputError(f"the {source.layout} have one image of each class, so none can validate. {advice}")
        images = super().training_set(source, seed)
        if len(present := np.unique(images.labels)) < 2:
            raise InputError(
                f"the {source.layout} have only the class {self.classes[present[0]]!r} to train on. {advice}"
            )
        return images

    def depth_notes(self, domain: str, images: OwnImages) -> list[str]:
        note = f"The 16-bit images of {self.domains[domain]} were read as holding {images.bits} bits."
        return [note] if images.bits < 16 else []


def can_split(images: ImageSet) -> bool:
    return len(np.unique(images.labels)) < len(images)


def unsplit_domain(images: OwnImages, layout: str, notes: list[str]) -> Domain:
    """One for which the user gives no splits."""
    if not can_split(images):
        return Domain({"test": images}, layout, notes)
    return Domain(split_sets(images, *split_90_10(images)), layout, [NO_LISTS, *notes])


def domain_name(name: str) -> str:
    """A name that is safe in MLflow's metric keys and in `--only`."""
    return re.sub(r"[^\w-]+", "_", folded(name))


def refuse_other_spellings(classes: Mapping[str, Collection[str]]) -> None:
    """`classes` are those of each domain. One may lack some, but not while it has one that no other has."""
    every = {name for own in classes.values() for name in own}
    for domain, own in classes.items():
        alone = set(own).difference(*(others for name, others in classes.items() if name != domain))
        if alone and (lacking := every.difference(own)):
            raise InputError(
                f"{domain} has no images of {_the_classes(sorted(lacking))}, and no other domain has its "
                f"{', '.join(map(repr, sorted(alone)[:_MOST_NAMED]))}. Give a class the same name in every domain."
            )


def _the_classes(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return f"the {'classes' if len(names) > 1 else 'class'} {', '.join(map(repr, names[:_MOST_NAMED]))}{more}"
