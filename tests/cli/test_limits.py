"""Input past a limit is refused under a cap on memory, and not after the work that the limit is there to prevent."""

import resource
import struct
import subprocess
import zlib

import pytest

from tests.support import SDGBENCH

pytestmark = pytest.mark.slow

HEAD = "benchmark: demo\nmethod: cperb\n"
HUNDRED = list(range(2, 102))
LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(12))


def refusal(folder, *arguments):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (3 * 2**30,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

    done = subprocess.run([SDGBENCH, *arguments], cwd=folder, preexec_fn=cap, capture_output=True, text=True)
    assert done.returncode == 2, done.stderr
    return done.stderr


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (LAUGHS, "over 100,000 values"),
        (HEAD + f"grid: {{lambda: {HUNDRED}, lr: {HUNDRED}, steps: {HUNDRED}, batch_size: {HUNDRED}}}", "may have"),
    ],
    ids=["aliases", "runs"],
)
def test_a_small_file_that_means_too_much(tmp_path, sweep_file, content, message):
    assert message in refusal(tmp_path, "plan", sweep_file(content))


def test_a_small_image_that_claims_billions_of_pixels(tiny_pacs, tmp_path):
    image = tiny_pacs / "pacs/images/photo/dog/1.png"
    png = image.read_bytes()
    header = b"IHDR" + struct.pack(">II", 60_000, 60_000) + png[24:29]
    image.write_bytes(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:])
    message = refusal(tmp_path, "run", "table-01", "--only", "row=ERM", "--scale", "smoke", "--data", tiny_pacs)
    assert "photo/dog/1.png" in message
    assert "limit of 178956970 pixels" in message
