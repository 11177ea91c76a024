"""The common corruptions of Hendrycks and Dietterich (ICLR 2019): folders of released images, or computed ones."""

import hashlib
import threading
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from sdgbench.orchestrator.data.folders import child, inside
from sdgbench.orchestrator.data.images import AbsentError, ImageSet, Numbers
from sdgbench.orchestrator.errors import InputError, needs_extra
from sdgbench.orchestrator.support.console import counted

GROUPS = {
    "noise": ("gaussian_noise", "shot_noise", "impulse_noise"),
    "blur": ("defocus_blur", "glass_blur", "motion_blur", "zoom_blur"),
    "weather": ("snow", "frost", "fog", "brightness"),
    "digital": ("contrast", "elastic_transform", "pixelate", "jpeg_compression"),
    "extra": ("speckle_noise", "gaussian_blur", "spatter", "saturate"),
}
ALL = tuple(name for names in GROUPS.values() for name in names)
STANDARD = ALL[:15]
SEVERITIES = range(1, 6)
SMALLEST_SIDE = 32  # of an image that the library corrupts

_LIBRARY = "imagecorruptions-imaug"
_REVISION = 2  # of `corrupt`, raised when a fix changes its images
_GLOBAL_STREAM = threading.Lock()  # the library draws from NumPy's


def read_folders(root: Path, corruptions: Sequence[str], read: Callable[[Path], ImageSet]) -> dict[str, ImageSet]:
    """Sets called `<corruption>/<severity>`, from folders so named, which may lie in a folder for their group."""
    folders: dict[str, Path | None] = {}
    for group, names in GROUPS.items():
        for name in (name for name in names if name in corruptions):
            found = child(root, name) or child(inside(root, group), name)
            folders |= {f"{name}/{level}": child(found, str(level)) if found else None for level in SEVERITIES}
    if lacking := dict.fromkeys(name.partition("/")[0] for name, folder in folders.items() if folder is None):
        raise AbsentError(f"{root} lacks all or some severities of {', '.join(lacking)}")
    return {name: read(path) for name, path in counted(folders.items(), f"Indexing {root}", len(folders)) if path}


def library_version() -> str:
    try:
        return f"{_LIBRARY} {version(_LIBRARY)}"
    except PackageNotFoundError:
        raise InputError(f"computed corruptions need {needs_extra('corruptions')}") from None


def corrupt(pixels: NDArray[np.uint8], corruption: str, severity: int, seed: int) -> NDArray[np.uint8]:
    """An H x W x 3 image, corrupted with draws that only `seed`, which is below 2^32, decides."""
    import imagecorruptions

    own_seed = {"seed": seed} if corruption in ("glass_blur", "impulse_noise") else {}
    # When no drop falls on a small image, the library's spatter divides 0 by 0 and would return a black one.
    with _GLOBAL_STREAM, np.errstate(invalid="raise" if corruption == "spatter" else None):
        state = np.random.get_state()
        np.random.seed(seed)
        try:
            corrupted: NDArray[np.uint8] = imagecorruptions.corrupt(pixels, severity, corruption, **own_seed)
        except FloatingPointError:
            corrupted = pixels
        finally:
            np.random.set_state(state)
    return corrupted


@dataclass(frozen=True, eq=False)
class Corrupted(ImageSet):
    """Images that are corrupted when they are opened, each with draws that its own pixels decide."""

    clean: ImageSet
    corruption: str
    severity: int

    def open(self, index: int) -> Image.Image:
        pixels = np.asarray(self.clean.open(index))
        seed = zlib.crc32(f"{self.corruption} {self.severity}".encode() + pixels.tobytes())
        return Image.fromarray(self._corrupt(pixels, seed))

    def _corrupt(self, pixels: NDArray[np.uint8], seed: int) -> NDArray[np.uint8]:
        return corrupt(pixels, self.corruption, self.severity, seed)

    def _maker(self) -> str:
        """What computes the images, for their fingerprint."""
        return f"{library_version()} {_REVISION}"

    def _content(self) -> str:
        recipe = f"{self.clean.fingerprint.content} {self.corruption} {self.severity} {self._maker()}"
        return hashlib.sha256(recipe.encode()).hexdigest()

    def subset(self, chosen: Numbers) -> Self:
        return replace(super().subset(chosen), clean=self.clean.subset(chosen))
