import json

import pytest
import torch
from PIL import Image

from sdgbench.orchestrator.benchmarks.pacs import PACS
from sdgbench.orchestrator.execution.ray import tune
from sdgbench.orchestrator.tracking.files.store_files import PinnedDomain

SMOKE = ("run", "table-01", "--scale", "smoke")


@pytest.fixture(autouse=True)
def no_ray(monkeypatch):
    monkeypatch.setattr(tune.TuneExecutor, "run", lambda *_: pytest.fail("Ray was about to start"))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run table-2", "Did you mean 'table-02'"),
        ("run absent.yaml", "cannot read the sweep file"),
        ("run table-01 --scale smal", "Did you mean 'small'"),
        ("run table-01 --seeds 0", "--seeds"),
        ("run table-01 --set lamda=1", "Did you mean 'lambda'"),
        ("run table-01 --set split=p4-equl", "Did you mean 'p4-equal'"),
        ("run table-01 --set lr", "KEY=VALUE"),
        ("run table-05 --set split=p4-equal", "the rows of table-05 vary split"),
        ("run table-12 --set shuffle=false", "the rows of table-12 vary shuffle"),
        ("run table-01 --only row=CPreb", "Did you mean 'CPerb'"),
        ("run table-01 --only sorce=photo", "Did you mean 'source'"),
        ("run table-01 --only source=foto", "Did you mean 'photo'"),
        ("run table-01 --only row=ERM --only lambda=5", "no run matches"),
        ("run pden-digits --set backbone=fcn", "cannot serve"),
        ("run table-08 --set backbone=vit --only row=AdvProp", "advprop needs batch norm, which vit lacks"),
        ("run table-01 --set shots=1", "no target images to fine-tune on"),
        ("run table-01", "needs --data"),
        ("run table-01 --data nowhere", "there is no folder"),
        ("run table-10 --data ..", "has no folder domainnet"),
        ("run table-01 --data ~nobody9/x", "there is no folder"),
        ("run table-01 --data . --store .", "never written to"),
        ("run table-01 --set scale=small", "Use --scale"),
        ("run table-01 --set accumulate=3", "equal parts"),
        ("run table-05 --set feature=dsu", "'P2-LR-equal' and 'P2-UD-equal' of table-05 the same runs"),
        ("run table-02 --set lambda=0", "the same runs"),
        ("run table-03 --set depth=15", "depth cannot be"),
        ("run table-07 --set image_size=16", "too small for osnet"),
        ("data check pac --data .", "Did you mean 'pacs'"),
        ("data download", "--data"),
        ("run table-01 --set weights=gone.pth", "cannot read the weights"),
        ("run demo --cpus-per-trial 9999", "more than the"),
        ("run demo --set batch_size=5000", "more than the source's 1,100"),
        pytest.param(
            "run demo --device cuda",
            "asks for a GPU",
            marks=pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU"),
        ),
        ("run demo --gpus-per-trial 2", "at most one GPU"),
        ("run demo --gpus-per-trial nan", "at most one GPU"),
        ("run demo --device cuda --gpus-per-trial 0", "for none"),
        ("run demo --autoscale", "needs its --address"),
        ("run demo --address ray://127.0.0.1:1", "no scheme"),
        ("run demo --address 127.0.0.1", "HOST:PORT"),
        ("run demo --tracking-uri runs.db", "must start with"),
        ("run demo --rerun 0123", "no stored run is '0123'"),
        ("run demo --plugin absent.py", "cannot read the plugin"),
        ("prune", "no store at"),
        ("report --store absent", "no store at"),
        ("status", "no store at"),
        ("ui", "no store at"),
        ("list method", "Did you mean 'methods'"),
    ],
)
def test_bad_input_exits_2_and_creates_nothing(command, tmp_path, line, message):
    done = command(*line.split())
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
    assert not list(tmp_path.iterdir())


def test_a_mistyped_store_suggests_its_neighbour(command, store):
    assert f"Did you mean {store.folder}?" in command("report", "--store", "stroe").stderr


def test_a_damaged_image_or_checkpoint_stops_the_launch(command, tiny_pacs, tmp_path):
    (tmp_path / "w.pth").write_bytes(b"no weights")
    (tiny_pacs / "pacs/images/photo/dog/1.png").write_bytes(b"no image")
    for extra, culprit in {("--set", "weights=w.pth"): "w.pth", (): "photo/dog/1.png"}.items():
        done = command(*SMOKE, "--data", tiny_pacs, *extra)
        assert done.returncode == 2
        assert culprit in done.stderr
        assert not (tmp_path / "sdgbench-store").exists()


def test_a_checkpoint_that_cannot_be_had_is_never_replaced(tiny_pacs, tmp_path, command, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    done = command("run", "table-06", "--data", tiny_pacs)
    assert done.returncode == 2
    assert "timm/resnet50.tv_in1k" in done.stderr
    assert "--set resnet50.weights=" in done.stderr
    assert not (tmp_path / "sdgbench-store").exists()


def test_other_data_under_the_same_name_is_refused(command, tiny_pacs, store):
    store.pin_data("pacs", {"photo": PinnedDomain(PACS().read(tiny_pacs, "photo").fingerprints(), [])})
    Image.new("RGB", (20, 20)).save(tiny_pacs / "pacs/images/photo/dog/0.png")
    done = command(*SMOKE, "--data", tiny_pacs, "--store", store.folder)
    assert done.returncode == 2
    assert "photo/val has other image content" in done.stderr
    assert "another --store" in done.stderr
    assert store.layouts() == []


def test_plan_needs_nothing_and_creates_nothing(command, tmp_path):
    runs = json.loads(command("plan", "table-02", "table-04", "table-05", "table-12", "--seeds", 1, "--json").stdout)
    assert [run["state"] for run in runs["runs"]] == ["new"] * 108
    assert runs["runs"][0].keys() >= {"id", "benchmark", "source", "seed"}
    assert "1,152 runs" in command("plan", "full-grid").stdout
    assert not list(tmp_path.iterdir())


def test_list_names_every_kind(command):
    words = command("list").stdout.split()
    assert {"table-02", "cperb", "mixpatch", "resnet18", "pacs"} <= set(words)
