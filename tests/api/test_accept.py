"""An edit keeps a plugin's runs if, and only if, it changes nothing."""

import json
import pickle
import shutil
from unittest import mock

import pytest

import sdgbench
from sdgbench import InputError
from sdgbench.orchestrator.launch.acceptance import checker, comparison
from sdgbench.orchestrator.registry import plugins
from sdgbench.orchestrator.tracking.files.train_folder import TrainFolder
from tests.api.project import CODE, HARMLESS, LATE, PRODUCT, ROWS, SWEEP, Project
from tests.support import in_process
from tests.test_docs import plugin_example


def test_a_rename_a_docstring_and_a_neutral_option_keep_all_runs_and_take_more_seeds(project, capsys):
    ids, means = project.ids(), project.means()
    assert not ids & project.edit(HARMLESS).ids()
    result = project.accept()
    assert result.is_accepted
    assert set(result.kept) == ids == project.ids()
    assert len(result.compared) == 2  # one for each value of sigma
    assert "its losses over 6 steps, its scores and its final weights equal the stored ones" in result.compared[0]
    assert project.means() == means

    capsys.readouterr()
    project.run(seeds=3)
    assert "6 runs: 4 stored, 2 to do." in capsys.readouterr().err
    assert project.ids(seeds=3) == project.edit(CODE).ids(seeds=3)

    project.edit(HARMLESS)
    assert not ids & project.ids(overrides={"shift": 0.1})
    assert "Nothing to accept" in project.accept().summary
    # A second edit is compared anew, also with the seed that the first one trained.
    assert not ids & project.edit(HARMLESS.replace("jitter", "draw")).ids()
    assert len(project.accept(seeds=3).kept) == 6


def test_a_change_in_the_last_phase_is_refused_with_its_first_step(project):
    ids = project.ids()
    (project.folder / "own.yaml").write_text(json.dumps({key: SWEEP[key] for key in SWEEP.keys() - {"name"}}))
    project.edit(LATE)
    done = in_process("accept", "own.yaml", "--plugin", "mine.py", "--store", "store", cwd=project.folder, status=1)
    assert "the losses first differ at step 5: loss/total was" in done.stdout
    assert not ids & project.ids()
    assert not (project.folder / "sdgbench-accepted.json").exists()
    words = done.stdout.split("`")[3].split()[1:]
    assert '+        return {"total": loss if self.step < self.steps else 0.25 * loss}' in (
        in_process(*words, "--store", "store", cwd=project.folder, status=0).stdout
    )


@pytest.mark.parametrize(
    ("old", "new", "found"),
    [
        ("self.sigma * torch", "self.sigma**2 * torch", "first differ at step 1"),  # the same at the default
        ('Phase("last", 2)', 'Phase("last", 3)', "step"),
        # The last update alone, which no loss shows.
        ("0.5 * loss}", "0.5 * (loss + (self.step == 5) * (loss - loss.detach()))}", "at step 6 was"),
    ],
)
def test_a_change_that_the_cheapest_runs_losses_would_hide_is_refused(project, old, new, found):
    one_row = SWEEP | {"rows": {"Mine": ROWS["Mine"]}}
    result = project.edit(CODE.replace(old, new)).accept(one_row)
    assert not result.is_accepted
    assert found in result.summary


def test_a_kind_of_run_that_was_not_compared_is_not_kept(project):
    ids = project.ids(PRODUCT)
    project.edit(CODE.replace("(1 + noise)", "(1 - noise)"))
    assert not project.accept([SWEEP, PRODUCT]).is_accepted
    assert project.accept().is_accepted
    assert not ids & project.ids(PRODUCT)


def test_a_value_that_no_stored_run_had_belongs_to_the_edited_version(project, capsys):
    halved = PRODUCT | {"rows": PRODUCT["rows"] | {"Half": PRODUCT["rows"]["Product"] | {"sigma": 0.5}}}
    stored, ids = project.ids(PRODUCT), project.ids(halved)
    squared = CODE.replace("self.sigma * torch", "self.sigma**2 * torch")  # the same at the one stored value
    assert project.edit(squared).accept(halved).is_accepted
    assert project.ids(halved) & ids == stored
    project.run(halved)
    assert "The edit of mine is accepted for some of these runs." in capsys.readouterr().err
    assert len(project.edit(squared.replace("noise", "jitter")).accept(halved).kept) == 2
    assert "Half" not in project.edit(CODE).means(halved)


def test_a_search_is_accepted_with_the_ablation_of_its_winner(project, capsys):
    rows = {"Mine": {"method": "mine", "search": {"draws": 2}}, "None": {"settings_from": {"row": "Mine"}, "sigma": 0}}
    project.run(sweep := SWEEP | {"seeds": 1, "rows": rows})
    assert not project.edit(CODE.replace("self.sigma * torch", "(self.sigma or 1) * torch")).accept(sweep).is_accepted
    assert len(project.edit(HARMLESS).accept(sweep).kept) == 3
    capsys.readouterr()
    project.run(sweep)
    assert "3 runs: 3 stored, 0 to do." in capsys.readouterr().err


def test_an_edit_that_only_saves_a_diverged_run_is_refused(project):
    sweep = SWEEP | {"seeds": 1, "rows": ROWS | {"Wild": {"method": "mine", "sigma": 1e39}}}
    project.run(sweep)
    assert "divergence by step 1" in " ".join(project.edit(HARMLESS).accept(sweep).compared)
    result = project.edit(CODE.replace("self.sigma * torch", "min(self.sigma, 9) * torch")).accept(sweep)
    assert "at step 1 it diverges with the earlier code, and goes on with the edit" in result.summary


def test_the_latest_version_is_compared_unless_another_is_named(project):
    ids, first = project.ids(), project.versions()[0].id
    project.edit(LATE).run(seeds=1)
    assert not project.edit(HARMLESS).accept().is_accepted
    assert set(project.accept(against=first).kept) == ids


def test_another_default_or_a_damaged_record_is_an_error(project):
    with pytest.raises(InputError, match="no finished run of an earlier version"):
        project.edit(CODE.replace('"add"):', '"other"):')).accept()
    (project.folder / "sdgbench-accepted.json").write_text("<<<<<<< HEAD")
    with pytest.raises(InputError, match=r"sdgbench-accepted\.json is damaged"):
        project.ids()


def test_a_package_takes_its_record_along(project, tmp_path):
    package = project.folder / "mylab"
    package.mkdir()
    (package / "__init__.py").write_text("from .method import Mine")
    (package / "method.py").write_text(HARMLESS)
    assert project.accept(plugins=package).is_accepted
    assert project.ids(plugins=shutil.move(package, tmp_path / "moved")) == project.ids()


def test_a_backbone_a_benchmark_and_a_perturbation_are_accepted_and_have_versions(project):
    code = plugin_example("(Benchmark)") + plugin_example("class Gain")
    rows = {"Gain": {"method": "cperb", "feature": "gain"}, "Noise": {"method": "noise"}}
    sweep = {"name": "parts", "benchmark": "tints", "steps": 3, "seeds": 1, "rows": rows}
    project.edit(code).run(sweep)
    means, first = project.means(sweep), sdgbench.versions("gain", store=project.store)[0].id
    assert not project.edit(code.replace("nn.ReLU()", "nn.Tanh()")).accept(sweep).is_accepted
    with pytest.raises(InputError, match="this is not the tints data"):
        project.edit(code.replace("else 40", "else 41")).accept(sweep)
    assert project.edit(code.replace("noisy", "blurred")).accept(sweep, only={"row": "Gain"}).is_accepted
    assert project.means(sweep) == {"Gain": means["Gain"]}
    assert project.means(sweep | {"rows": {name: row | {"version": first} for name, row in rows.items()}}) == means


def test_a_file_that_a_setting_names_must_be_unchanged(project):
    code = "from pathlib import Path\n" + CODE.replace('"add"):', '"add", table: Path):')
    (table := project.folder / "table.txt").write_text("1")
    sweep = PRODUCT | {"mine.table": str(table), "source": "plain+colour"}
    project.edit(code).run(sweep)
    project.edit(code.replace("noise", "jitter"))
    table.write_text("2")
    with pytest.raises(InputError, match="another content of a file"):
        project.accept(sweep)
    table.write_text("1")
    assert len(project.accept(sweep).kept) == 1


def cell(code):
    exec(code, names := {"__name__": "notebook"})
    return names["Mine"]


def test_a_class_in_a_notebook_is_accepted_or_refused(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    project.run(plugins=cell(CODE), seeds=1)
    ids = project.ids(plugins=cell(CODE))
    assert "first differ at step 5" in project.accept(plugins=cell(LATE)).summary
    assert project.accept(plugins=cell(HARMLESS)).is_accepted
    assert project.ids(plugins=cell(HARMLESS)) == ids
    # A worker gets the acceptance with the code.
    plan = sdgbench.plan(SWEEP, plugins=cell(HARMLESS))
    plugins.load_all(())
    plugins.require(pickle.loads(pickle.dumps(plan.plugins)), [run.spec for run in plan.planned.runs])


def test_a_class_that_moves_into_a_file_keeps_its_runs(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    project.run(PRODUCT, plugins=cell(LATE))
    assert set(project.edit(LATE).accept(PRODUCT).kept) == project.ids(PRODUCT, plugins=cell(LATE))


@pytest.mark.parametrize("as_class", [False, True])
def test_a_search_space_is_in_no_id_unless_training_reads_it(project, as_class, monkeypatch):
    monkeypatch.chdir(project.folder)

    def ids(space, code=CODE):
        if space:
            code = code.replace("Method, Phase", "Method, Phase, Around, Choice")
            code = code.replace('name = "mine"', f'name = "mine"\n    search_space = {space}')
        sweep = SWEEP | {"seeds": 1, "rows": {"Mine": {"method": "mine", "search": {"draws": 4}}}}
        return project.edit(code).ids(sweep, **{"plugins": cell(code)} if as_class else {})

    narrow = ids('{"sigma": Around(3)}')
    assert len(narrow & ids('{"sigma": Around(10)}')) == len(narrow & ids("")) == 1  # draw 0
    assert narrow == ids('{"sigma": Around(3), "mode": Choice(("add",))}')
    reading = CODE.replace("0.5 * loss", "len(self.search_space) * loss")
    assert not ids('{"sigma": Around(3)}', reading) & ids('{"sigma": Around(3), "mode": Choice(("add",))}', reading)


def test_runs_whose_ids_hold_the_search_space_are_kept_without_training(project):
    project.edit(CODE.replace('name = "mine"', 'name = "mine"\n    search_space = {}').replace("noise", "eps"))
    with mock.patch("sdgbench.orchestrator.registry.plugins.search_spaces.strip", return_value=False):
        project.run(PRODUCT)
        ids = project.ids(PRODUCT)
    assert ids != project.ids(PRODUCT)
    with mock.patch.object(comparison, "train", side_effect=AssertionError):
        assert set(project.accept(PRODUCT).kept) == ids


def test_runs_of_a_gpu_are_checked_against_the_users_own_earlier_code(tmp_path, monkeypatch):
    monkeypatch.setattr(checker, "SHORT_STEPS", 3)
    monkeypatch.setattr(comparison, "SHORT_STEPS", 3)
    project = Project(tmp_path).edit(CODE)
    (sweep := tmp_path / "own.yaml").write_text("benchmark: demo\nmethod: mine\nscale: smoke\nsteps: 8\n")
    in_process("train", sweep, "--plugin", "mine.py", "--out", "store", "--cpus-per-trial", 1, cwd=tmp_path, status=0)
    folder = TrainFolder(project.store)
    (run_id,) = folder.run_ids()
    run = folder.read_run(run_id)
    folder.write_run(run_id, run.model_copy(update={"tags": run.tags | {"sdgbench.hardware.device": "cuda"}}))
    old = shutil.copy(project.file, tmp_path / "old.py")

    project.edit(LATE)
    with mock.patch("torch.cuda.is_available", return_value=False), pytest.raises(InputError, match="finds none here"):
        project.accept(sweep)
    with pytest.raises(InputError, match="stored code is never run"):
        project.accept(sweep, device="cpu")
    with pytest.raises(InputError, match="--before gives is other code"):
        project.accept(sweep, device="cpu", before=project.file)
    assert "first differ at step 4" in project.accept(sweep, device="cpu", before=old).summary
    past_the_short_run = CODE.replace(
        "        return {", "        loss = loss * (1 + (self.step > 6))\n        return {"
    )
    assert "first differ at step 8" in project.edit(past_the_short_run).accept(sweep, device="cpu", before=old).summary

    project.git("init")
    project.git("add", "old.py")
    result = project.edit(HARMLESS).accept(sweep, device="cpu")
    assert result.kept == [run_id]
    assert "a shortened run on the CPU in deterministic mode, and agree in its losses over 5 steps" in str(result)
