import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from sdgbench.orchestrator.data import images as images_module
from sdgbench.orchestrator.data.cache import Cache
from sdgbench.orchestrator.data.framing import Framing
from sdgbench.orchestrator.data.images import ImageArray, ImageFiles
from sdgbench.orchestrator.data.stream import in_order, streamed
from sdgbench.orchestrator.errors import InputError

# Decodes slowly, and leaves a mark for each image that it decodes.
BUILDER = """
import sys, time, numpy
from pathlib import Path
from sdgbench.orchestrator.data.cache import Cache
from sdgbench.orchestrator.data.framing import Framing
from sdgbench.orchestrator.data.images import ImageArray

class Slow(ImageArray):
    def open(self, index):
        print("decoding", flush=True)
        time.sleep(float(sys.argv[2]))
        return super().open(index)

images = Slow(numpy.array([0]), numpy.full((1, 4, 4, 3), 7, numpy.uint8))
print("sum", Cache(Path(sys.argv[1])).decoded(images, Framing(2, 2)).sum())
"""


def builder(folder, seconds):
    return subprocess.Popen([sys.executable, "-c", BUILDER, folder, str(seconds)], stdout=subprocess.PIPE, text=True)


def files(folder, *names):
    return ImageFiles(np.zeros(len(names), int), folder, np.array(names, np.bytes_))


@pytest.mark.slow
def test_one_process_builds_while_the_others_wait(tmp_path):
    outputs = [process.communicate()[0] for process in [builder(tmp_path, 2) for _ in range(3)]]
    assert sorted(outputs) == ["decoding\nsum 84\n", "sum 84\n", "sum 84\n"]


def test_a_build_that_was_killed_is_never_read(tmp_path):
    with builder(tmp_path, 600) as killed:
        assert killed.stdout.readline() == "decoding\n"
        killed.kill()
    assert builder(tmp_path, 0).communicate()[0] == "decoding\nsum 84\n"


@pytest.mark.parametrize(
    ("mode", "colour", "kind"),
    [
        ("RGB", (9, 9, 9), "PNG"),
        ("L", 9, "PNG"),
        ("I;16", 9 * 257, "PNG"),
        ("I;16", 9 * 257, "PPM"),
        ("I;16B", 9 * 257, "TIFF"),
        ("RGBA", (9, 9, 9, 255), "PNG"),
        ("CMYK", (246, 246, 246, 0), "JPEG"),
    ],
)
def test_images_become_rgb_whatever_their_mode_and_extension(tmp_path, mode, colour, kind):
    Image.new(mode, (5, 3), colour).save(tmp_path / "a.jpg", format=kind, quality=100)
    assert np.array_equal(Cache(tmp_path).decoded(files(tmp_path, "a.jpg"), Framing(4, 2)), np.full((1, 3, 4, 2), 9))


@pytest.mark.parametrize("large_set", [0, 10])
def test_a_changed_image_is_decoded_again(tmp_path, monkeypatch, large_set):
    monkeypatch.setattr(images_module, "_LARGE_SET", large_set)
    monkeypatch.setattr(images_module, "_SAMPLE", 0)
    for colour in [(1, 2, 3), (4, 5, 6)]:
        Image.new("RGB", (4, 4), colour).save(tmp_path / "a.bmp")
        assert tuple(Cache(tmp_path).decoded(files(tmp_path, "a.bmp"), Framing(2, 2))[0, :, 0, 0]) == colour


@pytest.mark.parametrize("limit", [0, 1000])
def test_a_damaged_image_is_named_whether_cached_or_streamed(tmp_path, limit):
    Image.effect_noise((64, 64), 50).save(tmp_path / "cut.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "cut.jpg").read_bytes()[:1000])
    for _ in range(2):
        with pytest.raises(InputError, match=r"cut\.jpg"):
            Cache(tmp_path / "cache", limit).prepare(files(tmp_path, "cut.jpg"), Framing(4, 4))
    assert not list(tmp_path.glob("cache/*.npy*"))


def test_the_size_decides_between_cache_and_stream(tmp_path):
    images = ImageArray(np.zeros(2, int), np.zeros((2, 8, 8, 3), np.uint8))
    assert Cache(tmp_path, limit=95).decoded(images, Framing(4, 4)) is None
    assert Cache(tmp_path, limit=96).decoded(images, Framing(4, 4)).shape == (2, 3, 4, 4)
    assert Cache(tmp_path, limit=96).shared_by(75).decoded(images, Framing(4, 4)) is None


def test_a_stream_keeps_its_order_and_reads_only_a_little_ahead():
    opened = []

    class Watched(ImageArray):
        def open(self, index):
            opened.append(index)
            return super().open(index)

    pixels = np.arange(200, dtype=np.uint8).repeat(3).reshape(200, 1, 1, 3)
    for number, (chosen, batch) in enumerate(
        streamed(Watched(np.zeros(200), pixels), Framing(1, 1), in_order(200, 7), 4)
    ):
        assert batch[:, 0, 0, 0].tolist() == chosen.tolist() == list(range(7 * number, min(7 * number + 7, 200)))
        assert len(opened) <= 7 * (number + 3)
    assert sorted(opened) == list(range(200))
