import dataclasses
import functools
import hashlib
import http.server
import io
import re
import shutil
import threading

import pytest

from sdgbench.models import weights
from sdgbench.orchestrator.data import download_urls
from sdgbench.orchestrator.data.download import Download
from sdgbench.orchestrator.launch import dataset_setup
from tests import miniature, miniature_digits, miniature_synthia


@pytest.fixture(autouse=True)
def no_real_address(monkeypatch):
    monkeypatch.setattr(dataset_setup, "DOWNLOADS", {("cifar10", "corrupted"): []})
    monkeypatch.setattr(weights, "locate", lambda name, file: f"/hub/{name}/{file}")
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def local(tmp_path):
    """The address of a local server for the folder `served`."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def archive(local, tmp_path):
    """A miniature CIFAR-10 archive on the local server: its address and checksum."""
    miniature.cifar10(tmp_path / "served/tree")
    shutil.make_archive(tmp_path / "served/cifar", "gztar", tmp_path / "served/tree")
    checksum = hashlib.md5((tmp_path / "served/cifar.tar.gz").read_bytes()).hexdigest()
    return f"{local}/cifar.tar.gz", f"md5:{checksum}"


def test_check_says_what_is_found_missing_and_damaged(command, tiny_pacs):
    miniature.cifar10(tiny_pacs)
    shutil.rmtree(tiny_pacs / "pacs/images/sketch/dog")
    before = sorted(tiny_pacs.rglob("*"))
    done = command("data", "check", "--data", tiny_pacs)
    assert done.returncode == 1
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


def test_check_decodes_on_request_and_names_each_damaged_image_once(command, tiny_pacs):
    line = "data", "check", "pacs", "--data", tiny_pacs
    shutil.rmtree(tiny_pacs / "pacs/images/cartoon")
    assert command(*line, "--decode").returncode == 0  # a missing domain is no damage
    for name in ("photo/dog/1.png", "photo/horse/0.png"):
        path = tiny_pacs / "pacs/images" / name
        path.write_bytes(path.read_bytes()[:200])
    assert command(*line).returncode == 0
    done = command(*line, "--decode")
    assert done.returncode == 1
    assert "photo: damaged: 2 of its images" in done.stdout
    assert re.findall(r"cannot decode the image \S+/photo/(\S+):", done.stdout) == ["dog/1.png", "horse/0.png"]
    assert "sketch: found" in done.stdout


def test_download_fetches_once_and_prints_the_steps_for_the_rest(command, archive, tmp_path):
    dataset_setup.DOWNLOADS["cifar10", "clean"] = [Download(*archive, None, "", ("cifar-10-batches-py",))]
    done = command("data", "download", "cifar10", "pacs", "--data", "data")
    assert done.returncode == 0
    assert "pacs, by hand:" in done.stdout
    assert "/hub/timm/resnet50.tv_in1k/model.safetensors" in done.stderr
    assert "clean: found" in command("data", "check", "cifar10", "--data", "data").stdout
    shutil.rmtree(tmp_path / "served")
    assert "clean: ready" in command("data", "download", "cifar10", "--data", "data").stderr


@pytest.mark.parametrize(("typed", "at_terminal"), [("y\n", True), ("\n", True), ("y\n", False)])
def test_a_download_of_everything_asks_first(command, monkeypatch, typed, at_terminal):
    fetched = []
    monkeypatch.setattr(dataset_setup, "download", lambda benchmark, data: fetched.append(benchmark.name) or 0)
    monkeypatch.setattr("sys.stdin", type("Input", (io.StringIO,), {"isatty": lambda self: at_terminal})(typed))
    done = command("data", "download", "--data", "data")
    agrees = at_terminal and typed == "y\n"
    assert ("75 GB" in done.stderr) == at_terminal
    assert (done.returncode, "domainnet" in fetched) == ((0, True) if agrees else (2, False))


def test_computed_corruptions_are_not_offered_for_cifar_c(command, tmp_path):
    told = command("data", "check", "cifar10", "--data", tmp_path).stdout
    assert "corruptions=simple" in told
    assert "corruptions=computed" not in told


def test_a_wrong_checksum_fails_and_leaves_nothing(command, archive, tmp_path):
    dataset_setup.DOWNLOADS["cifar10", "clean"] = [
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


def test_digits_are_downloaded_to_where_they_are_read(command, local, tmp_path):
    miniature_digits.digits(tmp_path / "served")
    for key, files in download_urls.DOWNLOADS.items():
        if key[0] == "digits":
            dataset_setup.DOWNLOADS[key] = [
                dataclasses.replace(file, url=f"{local}/{file.into}/{file.name}", checksum=None) for file in files
            ]
    done = command("data", "download", "digits", "--data", "data")
    assert done.returncode == 0
    assert re.findall(r"digits (\w+): ready", done.stderr) == ["mnist", "svhn", "usps", "svhn_train"]
    by_hand = re.findall(r"by hand: In a browser, download (\S+)", done.stdout)
    assert by_hand == ["mnist_m.tar.gz", "synth/synth_test_32x32.mat"]
    assert "test 70 (official: 2,007)" in command("data", "check", "digits", "--data", "data").stdout


def test_synthia_has_steps_for_what_is_missing_and_its_weights_are_fetched(command, tmp_path):
    miniature_synthia.sequence(tmp_path / "data/synthia/SYNTHIA-SEQS-01-DAWN", 1)
    done = command("data", "download", "synthia", "--data", "data")
    assert done.returncode == 0
    assert re.findall(r"holds synthia/(\S+)/", done.stdout) == miniature_synthia.SEQUENCES[1:]
    assert re.findall(r"weights (\S+):", done.stderr) == ["timm/resnet50.tv_in1k", "microsoft/resnet-50"]
