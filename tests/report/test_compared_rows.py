"""A sweep's `compare`, on predictions that are written by hand."""

import shutil

import numpy as np
import pytest

import sdgbench
from sdgbench.orchestrator.benchmarks.demo import Demo
from sdgbench.orchestrator.benchmarks.pacs import PACS
from sdgbench.orchestrator.evaluation.accuracy import Predictions
from sdgbench.orchestrator.evaluation.prediction_files import encode
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.report.statistics import mcnemar
from sdgbench.orchestrator.training.events import Finished, Progress
from tests import miniature
from tests.support import record_launch

ROWS = {"ERM": {"method": "erm"}, "<Mine>": {"method": "cperb"}}
PLAIN = {"name": "two", "benchmark": "demo", "seeds": 3, "rows": ROWS}
SWEEP = PLAIN | {"compare": ["ERM", "<Mine>"]}
SETS = {name: Demo().read(None, name).sets["test"] for name in ("colour", "faded", "shadow", "noisy")}


def outcome(run):
    """ERM gets every 3 wrong. The other row gets those right, and the first few 7s wrong: one more with each seed."""
    scores, files = {"accuracy/source_val": 50.0}, {}
    for name, images in SETS.items():
        predicted = images.labels.copy()
        if run.spec.method.name == "erm":
            predicted[images.labels == 3] = 8
        else:
            predicted[np.flatnonzero(images.labels == 7)[: run.spec.seed + 1]] = 1
        found = Predictions(images.labels, predicted, np.ones(len(images)))
        scores[f"accuracy/{name}"] = found.accuracy()
        files[f"predictions/{name}"] = encode(10, Demo.classes, {"test": (images, found)})
    return [Progress(5, 10, dict.fromkeys(scores, 60.0)), Finished(10, scores, predictions=files)]


@pytest.fixture
def stored(store):
    record_launch(store, make_plan(PLAIN), outcome)
    return store.folder


def lines(file):
    rows = [
        [cell.strip() for cell in line.split("|")[1:-1]] for line in file.read_text().splitlines() if line[:1] == "|"
    ]
    return rows[2:]


def test_it_counts_by_image_and_by_class_without_a_new_launch(stored, tmp_path):
    assert not sdgbench.report(SWEEP, store=stored, out=tmp_path).messages
    threes, sevens = (int((SETS["noisy"].labels == digit).sum()) for digit in (3, 7))
    gain = f"{100 * (threes - 2) / 497:+.1f}"
    *counts, p, over_seeds, seeds = lines(tmp_path / "fixed/two.md")[-1]
    assert (counts, seeds) == (["Plain", "Noisy", "497", f"{threes}.0", "2.0", gain], "3")
    assert p == over_seeds == "&lt; 0.001"
    classes = {name: rest for name, *rest in lines(tmp_path / "classes/two.md")}
    assert classes["3"] == ["0.0 ± 0.0", "100.0 ± 0.0", "+100.0"]
    assert classes["7"] == ["100.0 ± 0.0", f"{100 - 200 / sevens:.1f} ± {100 / sevens:.1f}", f"{-200 / sevens:.1f}"]
    page = (tmp_path / "index.html").read_text()
    assert (page.count("<b>3</b>, taken for 8"), page.count("<b>7</b>, taken for 1")) == (12, 4)
    assert "Images that &lt;Mine&gt; breaks" in page


def test_another_step_shows_no_predictions_of_the_last(stored, tmp_path):
    sdgbench.report(SWEEP, store=stored, out=tmp_path)
    sdgbench.report(SWEEP, store=stored, out=tmp_path, select="source-val")
    assert "predictions are not stored for the selected step" in (tmp_path / "fixed/two.md").read_text()
    assert not (tmp_path / "classes/two.md").exists()
    assert "taken for" not in (tmp_path / "index.html").read_text()


def test_no_mean_is_over_some_of_its_parts(stored, tmp_path):
    (file := next(stored.rglob("predictions-noisy-*"))).write_bytes(b"")
    assert file.name in " ".join(sdgbench.report(SWEEP, store=stored, out=tmp_path).messages)
    assert [line[2] for line in lines(tmp_path / "fixed/two.md")] == ["497", "497", "497", "not stored"]
    assert not (tmp_path / "classes/two.md").exists()
    shutil.rmtree(file.parent)
    sdgbench.report(SWEEP, store=stored, out=tmp_path)
    assert "4 pairs of a source and a target, predictions are not stored." in (tmp_path / "fixed/two.md").read_text()


def test_only_the_images_that_were_scored_are_shown(store, tiny_pacs, tmp_path):
    def told(run):
        scores, files = {}, {}
        for name in ("art_painting", "cartoon", "sketch"):
            images = PACS().read(tiny_pacs, name).sets["test"]
            found = Predictions(images.labels, images.labels * (run.spec.method.name != "erm"), np.ones(len(images)))
            scores[f"accuracy/{name}"] = found.accuracy()
            files[f"predictions/{name}"] = encode(1, PACS.classes, {"test": (images, found)})
        return Finished(1, scores, predictions=files)

    def page(data):
        sdgbench.report(sweep, store=store.folder, out=tmp_path / "out", data=data)
        return (tmp_path / "out/index.html").read_text()

    sweep = SWEEP | {"benchmark": "pacs", "source": "photo", "seeds": 1}
    record_launch(store, make_plan(sweep), told)
    assert page(tiny_pacs).count("taken for dog") == 12
    assert "The images are not at hand" in page(None)
    miniature.image(tiny_pacs / "pacs/images/sketch/dog/0.png", (9, 9))
    assert page(tiny_pacs).count("taken for dog") == 8


@pytest.mark.parametrize(
    ("compare", "message"),
    [(["ERM"], "two different rows"), (["ERM", "erm"], "two different rows"), (["ERM", "Other"], "unknown row")],
)
def test_bad_rows_are_refused_before_training(compare, message):
    with pytest.raises(sdgbench.InputError, match=message):
        sdgbench.plan(PLAIN | {"compare": compare})


def test_mcnemar_is_exact_and_counts_a_repeated_image_once():
    assert mcnemar([1] * 9 + [-1] + [0] * 50) == pytest.approx(2 * 11 / 1024)
    assert mcnemar([95] * 9 + [-95]) == pytest.approx(2 * 11 / 1024)
    assert mcnemar([2, 2, 1, -1, 0]) == pytest.approx(0.2059, abs=1e-4)  # a chi-squared of 16 / 10
    assert mcnemar([0, 0]) == 1
