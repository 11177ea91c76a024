import io
import warnings
from collections import Counter
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

import sdgbench
from sdgbench import Benchmark, Domain, ImageArray, InputError
from sdgbench.models.convnet import ConvNet
from sdgbench.orchestrator.benchmarks.cifar import CIFAR10
from sdgbench.orchestrator.data.cache import Cache
from sdgbench.orchestrator.evaluation.scores import Evaluation
from sdgbench.orchestrator.launch.pending import missing_jobs
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.tracking.mlflow.reader import read_artifact
from sdgbench.orchestrator.tracking.records import read_records
from sdgbench.orchestrator.training.device import Device
from sdgbench.orchestrator.training.inputs import Dataset
from sdgbench.orchestrator.training.sampling import epoch_order
from sdgbench.orchestrator.training.scorer import Scorer
from tests.support import record_launch


class Skewed(Benchmark):
    """The third class is rare by day, and absent by night."""

    name, title, needs_data = "skewed", "Skewed", False
    domains, sources, classes = {"day": "Day", "night": "Night"}, {"day": 100}, ("common", "=usual", "rare")
    recipe: ClassVar = {
        "backbone": "convnet",
        "image_size": 8,
        "batch_size": 10,
        "lr": 0.05,
        "schedule": "cosine",
        "flip": False,
    }
    scales: ClassVar = {"small": {"steps": 20}}

    def read(self, data, domain):
        labels = np.repeat([0, 1, 2], [80, 16, 4] if domain == "day" else [70, 30, 0])
        random = np.random.RandomState(len(domain))
        colours = 0.3 + 0.2 * np.eye(3)[labels] + random.normal(0, 0.1, (100, 3))
        pixels = (colours[:, None, None] + random.normal(0, 0.05, (100, 8, 8, 3))).clip(0, 1)
        return Domain(dict.fromkeys(["train", "val", "test"], ImageArray(labels, np.uint8(255 * pixels))), "computed")


def test_a_table_shows_scikit_learns_scores_and_another_metric_needs_no_work(store):
    rows = {"Plain": {}, "Balanced": {"recipe.sampler": "class-balanced"}}
    sweep = {"benchmark": "skewed", "method": "erm", "seeds": 1, "rows": rows}
    sdgbench.run(sweep, store=store.folder, plugins=Skewed, executor="local", cpus_per_trial=1)
    records, night = read_records(store), Skewed().read(None, "night").sets["test"]
    plain, balanced = (records[run.id] for run in sdgbench.plan(sweep, plugins=Skewed).runs)
    model = ConvNet(3, Skewed.normalisation).eval()
    model.net.load_state_dict(safetensors.torch.load_file(store.weights(balanced.id)))
    predicted = model(torch.from_numpy(night.pixels).permute(0, 3, 1, 2) / 255).argmax(1)
    assert 2 in predicted

    with warnings.catch_warnings(action="ignore"):
        expected = {
            "macro-f1": metrics.f1_score(night.labels, predicted, average="macro"),
            "balanced-accuracy": metrics.balanced_accuracy_score(night.labels, predicted),
        }
    for metric, value in expected.items():
        other = sdgbench.plan(sweep | {"scoring.metric": metric}, plugins=Skewed)
        assert missing_jobs(other.planned, records, store) == []
        report = sdgbench.report(other, store=store.folder)
        assert report.cells["mean"][1] == pytest.approx(100 * value)
    assert "Balanced accuracy (%) on each target" in " ".join(report.text.split())

    def table(record, domain):
        return pd.read_csv(io.BytesIO(read_artifact(store, record, f"per-class/{domain}.csv")))

    by_class = metrics.precision_recall_fscore_support(night.labels, predicted, zero_division=np.nan)
    found = table(balanced, "night")
    assert found["class"].tolist() == ["common", "'=usual", "rare"]
    np.testing.assert_allclose(found[["precision", "recall", "f1"]].T / 100, by_class[:3], atol=1e-6)
    assert table(balanced, "source_val")["recall"][2] > table(plain, "source_val")["recall"][2]
    assert 0 < balanced.metrics["calibration-error/night"] < 100


def test_an_old_run_is_scored_again_only_for_a_table_that_asks(store):
    sweep = {"benchmark": "demo", "method": "erm"}
    record_launch(store, make_plan([sweep]), lambda run: 50)
    records = read_records(store)
    assert missing_jobs(make_plan([sweep]), records, store) == []
    (job,) = missing_jobs(make_plan([sweep | {"scoring.metric": "macro-f1"}]), records, store)
    assert job.replaces  # it has no weights, so it is trained again, for its old scores too
    assert {each.metric for each in job.run.evaluations} == {"accuracy", "macro-f1"}


def test_a_target_of_many_sets_logs_few_scores_unless_a_table_asks(monkeypatch, tmp_path):
    random = np.random.RandomState(0)
    names = CIFAR10.official["corrupted"]
    sets = {
        name: ImageArray(random.randint(3, size=4), random.randint(255, size=(4, 8, 8, 3), dtype="u1"))
        for name in names
    }
    monkeypatch.setattr(CIFAR10, "read", lambda *_: Domain(sets, ""))
    (run,) = make_plan([{"benchmark": "cifar10", "method": "erm", "image_size": 8}]).runs
    scorer = Scorer(run.spec, Dataset(run.spec.benchmark, tmp_path), Cache(tmp_path), Device.named("cpu"))
    model, passes = ConvNet(10, CIFAR10.normalisation), []
    model.classifier.bias.data[1] = 99
    model.register_forward_hook(lambda *_: passes.append(1))

    unasked = scorer.score(model, [accuracy := Evaluation("corrupted", None)])
    assert [key for key in unasked if not key.startswith("accuracy/")] == ["calibration-error/corrupted"]
    (table,) = scorer.class_tables().values()
    assert pd.read_csv(io.StringIO(table))["predicted"].tolist() == [0, 380, *[0] * 8]
    asked = scorer.score(model, [accuracy, accuracy._replace(metric="macro-f1")])
    worst = [metrics.f1_score(s.labels, [1] * 4, average="macro") for name, s in sets.items() if name.endswith("5")]
    assert asked["macro-f1/corrupted/level_5"] == pytest.approx(100 * np.mean(worst))
    assert len(passes) == 2 * 95


def test_the_papers_accuracies_never_stand_beside_another_metric():
    (usual,), (other,) = (
        make_plan(["table-01"], seeds=1, overrides=o).layouts for o in ([], ["scoring.metric=macro-f1"])
    )
    assert any(cell.published for cell in usual.cells)
    assert {cell.published for cell in other.cells} == {None}
    assert {key.metric for key in other.keys.values()} == {"macro-f1"}
    assert other.run_ids() == usual.run_ids()


@pytest.mark.parametrize(
    ("sweep", "message"),
    [
        ({"benchmark": "demo", "grid": {"scoring.metric": ["accuracy", "macro-f1"]}}, "cannot hold both"),
        ({"benchmark": "reid", "scoring.metric": "macro-f1"}, "show no accuracy"),
        ({"benchmark": "synthia", "recipe.sampler": "class-balanced"}, "have none"),
    ],
)
def test_what_would_mislead_is_refused(sweep, message):
    with pytest.raises(InputError, match=message):
        make_plan([sweep | {"method": "erm"}])


@given(st.lists(st.integers(0, 4), min_size=1, max_size=60), st.integers(0, 99))
def test_a_balanced_epoch_gives_every_class_its_share_and_repeats_images_evenly(labels, seed):
    order = epoch_order(torch.tensor(labels), "class-balanced", torch.Generator().manual_seed(seed)).tolist()
    sizes, drawn = Counter(labels), Counter(labels[index] for index in order)
    share = -(-len(labels) // len(sizes))
    assert len(order) == len(labels)
    assert all(share - len(sizes) < drawn[label] <= share for label in sizes)
    assert all(count <= -(-share // sizes[labels[index]]) for index, count in Counter(order).items())
