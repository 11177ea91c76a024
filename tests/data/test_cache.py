import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from orchestrator.data.cache import decoded
from orchestrator.data.images import ImageSet
from orchestrator.errors import InputError

# Decodes slowly, and leaves a mark for each image that it decodes.
BUILDER = """
import sys, time, numpy
from pathlib import Path
from orchestrator.data.cache import decoded
from orchestrator.data.images import ImageSet

class Slow(ImageSet):
    def decode(self, index, size):
        print("decoding", flush=True)
        time.sleep(float(sys.argv[2]))
        return super().decode(index, size)

images = Slow([numpy.full((4, 4, 3), 7, numpy.uint8)], [0])
print("sum", decoded(images, 2, Path(sys.argv[1])).sum())
"""


def builder(folder, seconds):
    return subprocess.Popen([sys.executable, "-c", BUILDER, folder, str(seconds)], stdout=subprocess.PIPE, text=True)


def test_one_process_builds_while_the_others_wait(tmp_path):
    outputs = [process.communicate()[0] for process in [builder(tmp_path, 2) for _ in range(3)]]
    assert sorted(outputs) == ["decoding\nsum 84\n", "sum 84\n", "sum 84\n"]


def test_a_build_that_was_killed_is_never_read(tmp_path):
    with builder(tmp_path, 600) as killed:
        assert killed.stdout.readline() == "decoding\n"
        killed.kill()
    assert builder(tmp_path, 0).communicate()[0] == "decoding\nsum 84\n"


@pytest.mark.parametrize(("mode", "colour"), [("RGB", (9, 9, 9)), ("L", 9), ("RGBA", (9, 9, 9, 255))])
def test_images_become_rgb_whatever_their_mode_and_extension(tmp_path, mode, colour):
    Image.new(mode, (5, 3), colour).save(tmp_path / "a.jpg", format="PNG")
    assert np.array_equal(decoded(ImageSet([tmp_path / "a.jpg"], [0]), 4, tmp_path), np.full((1, 3, 4, 4), 9))


def test_a_changed_image_is_decoded_again(tmp_path):
    for colour in [(1, 2, 3), (4, 5, 6)]:
        Image.new("RGB", (4, 4), colour).save(tmp_path / "a.png")
        assert tuple(decoded(ImageSet([tmp_path / "a.png"], [0]), 2, tmp_path)[0, :, 0, 0]) == colour


def test_a_damaged_image_is_named_and_nothing_is_kept(tmp_path):
    (tmp_path / "broken.png").write_bytes(b"no image")
    with pytest.raises(InputError, match=r"broken\.png"):
        decoded(ImageSet([tmp_path / "broken.png"], [0]), 4, tmp_path / "cache")
    assert not list(tmp_path.glob("cache/*.npy*"))
