"""Which level of a user's folders holds the classes. A tree that could be read in two ways is refused."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from sdgbench.orchestrator.data import folders
from sdgbench.orchestrator.data.class_names import class_key
from sdgbench.orchestrator.errors import InputError

LEVEL_ADVICE = (
    "Arrange the images as <domain>/<class>/<image>, or give the benchmark a `class_level`: "
    "1 if the classes lie directly in each domain's folder, 2 if they lie one folder deeper, and so on."
)

_IMAGES = {"images", "imgs", "jpegimages"}
_WRAPPERS = {*_IMAGES, "image", "img", "data", "dataset", "photos", "pictures", "raw", "rgb", "all", "full"}
_SPLIT = re.compile(r"(train(ing|val)?|val(id|idation)?|crossval|test(ing)?|eval|dev)(set|data|images|split)?\d*")


def with_images(folder: Path) -> dict[str, Path]:
    """The subfolders that have images in or below them, by their names as classes."""
    found = folders.class_folders(folder, class_key)
    return {name: inner for name, inner in found.items() if any(folders.image_names(inner))}


def class_parents(domain: Path, level: int | None) -> list[Path]:
    """The folders whose subfolders are a domain's classes, which lie `level` folders below it.

    Without a level, only a folder that merely wraps the rest is stepped into, as Office-31's `images`.
    """
    if level is not None:
        parents = [domain]
        for _ in range(level - 1):
            parents = [inner for parent in parents for inner in with_images(parent).values()]
        if flat := [parent for parent in parents if not with_images(parent)] or ([] if parents else [domain]):
            raise InputError(f"{flat[0]} has no class folders at `class_level: {level}`")
        return parents
    parent = domain
    while len(inner := list(with_images(parent).values())) == 1 and with_images(inner[0]):
        if folders.bare(inner[0].name) not in {*_WRAPPERS, folders.bare(domain.name)}:
            break
        parent = inner[0]
    return [parent]


def refuse_other_levels(parents: Sequence[Path]) -> None:
    """`parents` has a folder for each domain. Refuse if their subfolders may be something other than classes."""
    for parent in parents:
        names = [folders.bare(name) for name in with_images(parent)]
        if sum(bool(_SPLIT.fullmatch(name)) for name in names) >= min(2, len(names)):
            raise InputError(f"{parent} holds splits where classes belong. {LEVEL_ADVICE}")
        if _IMAGES.intersection(names) and len(names) > 1:
            raise InputError(f"{parent} has a folder of images where classes belong. {LEVEL_ADVICE}")
    # Classes are in every domain, so deeper folders that are in every domain could be the classes too.
    deeper = [_deeper_folders(parent) for parent in parents]
    shared = sorted(set.intersection(*(set(counts) for counts in deeper)) - {""})
    if len(shared) > 1 or (shared and any(counts[shared[0]] >= counts[""] for counts in deeper)):
        raise InputError(
            f"the classes of {parents[0]} could be its folders ({', '.join(list(with_images(parents[0]))[:3])}) "
            f"or those inside them ({', '.join(shared[:3])}). {LEVEL_ADVICE}"
        )


def _deeper_folders(parent: Path) -> Counter[str]:
    """The number of images below each name inside the supposed classes, and under "" those below none."""
    counts: Counter[str] = Counter()
    for folder in with_images(parent).values():
        for inner, images in Counter(name.rpartition("/")[0] for name in folders.image_names(folder)).items():
            names = {class_key(name) for name in inner.split("/") if name and not _names_no_class(name)}
            counts.update(dict.fromkeys(names - {class_key(folder.name)} or [""], images))
    return counts


def _names_no_class(name: str) -> bool:
    return folders.bare(name) in _IMAGES or bool(_SPLIT.fullmatch(folders.bare(name)))
