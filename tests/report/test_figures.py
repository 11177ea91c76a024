"""Figures and exported weights, from real training on tiny inputs."""

import functools
import io
import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import safetensors
import safetensors.torch
import timm
import torch
import torchvision
from PIL import Image

from sdgbench import InputError, load_runs
from sdgbench.models.backbone import IMAGENET
from sdgbench.models.resnet import ResNet18
from sdgbench.models.vit import ViT
from sdgbench.orchestrator.data.cache import Cache
from sdgbench.orchestrator.launch.pending import missing_jobs
from sdgbench.orchestrator.layout.table import FigureLayout
from sdgbench.orchestrator.methods.erm import ERM
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.planning.sweep.loading import load
from sdgbench.orchestrator.planning.sweep.names import shipped
from sdgbench.orchestrator.report.figures import exhibits, scores
from sdgbench.orchestrator.tracking.files.spool import SpooledEvent
from sdgbench.orchestrator.tracking.files.store import Store
from sdgbench.orchestrator.tracking.mlflow.reader import read_artifact
from sdgbench.orchestrator.tracking.records import read_records
from sdgbench.orchestrator.training.events import Finished
from sdgbench.orchestrator.training.job import WorkerConfig
from sdgbench.orchestrator.training.loop import evaluate, train
from sdgbench.orchestrator.training.trainer import serialised
from tests.report.support import unstored_table
from tests.support import client, open_writer, record_launch

pytestmark = pytest.mark.slow

ROWS = "benchmark: demo\nsteps: 20\neval_images: 40\nseeds: 1\nrows: {ERM: {method: erm}, CPerb: {method: cperb}}\n"
FROM_WEIGHTS = ["route-statistics", "mixpatch-statistics", "dsu-statistics", "confusion", "grad-cam", "features"]


def launch(store, plan, worker):
    """As `run` does, without Ray. Returns whether each job was served by stored weights."""
    with store.write_lock():
        writer, records = open_writer(store), read_records(store)
        writer.label(plan.runs, records)
        jobs = missing_jobs(plan, records, store)
        for job in jobs:
            file = store.weights(job.run.spec.id)
            for event in evaluate(job.run, worker, file.read_bytes()) if job.from_weights else train(job.run, worker):
                if isinstance(event, Finished) and event.weights:
                    file.parent.mkdir(exist_ok=True)
                    file.write_bytes(event.weights)
                writer.write(SpooledEvent.of(job.run, event))
        store.save_layouts(plan.layouts)
    return [job.from_weights for job in jobs]


@pytest.fixture(scope="module")
def made(empty_store, tmp_path_factory, cache):
    folder, worker = tmp_path_factory.mktemp("figures"), WorkerConfig(None, Cache(cache))
    store = Store(shutil.copytree(empty_store, folder / "store"))

    def launched(name, text):
        (folder / f"{name}.yaml").write_text(text)
        return launch(store, make_plan([str(folder / f"{name}.yaml")]), worker)

    launched("table", ROWS)
    before = {run: record.metrics for run, record in read_records(store).items()}
    served = {kind: launched(kind, f"{ROWS}figure: {kind}") for kind in [*FROM_WEIGHTS, "low-frequency"]}
    served["again"] = launched("confusion", f"{ROWS}figure: confusion")
    launched("generated", "benchmark: demo\nscale: smoke\nmethod: pden\nfigure: generated")
    return SimpleNamespace(store=Store(store.folder.rename(folder / "moved")), served=served, before=before)


def test_stored_weights_serve_every_figure_but_a_curve(made):
    assert made.served == {
        **{kind: [True, True] for kind in ["route-statistics", "confusion", "grad-cam", "features"]},
        **{kind: [] for kind in ["mixpatch-statistics", "dsu-statistics", "again"]},
        "low-frequency": [False, False],
    }
    records = read_records(made.store)
    assert {run: records[run].metrics for run in made.before} == made.before


def test_every_figure_is_drawn_from_a_moved_store(made, command, tmp_path):
    kinds = [*FROM_WEIGHTS, "low-frequency", "generated"]
    done = command("report", *kinds, "--store", made.store.folder, "--out", "out")
    assert (done.returncode, "lacks" in done.stderr) == (0, False), done.stderr
    for kind in kinds:
        assert (tmp_path / f"out/figures/{kind}.pdf").read_bytes().startswith(b"%PDF")
        assert len(Image.open(tmp_path / f"out/figures/{kind}.png").getcolors(10**6)) > 100
        assert "Scale: s" in (tmp_path / f"out/figures/{kind}.txt").read_text()


def test_exhibits_agree_with_the_scores(made):
    for record in (read_records(made.store)[run] for run in made.before):
        counts = np.load(io.BytesIO(read_artifact(made.store, record, "exhibits/confusion-colour-40.npz")))["counts"]
        assert (counts.sum(), 100 * counts.trace() / 40) == (40, record.metrics["accuracy_40/colour"])
        path = "exhibits/low-frequency-source_val-40.npz"
        points = np.load(io.BytesIO(read_artifact(made.store, record, path)))["points"]
        assert points[:, 0].tolist() == list(range(2, 21, 2))
        # No frequency of a 16 px image is as far out as 12.
        assert points[-1, 1] == record.metrics["accuracy_40/source_val"]


def test_exhibits_from_two_sources_keep_their_own_labels():
    def found(source, target, size):
        buffer, pair = io.BytesIO(), np.arange(2)
        picture = {"image": np.full((4, 4, 3), size / 10), "heat": np.zeros((2, 2), "float32"), "position": "layer4"}
        np.savez(buffer, counts=np.diag([size, 0]), origins=pair, labels=pair, places=np.eye(2), label=0, **picture)
        return exhibits.Found("ERM", source, dict.fromkeys([target, source], buffer.getvalue()))

    layout, runs = FigureLayout("features", None, [], ["a", "b"]), [found("Art", "Photo", 3), found("Photo", "Art", 5)]
    assert "3 images of Photo and 5 images of Art" in exhibits.confusion(layout, runs)[1]
    legends = [[text.get_text() for text in ax.get_legend().texts] for ax in exhibits.features(layout, runs)[0].axes]
    assert legends == [["Art", "Photo"], ["Photo", "Art"]]
    images = {ax.get_ylabel(): ax.images[0].get_array().max() for ax in exhibits.grad_cam(layout, runs)[0].axes[::2]}
    assert images == {"Photo\nfrom Art": 0.3, "Art (source)": 0.3, "Art\nfrom Photo": 0.5, "Photo (source)": 0.5}


def test_runs_are_labelled_for_the_ui(made):
    mlflow = client(made.store.folder)
    assert "`source` domain" in mlflow.get_experiment("1").tags["mlflow.note.content"]
    runs = {
        run.data.tags["sdgbench.table.grad-cam"]: run
        for run in mlflow.search_runs(["1"], "tags.`sdgbench.table.grad-cam` != ''")
    }
    assert runs["CPerb"].data.tags["sdgbench.tables"].startswith("confusion, dsu-statistics, features, grad-cam")
    records = {record.mlflow_id: record for record in read_records(made.store).values()}
    pictures = {row: read_artifact(made.store, records[run.info.run_id], "routes.png") for row, run in runs.items()}
    assert {row: Image.open(io.BytesIO(png)).height // 66 for row, png in pictures.items()} == {"ERM": 1, "CPerb": 6}


def test_a_figure_without_its_runs_says_so(store, command, tmp_path):
    done = command("report", "figure-10", "--store", store.folder, "--out", "out")
    assert "The figure lacks ERM from Sketch; CPerb from Sketch." in done.stderr
    assert not (tmp_path / "out/figures").exists()


def test_every_figure_of_the_papers_is_a_sweep():
    drawn = {name for name in shipped() if load(name).figure}
    assert drawn == {f"figure-{n:02}" for n in (1, 4, 5, 6, 7, 8, 9, 10, 11)} | {
        f"pden-{name}" for name in ("domains", "features", "sensitivity", "few-shot")
    }
    shared = {run.spec.id for run in make_plan(["table-01", "table-04", "pden-digits"], seeds=1).runs}
    exhibited = sorted(name for name in drawn if load(name).figure.kind not in ("bars", "lines"))
    assert {run.spec.id for run in make_plan(exhibited).runs} <= shared


def test_lines_put_each_row_where_its_name_says():
    def score(run):
        settings = run.spec.parameters()
        return (
            10 * settings.get("routes", "").count("I")
            + settings.get("routes", "").count("F")
            + settings.get("lambda", 0) / 10
        )

    figure, _ = scores.lines(unstored_table(make_plan(["figure-06"], seeds=1), score), None)
    drawn = {line.get_label(): list(line[0].get_ydata()) for ax in figure.axes for line in ax.containers}
    assert drawn == {
        "MulMs": [10, 20, 30, 40],
        "MulMs+cons": [10.5, 20.5, 30.5, 40.5],
        "MulFp": [1, 2, 3, 4],
        "MulFp+cons": [1.5, 2.5, 3.5, 4.5],
    }


def test_added_rows_fall_into_place_on_a_line(sweep_file):
    rows = "{lambda 2: {lambda: 2}, ERM: {method: erm}, DSU: {method: dsu}}"
    plan = make_plan([sweep_file(f"extends: figure-08\nseeds: 1\nrows: {rows}")])
    figure, _ = scores.lines(unstored_table(plan, lambda run: run.spec.parameters().get("lambda", 0)), None)
    ax, rising = figure.axes[1], [0.1, 0.5, 1, 2, 5, 10, 50]
    assert [float(label.get_text()) for label in ax.get_xticklabels()] == rising
    assert list(ax.containers[0][0].get_ydata()) == pytest.approx(rising)
    assert len({line.get_linestyle() for line in ax.lines if line.get_label() in ("ERM", "DSU")}) == 2


@pytest.mark.parametrize(
    ("stated", "shared", "first"),
    [
        ("pacs\nsource: photo", "Target accuracy (%), from Photo", "Target accuracy (%), from Photo"),
        ("digits", "Accuracy (%)", "SVHN accuracy (%)"),
        ("imagenet", "Score (%)", "ImageNet accuracy (%)"),
        ("synthia\nsource: highway-dawn", "mIoU (%)", " mIoU (%)"),
    ],
)
def test_an_axis_names_what_was_measured(sweep_file, stated, shared, first):
    table = unstored_table(
        make_plan([sweep_file(f"benchmark: {stated}\nmethod: erm\ngrid: {{lr: [0.1, 0.2]}}")]), lambda _: 50
    )
    assert scores.lines(table, None)[0].axes[0].get_ylabel() == shared
    assert any(scores.score_label(table, cell.column).endswith(first) for cell in table.cells)


def test_load_runs_tells_the_revisions_of_a_part_apart(store, monkeypatch):
    for revision in (1, 2):
        monkeypatch.setattr(ERM, "revision", revision)
        record_launch(store, make_plan(["demo"], seeds=1, only=["row=ERM"]), lambda run: run.spec.method.revision)
    with pytest.warns(UserWarning, match="The code of erm changed"):
        frame = load_runs(store.folder)
    assert frame.groupby("revisions")["accuracy/noisy"].mean().to_dict() == {"": 1, "erm 2": 2}
    assert len(client(store.folder).search_runs(["1"], "tags.`sdgbench.revisions` = 'erm 2'")) == 1


def test_load_runs_gives_a_row_for_each_run(made, tmp_path):
    frame = load_runs(str(made.store.folder)).set_index("method")
    assert frame.loc["cperb", ["source", "seed", "split", "lambda", "position", "lr"]].tolist() == [
        "plain",
        0,
        "p2-ud-random",
        5,
        "layer1",
        0.05,
    ]
    assert frame.loc["erm", "accuracy_40/noisy"] == made.before[frame.loc["erm", "id"]]["accuracy_40/noisy"]
    assert len(frame) == 3
    with pytest.raises(InputError, match="no store"):
        load_runs(tmp_path / "absent")


def stored_weights(store, sweep, row, model):
    plan = make_plan([sweep], scale="smoke", seeds=1, only=[f"row={row}", "source=photo"])
    record_launch(store, plan, lambda run: 1)
    (file := store.weights(plan.runs[0].spec.id)).parent.mkdir(exist_ok=True)
    if model:
        file.write_bytes(serialised(model.net))
    return plan.runs[0].spec.id


@pytest.mark.parametrize(("sweep", "row", "backbone"), [("table-01", "CPerb", ResNet18), ("table-09", "ViT", ViT)])
def test_exported_weights_give_the_same_logits_in_the_plain_model(store, command, monkeypatch, sweep, row, backbone):
    monkeypatch.setattr(timm, "create_model", functools.partial(timm.create_model, embed_dim=24))
    ours = backbone(7, IMAGENET, weights=None).eval()
    done = command(
        "export", stored_weights(store, sweep, row, ours)[:8], "--store", store.folder, "--out", "w.safetensors"
    )
    assert done.returncode == 0, done.stderr
    with safetensors.safe_open("w.safetensors", "pt") as file:
        said = file.metadata()
    plain = eval(said["model"], {"torchvision": torchvision, "timm": timm, "torch": torch, "functools": functools})
    plain.load_state_dict(safetensors.torch.load_file("w.safetensors"))
    images = torch.rand(2, 3, *json.loads(said["image_shape"]))
    normalised = torchvision.transforms.functional.normalize(images, json.loads(said["mean"]), json.loads(said["std"]))
    torch.testing.assert_close(plain.eval()(normalised), ours(images), atol=1e-4, rtol=1e-4)
    assert json.loads(said["classes"])[0] == "dog"


def test_export_overwrites_a_file_only_when_told_to(store, command, tmp_path):
    run = stored_weights(store, "table-01", "ERM", ResNet18(7, IMAGENET, weights=None))
    (file := tmp_path / "w.safetensors").write_text("a week's work")
    line = "export", run, "--store", store.folder, "--out", file.name
    assert (command(*line).returncode, file.read_text()) == (2, "a week's work")
    assert command(*line, "--yes").returncode == 0
    assert "fc.weight" in safetensors.torch.load_file(file)


def test_export_refuses_what_it_cannot_give(store, command, tmp_path):
    changed = ResNet18(7, IMAGENET, weights=None)
    changed.insert_neck(torch.nn.Linear(512, 512))
    cases = {
        stored_weights(store, "table-01", "ERM", None): "were not kept",
        stored_weights(store, "table-01", "RSC w/ ASR", changed): "do not fit today's resnet18 with rsc-asr",
        "nothing": "unknown sweep or run 'nothing'",
    }
    for run, reason in cases.items():
        done = command("export", run, "--store", store.folder, "--out", "w.safetensors")
        assert (done.returncode, reason in done.stderr) == (2, True), done.stderr
    assert not (tmp_path / "w.safetensors").exists()
