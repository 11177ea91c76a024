"""Images as cameras, scanners and drawing programs write them."""

import struct
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image

from sdgbench.orchestrator.benchmarks.folder import Folder
from sdgbench.orchestrator.benchmarks.pacs import PACS
from sdgbench.orchestrator.data.cache import Cache
from sdgbench.orchestrator.data.framing import Framing
from sdgbench.orchestrator.data.images import ImageFiles
from sdgbench.orchestrator.errors import InputError
from tests import miniature

RAMP = np.arange(256).reshape(16, 16)
STROKE = np.eye(16, dtype=np.uint8)


@pytest.fixture
def birds(tmp_path):
    return miniature.birds(tmp_path / "birds", 2)


@pytest.fixture
def first(birds):
    return birds / "day/owl/00.png"


def day(birds):
    return Folder(path=birds).read(None, "day").sets["test"]


def grey(images, index=0):
    return np.asarray(images.open(index))[..., 1]


def strokes(mode):
    if mode == "P":
        image = Image.fromarray(STROKE).convert("P")
        image.putpalette([0] * 6)
        image.info["transparency"] = 0
        return image
    return Image.fromarray(np.dstack([0 * STROKE] * (len(mode) - 1) + [255 * STROKE]))


def oriented(orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return exif


def chunk(kind, content):
    return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_black_strokes_on_nothing_are_laid_over_white(birds, first, mode):
    strokes(mode).save(first)
    assert np.array_equal(grey(day(birds)), 255 - 255 * STROKE)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "PNG with EXIF last"])
def test_photos_are_upright(birds, first, kind):
    left_lit = Image.fromarray(np.repeat([[255] * 8 + [0] * 24], 16, axis=0).astype(np.uint8)).convert("RGB")
    if kind == "PNG with EXIF last":
        left_lit.save(first)
        content = first.read_bytes()
        first.write_bytes(content[:-12] + chunk(b"eXIf", oriented(6).tobytes()[6:]) + content[-12:])
    else:
        left_lit.save(first, kind, exif=oriented(6))
    # Orientation 6 is shown turned clockwise, which takes the left side to the top.
    assert (grey(day(birds)) > 127).tolist() == [[True] * 16] * 8 + [[False] * 16] * 24


@pytest.mark.parametrize(
    "save",
    [
        lambda image, path: image.convert("RGBA").save(path),
        lambda image, path: image.save(path, exif=oriented(1)),
        lambda image, path: image.save(path, exif=b"Exif\0\0damaged"),
        lambda image, path: image.save(path, icc_profile=bytes(2_000_000)),
        lambda image, path: Image.fromarray((RAMP * 257).astype(np.uint16)).save(path),
    ],
    ids=["opaque", "upright", "damaged EXIF", "large profile", "16 bits"],
)
def test_other_metadata_and_full_depth_change_no_pixel(birds, first, save):
    save(Image.fromarray(RAMP.astype(np.uint8)), first)
    assert np.array_equal(grey(day(birds)), RAMP)


@pytest.mark.parametrize(("bits", "factor"), [(8, 1), (12, 16), (16, 256)])
def test_16_bit_grey_keeps_its_levels_and_dark_images_stay_dark(birds, first, bits, factor):
    Image.fromarray((RAMP // 32 * factor).astype(np.uint16)).save(first)
    Image.fromarray((RAMP * factor).astype(np.uint16)).save(birds / "day/tit/01.png")
    assert np.array_equal(grey(day(birds), 3), RAMP)
    assert np.array_equal(grey(day(birds), 0), RAMP // 32)
    assert any(f"holding {bits} bits" in note for note in Folder(path=birds).read(None, "day").notes) == (bits < 16)


@pytest.mark.parametrize("levels", [RAMP, RAMP * 100 - 1000, RAMP * 1000], ids=["black", "negative", "too high"])
def test_levels_that_would_be_lost_are_refused_by_name(birds, first, levels):
    Image.fromarray(levels.astype(np.int32)).save(first, "TIFF")
    Image.fromarray((RAMP * 257).astype(np.uint16)).save(birds / "day/tit/01.png")
    with pytest.raises(InputError, match=rf"owl/00\.png: its levels run from {levels.min()} to {levels.max()}"):
        day(birds).open(0)


@pytest.mark.parametrize("level", [200, 4000, 200 * 257])
def test_16_bit_colour_is_read_or_refused_by_name(birds, first, level):
    header, row = struct.pack(">IIBBBBB", 1, 1, 16, 2, 0, 0, 0), struct.pack(">B3H", 0, level, level, level)
    chunks = chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(row)) + chunk(b"IEND", b"")
    first.write_bytes(b"\x89PNG\r\n\x1a\n" + chunks)
    if level > 4095:
        assert grey(day(birds)).tolist() == [[200]]
    else:
        with pytest.raises(InputError, match=r"owl/00\.png has 16 bits a colour"):
            day(birds)


def test_pixels_that_were_cached_in_the_plain_reading_are_not_reused(birds, first, tmp_path):
    strokes("RGBA").save(first)
    own, cache = day(birds), Cache(tmp_path / "cache")
    assert not cache.decoded(ImageFiles(own.labels, own.root, own.names), Framing(16, 16))[0].any()
    assert np.array_equal(cache.decoded(own, Framing(16, 16))[0, 0], 255 - 255 * STROKE)


def test_shipped_benchmarks_keep_their_pixels(tiny_pacs):
    strokes("RGBA").save(tiny_pacs / "pacs/images/sketch/dog/0.png")
    Image.fromarray(RAMP.astype(np.uint8)).save(tiny_pacs / "pacs/images/sketch/dog/1.png", exif=oriented(6))
    images = PACS().read(tiny_pacs, "sketch").sets["test"]
    assert not grey(images, 0).any()
    assert np.array_equal(grey(images, 1), RAMP)
