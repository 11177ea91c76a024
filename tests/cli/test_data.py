import functools
import hashlib
import http.server
import shutil
import threading

import pytest

from models import weights
from orchestrator.data.download import Download
from orchestrator.launch import provision
from tests import miniature


@pytest.fixture(autouse=True)
def no_real_address(monkeypatch):
    monkeypatch.setattr(provision, "DOWNLOADS", {("cifar10", "corrupted"): []})
    monkeypatch.setattr(weights, "locate", lambda name, file: f"/hub/{name}/{file}")
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def archive(tmp_path):
    """A miniature CIFAR-10 archive on a local server: its address and checksum."""
    miniature.cifar10(tmp_path / "served/tree")
    shutil.make_archive(tmp_path / "served/cifar", "gztar", tmp_path / "served/tree")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        checksum = hashlib.md5((tmp_path / "served/cifar.tar.gz").read_bytes()).hexdigest()
        yield f"http://127.0.0.1:{server.server_port}/cifar.tar.gz", f"md5:{checksum}"
        server.shutdown()


def test_check_says_what_is_found_missing_and_damaged(command, tiny_pacs):
    miniature.cifar10(tiny_pacs)
    shutil.rmtree(tiny_pacs / "pacs/images/sketch/dog")
    before = sorted(tiny_pacs.rglob("*"))
    done = command("data", "check", "--data", tiny_pacs)
    assert done.returncode == 0
    for fact in [
        "photo: found, as class folders",
        "train 14 (official: 1,499)",
        "sketch: damaged",
        "clean: found, as pickled batches",
        "corrupted: missing",
        "sdgbench data download cifar10",
        "market1501: missing",
        "weights microsoft/resnet-18",
    ]:
        assert fact in done.stdout
    assert sorted(tiny_pacs.rglob("*")) == before


def test_download_fetches_once_and_prints_the_steps_for_the_rest(command, archive, tmp_path):
    provision.DOWNLOADS["cifar10", "clean"] = [Download(*archive, None, "", ("cifar-10-batches-py",))]
    done = command("data", "download", "cifar10", "pacs", "--data", "data")
    assert done.returncode == 0
    assert "pacs, by hand:" in done.stdout
    assert "/hub/timm/resnet50.tv_in1k/model.safetensors" in done.stderr
    assert "clean: found" in command("data", "check", "cifar10", "--data", "data").stdout
    shutil.rmtree(tmp_path / "served")
    assert "clean: ready" in command("data", "download", "cifar10", "--data", "data").stderr


def test_a_wrong_checksum_fails_and_leaves_nothing(command, archive, tmp_path):
    provision.DOWNLOADS["cifar10", "clean"] = [
        Download(archive[0], "md5:" + "0" * 32, None, "", ("cifar-10-batches-py",))
    ]
    done = command("data", "download", "cifar10", "--data", "data")
    assert done.returncode == 1
    assert archive[0] in done.stderr
    assert not list(tmp_path.glob("data/*"))


def test_damaged_data_is_not_called_ready(command, tmp_path):
    (tmp_path / "data/cifar-10-batches-py").mkdir(parents=True)
    done = command("data", "download", "cifar10", "--data", "data")
    assert done.returncode == 1
    assert "cannot read the CIFAR batch" in done.stderr
