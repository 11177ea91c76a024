"""Finding the images that two of a user's domains share, however their files are called and saved."""

import hashlib
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import permutations

import numpy as np
from numpy.typing import NDArray

from sdgbench.orchestrator.data.digests import Memo
from sdgbench.orchestrator.data.images import ChangedError, Domain, ImageSet
from sdgbench.orchestrator.data.joined import JoinedSet
from sdgbench.orchestrator.data.own_images import OwnImages
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.support.console import counted

_THREADS = 4


def pixel_digests(images: ImageSet) -> NDArray[np.bytes_]:
    """One for each image. Two are equal if the images have the same pixels."""
    if isinstance(images, JoinedSet):
        return np.concatenate([pixel_digests(part) for part in images.parts])[images.chosen]
    assert isinstance(images, OwnImages)
    files = images.file_digests()

    def digest(index: int) -> bytes:
        try:
            image = images.open(index)
        except ChangedError:
            raise
        except InputError:  # a damaged file is named when it is decoded for use
            return bytes(files[index])
        return hashlib.sha256(repr(image.size).encode() + image.tobytes()).digest()

    def computed(indices: list[int]) -> Iterator[bytes]:
        with ThreadPoolExecutor(_THREADS) as threads:
            yield from counted(threads.map(digest, indices), f"Looking for copies in {images.root}", len(indices))

    keys = files[:, :8].copy().view(np.uint64).ravel()
    return Memo.of(images.root, f"pixels{images.bits}").digests(keys, computed).view("S32").ravel()


def seen_sets(source: Domain) -> list[ImageSet]:
    """Those that a run trains or validates on. DomainBed's protocol draws both from `all`."""
    return [images for name, images in source.sets.items() if name != "test"]


def tested_set(target: Domain) -> ImageSet:
    return target.sets["test" if "test" in target.sets else "all"]


def pairs(domains: Mapping[str, Domain]) -> Iterator[tuple[str, str]]:
    """Each image that is tested on, with an equal one that another domain trains or validates on."""
    seen = {name: dict(pair for part in seen_sets(own) for pair in _files(part)) for name, own in domains.items()}
    tested = {name: _files(tested_set(domain)) for name, domain in domains.items()}
    told = set()
    for source, target in permutations(domains, 2):
        for digest, path in tested[target]:
            if (original := seen[source].get(digest)) and (original, path) not in told:
                told.add((path, original))
                yield path, original


def _files(images: ImageSet) -> list[tuple[bytes, str]]:
    assert isinstance(images, OwnImages)
    return list(zip(pixel_digests(images).tolist(), map(images.where, range(len(images))), strict=True))
