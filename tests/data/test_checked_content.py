"""Images and cache files are what was hashed, or they are not used."""

import os
import time
import zlib

import numpy as np
import pytest
from PIL import Image

from sdgbench.orchestrator.benchmarks.cifar import CIFAR10
from sdgbench.orchestrator.benchmarks.folder import Folder
from sdgbench.orchestrator.data import cache_file
from sdgbench.orchestrator.data.cache import Cache
from sdgbench.orchestrator.data.framing import Framing
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.support.files import replacing
from sdgbench.orchestrator.training.events import Progress
from sdgbench.orchestrator.training.inputs import worker_dataset
from sdgbench.orchestrator.training.job import WorkerConfig
from sdgbench.orchestrator.training.loop import train
from tests import miniature

WHOLE = Framing(16, 16)
DAMAGES = {
    "removed": lambda path: path.unlink(),
    "emptied": lambda path: path.write_bytes(b""),
    "truncated": lambda path: os.truncate(path, path.stat().st_size // 2),
    "header zeroed": lambda path: zero(path, 0, 64),
    "block zeroed": lambda path: zero(path, 1024, 24_000),
}


def zero(path, start, count):
    """As a failing disk would, with the size and the time of change kept."""
    status = path.stat()
    with path.open("rb+") as file:
        file.seek(start)
        file.write(bytes(min(count, status.st_size - start)))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.fixture
def birds(tmp_path):
    return miniature.birds(tmp_path / "birds")


@pytest.fixture
def run(birds, sweep_file):
    settings = "backbone: convnet\nimage_size: 16\nsteps: 30\nlr: 0.05\nbatch_size: 8\neval_images: 30"
    sweep = sweep_file(f"benchmark: {{name: folder, path: birds}}\nmethod: erm\nsource: day\n{settings}")
    return make_plan([sweep], scale="small", seeds=1).runs[0]


def hashed(birds):
    domain = Folder(path=birds).read(None, "night")
    domain.fingerprints()
    return domain.sets["test"]


def pixels_of(folder):
    return np.stack([Image.open(path) for path in sorted(folder.glob("*/*.png"))]).transpose(0, 3, 1, 2)


def swap_classes(domain):
    for old, new in [("owl", "x"), ("tit", "owl"), ("x", "tit")]:
        (domain / old).rename(domain / new)


def accuracy(events):
    return list(events)[-1].metrics["accuracy_30/night"]


@pytest.mark.parametrize("limit", [0, 1e9])
@pytest.mark.parametrize("sample", [None, 30])
def test_images_edited_after_hashing_are_refused(birds, tmp_path, sample, limit):
    images = hashed(birds)
    for path in birds.glob("night/owl/*"):
        Image.new("RGB", (16, 16), "green").save(path)
    with pytest.raises(InputError, match=r"night/owl/\d+\.png changed while it was in use"):
        Cache(tmp_path / "cache", limit).prepare(images.sample(sample), WHOLE)
    assert {path.suffix for path in tmp_path.glob("cache/*")} <= {".lock"}


@pytest.mark.parametrize("limit", [0, 1e9])
def test_a_target_edited_during_training_is_refused_and_poisons_nothing(birds, run, tmp_path, limit):
    worker = WorkerConfig(None, Cache(tmp_path / "cache", limit))
    events = train(run, worker)
    worker_dataset(run.spec, worker).domain("night")
    next(event for event in events if isinstance(event, Progress))
    swap_classes(birds / "night")
    with pytest.raises(InputError, match="changed while it was in use"):
        list(events)
    swap_classes(birds / "night")
    assert accuracy(train(run, worker)) == 100


def test_a_mapped_array_that_is_overwritten_is_refused(tmp_path):
    miniature.cifar_c(tmp_path)
    domain = CIFAR10().read(tmp_path, "corrupted")
    domain.fingerprints()
    time.sleep(0.02)  # a tick of the filesystem's clock
    np.load(tmp_path / "CIFAR-10-C/fog.npy", mmap_mode="r+")[:] = 0
    fog, cache = domain.sets["fog/1"], Cache(tmp_path / "cache")
    for images, side in [(lambda: fog, 32), (lambda: fog, 16), (lambda: fog.sample(3), 32)]:
        with pytest.raises(InputError, match=r"fog\.npy changed"):
            cache.decoded(images(), Framing(side, side))
    assert cache.decoded(domain.sets["snow/2"], Framing(32, 32))[4, :, 0, 0].tolist() == [7, 2, 4]


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_cache_file_is_decoded_again(birds, tmp_path, damage):
    images, cache = hashed(birds), Cache(tmp_path / "cache")
    cache.prepare(images, WHOLE)
    time.sleep(0.03)
    cache.prepare(images, WHOLE)  # so that this process remembers it as whole
    (path,) = cache.folder.glob("*.npy")
    DAMAGES[damage](path)
    assert np.array_equal(cache.decoded(images, WHOLE), pixels_of(birds / "night"))
    assert np.array_equal(np.load(path), pixels_of(birds / "night"))


def test_a_damaged_cache_changes_no_score(run, tmp_path):
    worker = WorkerConfig(None, Cache(tmp_path / "cache"))
    assert accuracy(train(run, worker)) == 100
    for path in worker.cache.folder.glob("*.npy"):
        DAMAGES["block zeroed"](path)
    assert accuracy(train(run, worker)) == 100


def test_one_cache_file_does_not_pass_for_another(birds, tmp_path):
    cache = Cache(tmp_path / "cache")
    cache.prepare(Folder(path=birds).read(None, "day").sets["test"], WHOLE)
    (day,) = cache.folder.glob("*.npy")
    cache.prepare(hashed(birds), WHOLE)
    (night,) = set(cache.folder.glob("*.npy")) - {day}
    day.replace(night)
    assert np.array_equal(cache.decoded(hashed(birds), WHOLE), pixels_of(birds / "night"))


def test_files_without_a_checksum_are_not_trusted(birds, tmp_path):
    images = hashed(birds)
    np.save(tmp_path / f"v1-{images.fingerprint.content[:32]}-whole-16x16.npy", np.zeros((40, 3, 16, 16), np.uint8))
    assert np.array_equal(Cache(tmp_path).decoded(images, WHOLE), pixels_of(birds / "night"))


def test_a_process_checks_a_file_once(birds, tmp_path, monkeypatch):
    images, cache = hashed(birds), Cache(tmp_path / "cache")
    cache.prepare(images, WHOLE)
    time.sleep(0.03)
    cache.prepare(images, WHOLE)
    monkeypatch.delattr(zlib, "crc32")
    assert cache.decoded(images, WHOLE).shape == (40, 3, 16, 16)


def test_writers_whose_locks_do_not_meet_leave_a_whole_file(tmp_path):
    path, shape = tmp_path / "v2-a.npy", (2, 3, 64, 64)
    pixels = np.random.RandomState(0).randint(0, 256, shape, np.uint8)

    def overtaken():
        yield pixels[0]
        cache_file.write(path, shape, pixels)
        yield pixels[1]

    cache_file.write(path, shape, overtaken())
    assert np.array_equal(cache_file.read(path, shape), pixels)
    assert list(tmp_path.iterdir()) == [path]


def test_only_abandoned_partial_files_are_removed(tmp_path):
    with replacing(tmp_path / "v2-a.npy") as live:
        live.touch()
        (dead := tmp_path / "v2-b.npy.0123abcd.partial").touch()
        os.utime(dead, (0, 0))
        cache_file.write(tmp_path / "v2-c.npy", (1,), [np.ones(1, np.uint8)])
        assert (live.exists(), dead.exists()) == (True, False)
