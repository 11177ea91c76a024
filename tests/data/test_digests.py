"""Every file is hashed, and only once."""

import hashlib
import os
import time

import numpy as np
import pytest

from sdgbench.orchestrator.data import digests, images
from sdgbench.orchestrator.data.images import ChangedError, ImageFiles

COUNT = 30


@pytest.fixture(autouse=True)
def large_and_settled(monkeypatch, tmp_path):
    monkeypatch.setattr(images, "_LARGE_SET", 20)
    monkeypatch.setattr(images, "_SAMPLE", 3)
    monkeypatch.setattr(digests, "_SETTLED_NS", 0)
    for number in range(COUNT):
        (tmp_path / str(number)).write_bytes(b"a" * (number + 1))
    with digests.kept_in(tmp_path / "cache"):
        yield


@pytest.fixture
def files(tmp_path):
    return lambda: ImageFiles.listed([0] * COUNT, [tmp_path / str(number) for number in range(COUNT)])


@pytest.fixture
def reads(monkeypatch):
    found, read = [], ImageFiles.read
    monkeypatch.setattr(ImageFiles, "read", lambda self, index: found.append(index) or read(self, index))
    return found


def edit(path):
    """With the same size and time of modification."""
    status = path.stat()
    path.write_bytes(b"b" * status.st_size)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def test_any_edit_changes_the_fingerprint_and_only_that_file_is_read_again(files, reads, tmp_path):
    before = files()
    assert before.fingerprint == files().fingerprint
    assert reads == list(range(COUNT))
    time.sleep(0.02)  # a tick of the filesystem's clock
    for number in range(COUNT):
        reads.clear()
        edit(tmp_path / str(number))
        after = files()
        assert not after.fingerprint.matches(before.fingerprint)
        assert after.cache_key[:32] != before.cache_key[:32]
        assert reads == [number]
        before = after


def test_a_fingerprint_of_sizes_and_a_sample_still_matches(files):
    sample = np.sort(np.random.RandomState(0).permutation(COUNT)[:3])
    hashed = hashlib.sha256(b"".join(hashlib.sha256(b"a" * (n + 1)).digest() for n in sample)).hexdigest().encode()
    sizes = hashlib.sha256(b"".join(b"%d," % (n + 1) for n in range(COUNT))).digest()
    now = files().fingerprint
    stored = now._replace(
        content=hashlib.sha256(b"".join(hashlib.sha256(x).digest() for x in (hashed, sizes))).hexdigest()
    )
    assert stored.matches(now)
    assert now.matches(stored)
    assert not now.matches(stored._replace(content="0" * 64))


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:500], lambda data: data[:700] + b"x" * 9 + data[709:]]
)
def test_a_damaged_memo_changes_nothing(files, tmp_path, damage):
    before = files().fingerprint
    (memo,) = tmp_path.glob("cache/digests/*")
    memo.write_bytes(damage(memo.read_bytes()))
    assert files().fingerprint == before


def test_a_file_that_was_just_written_is_not_remembered(files, reads, monkeypatch):
    monkeypatch.setattr(digests, "_SETTLED_NS", 10**12)
    assert files().fingerprint == files().fingerprint
    assert len(reads) == 2 * COUNT


def test_a_change_that_the_times_hide_is_refused_once_and_then_hashed(files, tmp_path, monkeypatch):
    monkeypatch.setattr(images, "file_key", lambda name, status: status.st_size)
    before = files().fingerprint
    edit(tmp_path / "7")
    stale = files()
    assert stale.fingerprint == before
    with pytest.raises(ChangedError):
        stale.read(7)
    assert files().fingerprint != before
