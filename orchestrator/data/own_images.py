"""A user's own images, read as a viewer shows them: upright, over white, and with the levels that they use.

The shipped benchmarks are read as their papers' code reads them, which does none of this.
"""

import re
import struct
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from PIL import Image, ImageFile, ImageOps

from sdgbench.orchestrator.data.images import UNREADABLE, ImageFiles, as_rgb, decoding, opened
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.support.console import counted

_DEPTHS = 8, 12, 16
_MOST_SURVEYED = 20_000
_DAMAGED_EXIF = SyntaxError, TypeError, struct.error


@dataclass(frozen=True, eq=False)
class OwnImages(ImageFiles):
    bits: int  # how many the domain's 16-bit images use

    def open(self, index: int) -> Image.Image:
        with decoding(self.where(index)), opened(self.read(index)) as image:
            if image.mode.startswith("I"):
                _refuse_lost_levels(image, self.bits)
            return as_shown(image, self.bits)

    @cached_property
    def cache_key(self) -> str:
        """Not that of the same files read in another way."""
        return f"own{self.bits}{super().cache_key}"


def own_images(files: ImageFiles) -> OwnImages:
    """A whole domain. Its images share one depth, since by itself a dark image looks like one of fewer bits."""
    peak, deep_colour = -1, None
    surveyed = files.sample(_MOST_SURVEYED)
    for index in counted(range(len(surveyed)), f"Inspecting {files.root}", len(surveyed)):
        # A damaged file is named when it is decoded for use.
        with suppress(*UNREADABLE, *_DAMAGED_EXIF), opened(surveyed.read(index)) as image:
            is_grey = image.mode.startswith("I")
            if peak < 1 << _DEPTHS[-2] and (is_grey or _has_16_bit_colour(image)):
                highest = int(np.asarray(image if is_grey else image.convert("RGB")).max())
                peak = max(peak, highest if is_grey else highest << 8)  # of colour, Pillow keeps only the high bytes
                deep_colour = deep_colour if is_grey else surveyed.where(index)
    bits = next((bits for bits in _DEPTHS if 0 <= peak < 1 << bits), 16)
    if bits < 16 and deep_colour:
        raise InputError(
            f"{deep_colour} has 16 bits a colour and uses at most 12, so it would be read as nearly black. "
            "Convert such images to 8 bits."
        )
    bits = bits if peak else 16  # black at any depth
    if isinstance(files, OwnImages):
        return replace(files, bits=bits)
    return OwnImages(files.labels, files.root, files.names, bits)


def as_shown(image: Image.Image, bits: int) -> Image.Image:
    image.load()
    with suppress(*_DAMAGED_EXIF):  # viewers show such an image too
        ImageOps.exif_transpose(image, in_place=True)
    if image.has_transparency_data and not image.mode.startswith("I"):
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return as_rgb(image, bits)


def _has_16_bit_colour(image: ImageFile.ImageFile) -> bool:
    return any(re.search(r";16[BLN]", str(tile.args)) for tile in image.tile)


def _refuse_lost_levels(image: Image.Image, bits: int) -> None:
    levels = np.asarray(image)
    low, high = int(levels.min()), int(levels.max())
    if low < 0 or high >= 1 << bits or 0 < high < 1 << (bits - 8):
        raise ValueError(
            f"its levels run from {low} to {high}, and its domain is read from 0 to {(1 << bits) - 1}. "
            "Convert it to 8 bits."
        )
