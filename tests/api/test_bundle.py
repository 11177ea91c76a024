"""A bundle gives a stranger the author's table, and nothing of the author's machine."""

import json
import os
import re
import shlex
import shutil
from contextlib import chdir
from pathlib import Path

import pandas as pd
import pytest

import sdgbench
from sdgbench import InputError
from sdgbench.orchestrator.methods.erm import ERM
from sdgbench.orchestrator.tracking.files.train_folder import TrainFolder
from tests import miniature, support
from tests.support import LOCAL, in_process

AUTHOR = "ada-lovelace"
PLUGIN = """
import os
from pathlib import Path

import torch
from noise import SIGMA

from sdgbench import Method

if trace := os.environ.get("PLUGIN_TRACE"):
    Path(trace).touch()


class Mine(Method):
    name = "mine"

    def __init__(self, setup, *, weight: float = 1.0):
        super().__init__(setup)
        self.weight = weight

    def losses(self, batch):
        images = batch.images + self.weight * SIGMA * torch.randn_like(batch.images)
        return {"total": self.cross_entropy(self.model(images), batch.labels)}
"""
TINY = "benchmark: demo\nsteps: 4\nbatch_size: 8\neval_images: 32\nevaluations: 2\n"
MAIN = TINY + "seeds: 2\nrows:\n  ERM: {method: erm}\n  Mine: {method: mine, grid: {mine.weight: [1, 9]}}\n"
MAIN += "compare: [ERM, Mine]\ntable: {add_columns: [calibration_error, parameters, train_time]}\n"
ABLATION = TINY + "seeds: 1\nrows:\n  Slow: {settings_from: {sweep: ../main.yaml, row: Mine}, lr: 0.0003}\n"
PAIR = {"name": "pair", "benchmark": "demo", "seeds": 1, "steps": 2, "batch_size": 8, "eval_images": 16}
PAIR |= {"rows": {"ERM": {"method": "erm"}, "Slow": {"method": "erm", "lr": 0.0003}}}


def files(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def tables(report):
    return {name: content for name, content in files(report).items() if name.endswith((".tex", ".md", ".csv"))}


def commands(bundle):
    return [shlex.split(line) for line in re.findall(r"^sdgbench (.*)", (bundle / "README.md").read_text(), re.M)]


@pytest.fixture(scope="module")
def published(tmp_path_factory, empty_store):
    """The author's reports and bundles. The project itself is gone."""
    top = tmp_path_factory.mktemp("published")
    project = top / AUTHOR / "project"
    texts = {
        "code/mine.py": PLUGIN,
        "code/noise.py": "SIGMA = 0.5\n",
        "main.yaml": MAIN,
        "more/ablation.yaml": ABLATION,
    }
    for name, text in texts.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(text)
    shutil.copytree(empty_store, project / "sdgbench-store")
    in_process("run", "main.yaml", "more/ablation.yaml", "--plugin", "code/mine.py", *LOCAL, cwd=project, status=0)
    (project / "code/noise.py").write_text("HALF = 0.5\nSIGMA = HALF\n")
    in_process("accept", "main.yaml", "more/ablation.yaml", "--plugin", "code/mine.py", cwd=project, status=0)
    for sweep in ("main", "ablation"):
        in_process("report", sweep, "--out", top / f"{sweep}-report", cwd=project, status=0)
        in_process("bundle", sweep, "--out", top / sweep, cwd=project, status=0)
    in_process("bundle", "main.yaml", "--weights", "--out", top / "whole", cwd=project, status=0)
    sdgbench.load_predictions(store=project / "sdgbench-store").to_parquet(top / "predictions.parquet")
    shutil.rmtree(top / AUTHOR)
    return top


@pytest.fixture
def received(published, tmp_path, monkeypatch, empty_store):
    """Copies a bundle, beside an empty store."""
    monkeypatch.setenv("PLUGIN_TRACE", str(tmp_path / "executed"))

    def receive(name):
        bundle = shutil.copytree(published / name, tmp_path / name)
        shutil.copytree(empty_store, bundle / "sdgbench-store")
        return bundle

    return receive


def test_a_stranger_rebuilds_the_same_bytes_and_runs_none_of_its_code(published, tmp_path):
    bundle, home = shutil.copytree(published / "main", tmp_path / "download"), tmp_path / "home"
    home.mkdir()
    env = {name: value for name, value in os.environ.items() if not name.startswith(("SDGBENCH_", "XDG_"))}
    env |= {"HOME": str(home), "PLUGIN_TRACE": str(tmp_path / "executed"), "PYTHONPATH": str(Path(__file__).parents[2])}
    for line in commands(bundle)[:2]:
        support.sdgbench(*line, cwd=bundle, env=env)
    expected, rebuilt = tables(published / "main-report"), tables(bundle / "sdgbench-report")
    assert b"predictions are not stored" in rebuilt["fixed/main.md"]
    assert b"not stored" not in expected["fixed/main.md"] + expected["main.tex"]
    for name in [name for name in expected if name.startswith(("fixed/", "classes/"))]:  # these need predictions
        del expected[name]
        rebuilt.pop(name, None)
    assert b"Incomplete" not in expected["main.tex"]
    assert "winners/main.tex" in expected
    assert rebuilt == expected
    assert not (tmp_path / "executed").exists()


def test_it_is_text_and_names_neither_the_author_nor_a_folder(published):
    for name, content in (files(published / "ablation") | files(published / "main")).items():
        assert not re.search(rf"{AUTHOR}|{re.escape(str(published))}|mlflow\.user|\.\./project", content.decode()), name
    assert not any(AUTHOR.encode() in content for content in files(published / "whole").values())
    assert (published / "main/sweeps/main.yaml").read_text() == MAIN
    assert (published / "main/plugins/mine.py").read_text() == PLUGIN


def test_an_ablation_brings_its_search_and_the_accepted_edit(published, received, tmp_path):
    bundle = received("ablation")
    runs = [TrainFolder(bundle).read_run(run).parameters for run in TrainFolder(bundle).run_ids()]
    assert [(run["method"], run["seed"]) for run in runs] == [("mine", "0")] * 3  # two candidates, and the ablation
    in_process("merge", ".", cwd=bundle, status=0)
    in_process("report", "ablation", "--out", "listed", cwd=bundle, status=0)
    in_process("report", "sweeps/ablation.yaml", "--out", "named", cwd=bundle, status=0)
    assert not (tmp_path / "executed").exists()
    done = in_process("report", "ablation", "--plugin", "plugins/mine.py", "--out", "planned", cwd=bundle, status=0)
    assert (tmp_path / "executed").exists()
    assert "cannot be planned" not in done.stderr
    for report in ("listed", "planned"):
        assert tables(bundle / report) == tables(published / "ablation-report")
    # A file that the user names may belong to other code.
    assert "Shown as it was launched" in (bundle / "named/ablation.md").read_text()


def test_edited_code_gets_none_of_the_bundles_numbers(received):
    bundle = received("main")
    in_process("merge", ".", cwd=bundle, status=0)
    (bundle / "plugins/noise.py").write_text("SIGMA = 0.25\n")
    cells = sdgbench.report("main", plugins=bundle / "plugins/mine.py", store=bundle / "sdgbench-store").cells
    assert set(cells.dropna(subset="mean")["row"]) == {"ERM"}


def test_the_readme_retrains_one_run_and_shows_both_scores(received):
    bundle = received("main")
    merge, _, rerun = commands(bundle)
    folder, run_id = TrainFolder(bundle), rerun[-1]
    run = folder.read_run(run_id)
    scores = {key: value for key, value, _, step in run.points if step == 4}
    # As if the author's machine had given ten points more.
    run.points = [(key, value + 10 * key.startswith("accuracy"), *rest) for key, value, *rest in run.points]
    folder.write_run(run_id, run)
    in_process(*merge, cwd=bundle, status=0)
    done = in_process(*rerun, *LOCAL, cwd=bundle, status=0)
    assert "1 run: 0 stored, 1 to do." in done.stderr
    lines = [line.split()[1:] for line in done.stdout.splitlines() if line.startswith(run_id)]
    assert lines
    assert lines == [[key, f"{scores[key] + 10:.2f}", f"{scores[key]:.2f}", "-10.00"] for key, *_ in lines]


def test_weights_and_predictions_travel_only_when_asked_for(published, received):
    bundle = received("main")
    store = bundle / "sdgbench-store"
    assert not [name for name in files(published / "main") if name.endswith((".parquet", ".safetensors"))]
    sdgbench.merge(bundle, store=store)
    with pytest.raises(InputError, match="predictions are not stored"):
        sdgbench.load_predictions("main", store=store)
    assert len(sdgbench.merge(published / "whole", store=store).extended) == 6
    assert len(list(store.glob("weights/*.safetensors"))) == 6

    ours, theirs = sdgbench.load_predictions(store=store), pd.read_parquet(published / "predictions.parquet")
    for run, own in ours.groupby("run", observed=True):
        assert list(own["confidence"]) == list(theirs[theirs["run"] == run]["confidence"])
    assert ours["run"].nunique() == 6
    in_process("status", "--verify", cwd=bundle, status=0)
    in_process("report", "main", cwd=bundle, status=0)
    assert tables(bundle / "sdgbench-report") == tables(published / "main-report")


@pytest.fixture(scope="module")
def halves(tmp_path_factory):
    """Two `train` folders with one row each."""
    top = tmp_path_factory.mktemp("halves")
    (top / "pair.yaml").write_text(json.dumps({key: value for key, value in PAIR.items() if key != "name"}))
    for row in ("ERM", "Slow"):
        in_process("train", "pair.yaml", "--only", f"row={row}", "--out", row, cwd=top, status=0)
    return top


def test_bundling_again_adds_the_new_runs_and_changes_little_else(halves, tmp_path):
    out, before = tmp_path / "bundle", files(halves)
    first = sdgbench.bundle(PAIR, store=halves / "ERM", out=out)
    (out / "LICENSE").write_text("Ours")
    earlier = files(out)
    second = sdgbench.bundle(PAIR, store=halves / "Slow", out=out)
    assert (len(first.runs), second.runs, second.lacking) == (1, sorted(first.runs + first.lacking), [])
    changed = {name for name, content in files(out).items() if earlier.get(name) != content}
    assert changed == {"README.md", "bundle.txt", f"runs/{first.lacking[0]}/run.json"}
    assert earlier.keys() < (whole := files(out)).keys()
    sdgbench.bundle(PAIR, store=halves / "ERM", out=out)
    assert files(out) == whole
    assert files(halves) == before


def test_a_run_that_has_not_finished_stays_behind(halves, tmp_path):
    out, folder = tmp_path / "bundle", TrainFolder(shutil.copytree(halves / "Slow", tmp_path / "live"))
    (run_id,) = folder.run_ids()
    folder.write_run(run_id, folder.read_run(run_id).model_copy(update={"status": "RUNNING"}))
    with pytest.raises(InputError, match="has no finished run of pair"):
        sdgbench.bundle(PAIR, store=folder.folder, out=out)
    assert not out.exists()
    sdgbench.bundle(PAIR, store=halves / "ERM", out=out)
    assert sdgbench.bundle(PAIR, store=folder.folder, out=out).lacking == [run_id]


def test_no_last_copy_and_no_other_folder_is_overwritten(halves, tmp_path):
    out, fewer = tmp_path / "bundle", PAIR | {"rows": {"ERM": {"method": "erm"}}}
    for row in ("ERM", "Slow"):
        whole = sdgbench.bundle(PAIR, store=halves / row, out=out, weights=True)
    before = files(out)
    for sweep, store, into, message in [
        (PAIR, halves / "ERM", out, "Add --weights to keep them"),
        (fewer, halves / "ERM", out, "that neither these tables use nor the store has"),
        (fewer, out, out, "is the store to read"),
        (PAIR, halves / "ERM", halves / "Slow", "has files, and is no bundle"),
    ]:
        with pytest.raises(InputError, match=message):
            sdgbench.bundle(sweep, store=store, out=into)
    assert files(out) == before

    copy = shutil.copytree(out, tmp_path / "copy")
    (tmp_path / "notes.txt").touch()
    (out / "bundle.txt").write_text((out / "bundle.txt").read_text() + "../notes.txt\n")
    result = sdgbench.bundle(fewer, store=copy, out=out, weights=True)
    assert sorted(result.runs + result.removed) == whole.runs
    assert [path.name for path in (out / "runs").iterdir()] == result.runs
    assert [path.stem for path in (out / "weights").iterdir()] == result.runs
    assert (tmp_path / "notes.txt").exists()


def test_own_images_at_an_absolute_path_stay_behind_and_are_not_needed(tmp_path, store):
    project = tmp_path / AUTHOR
    for number in range(40):
        miniature.image(
            project / "birds" / ("day", "night")[number % 2] / ("owl", "tit")[number // 20] / f"{number}.png"
        )
    text = "# In {0}\nbenchmark:\n  name: folder\n  path: {0}/birds  # ours\n"
    text += "source: day\nseeds: 1\nrows:\n  ERM: {{method: erm}}\n"
    (project / "own.yaml").write_text(text.format(project))
    with chdir(project):
        in_process("train", "own.yaml", "--scale", "smoke", "--out", "out", cwd=project, status=0)
        sdgbench.bundle("own.yaml", store="out", out=tmp_path / "bundle")
        shutil.copytree(store.folder, "store")
        sdgbench.merge("out", store="store")
        expected = sdgbench.report("own.yaml", store="store").text
    birds = shutil.move(project / "birds", tmp_path / "birds")
    shutil.rmtree(project)
    assert not [name for name, content in files(tmp_path / "bundle").items() if AUTHOR.encode() in content]
    assert '  path: "../inputs/birds"  # ours\n' in (tmp_path / "bundle/sweeps/own.yaml").read_text()
    assert "`inputs/birds`" in (tmp_path / "bundle/README.md").read_text()

    sdgbench.merge(tmp_path / "bundle", store=store.folder)
    assert sdgbench.report("own", store=store.folder).text == expected
    shutil.copytree(birds, tmp_path / "bundle/inputs/birds")
    planned = sdgbench.report("own", store=store.folder)
    assert (planned.text, planned.messages) == (expected, [])


def test_code_that_names_the_home_folder_and_a_table_without_its_plugin_are_refused(received, tmp_path):
    bundle = received("main")
    with pytest.raises(InputError, match="main is not bundled"):
        sdgbench.bundle("main", store=bundle, out=tmp_path / "again")
    (bundle / "plugins/noise.py").write_text(f"HALF = 0.5\nSIGMA = HALF  # from /home/{AUTHOR}/notes\n")
    with pytest.raises(InputError, match=r"noise\.py, line 2, names a home folder"):
        sdgbench.bundle("main", plugins=bundle / "plugins/mine.py", store=bundle, out=tmp_path / "again")
    assert not (tmp_path / "again").exists()


def test_a_grid_with_an_override_is_rebuilt_and_retrained(tmp_path, store):
    grid = {key: value for key, value in PAIR.items() if key not in ("name", "rows")}
    (tmp_path / "grid.yaml").write_text(json.dumps(grid | {"grid": {"lr": [0.01, 0.1], "method": ["erm"]}}))
    in_process("train", "grid.yaml", "--set", "batch_size=4", "--out", "out", cwd=tmp_path, status=0)
    in_process("bundle", "grid.yaml", "--store", "out", "--out", "bundle", cwd=tmp_path, status=0)
    (tmp_path / "grid.yaml").unlink()
    merge, report, rerun = commands(bundle := tmp_path / "bundle")
    in_process(*merge, "--store", store.folder, cwd=bundle, status=0)
    shown = " ".join(in_process(*report, "--store", store.folder, cwd=bundle, status=0).stdout.split())
    assert "Overrides: batch_size=4." in shown
    assert "Incomplete" not in shown
    done = in_process(*rerun, "--store", store.folder, *LOCAL, cwd=bundle, status=0)
    assert {line.split()[-1] for line in done.stdout.splitlines() if line.startswith(rerun[-1])} == {"+0.00"}


def test_a_class_with_a_path_in_its_id_keeps_its_scores_and_predictions(tmp_path, empty_store):
    class Reader(ERM):
        name = "reader"

        def __init__(self, setup, *, table: Path):
            super().__init__(setup)

    (file := tmp_path / AUTHOR / "table.txt").parent.mkdir()
    file.write_text("1")
    sweep = PAIR | {"rows": {"Reader": {"method": "reader", "reader.table": file}}}
    ours, theirs = (shutil.copytree(empty_store, tmp_path / name) for name in ("ours", "theirs"))
    sdgbench.run(sweep, plugins=Reader, store=ours, executor="local", cpus_per_trial=1)
    expected = sdgbench.report(sweep, plugins=Reader, store=ours, out=tmp_path / "first")
    out = sdgbench.bundle(sweep, plugins=Reader, store=ours, out=tmp_path / "bundle", weights=True).folder
    assert not [name for name, content in files(out).items() if f"/{AUTHOR}/".encode() in content]
    assert re.search("passed as Python classes.*hold a path", (out / "README.md").read_text(), re.DOTALL)
    sdgbench.merge(out, store=theirs)
    assert sdgbench.report("pair", store=theirs, out=tmp_path / "second").cells.equals(expected.cells)
    assert tables(tmp_path / "second") == tables(tmp_path / "first")
    assert len(sdgbench.load_predictions(store=theirs)) == len(sdgbench.load_predictions(store=ours))


def test_a_figure_of_a_model_needs_weights_and_is_no_damage_without(tmp_path, empty_store):
    figure = {key: value for key, value in PAIR.items() if key != "name"} | {"figure": "confusion"}
    (tmp_path / "shown.yaml").write_text(json.dumps(figure | {"rows": {"ERM": {"method": "erm"}}}))
    in_process("train", "shown.yaml", "--out", "out", cwd=tmp_path, status=0)
    for weights in (False, True):
        sdgbench.bundle(tmp_path / "shown.yaml", store=tmp_path / "out", out=tmp_path / "bundle", weights=weights)
        store = shutil.copytree(empty_store, tmp_path / f"store-{weights}")
        sdgbench.merge(tmp_path / "bundle", store=store)
        in_process("status", "--verify", "--store", store, cwd=tmp_path, status=0)
        report = sdgbench.report("shown", store=store, out=store / "report")
        assert (store / "report/figures/shown.pdf").exists() == weights
        assert bool(report.messages) != weights
