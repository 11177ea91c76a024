import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.planning.plan import make_plan

HEAD = "benchmark: pacs\nmethod: cperb\n"
GRID = HEAD + "grid:\n  source: [photo, sketch]\n  split: [p2-ud-random, p4-equal]\n  lambda: [1, 5]\n"


def ids(path, **options):
    return sorted(run.spec.id for run in make_plan([path], **options).runs)


def settings(path, key, **options):
    return {run.rows[0][1]: run.spec.parameters().get(key) for run in make_plan([path], **options).runs}


@given(
    lambdas=st.lists(st.sampled_from([0.1, 1, 5, 50]), min_size=1),
    positions=st.lists(st.sampled_from(["conv1", "layer1", "layer4"]), min_size=1),
    sources=st.lists(st.sampled_from(["photo", "sketch", "cartoon"]), min_size=1),
    seeds=st.integers(1, 3),
)
def test_a_grid_is_the_product_of_its_distinct_values(lambdas, positions, sources, seeds):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "grid.yaml")
        path.write_text(f"{HEAD}grid: {{lambda: {lambdas}, position: {positions}, source: {sources}}}")
        plan = make_plan([str(path)], seeds=seeds)
    points = [
        tuple(run.spec.parameters()[key] for key in ("lambda", "position", "source", "seed")) for run in plan.runs
    ]
    assert sorted(points) == sorted(
        {(a, b, c, d) for a in lambdas for b in positions for c in sources for d in range(seeds)}
    )
    assert plan.layouts[0].run_ids() == {run.spec.id for run in plan.runs}


@pytest.mark.parametrize(
    "content",
    [
        GRID.encode("utf-8-sig"),
        GRID.encode("utf-16"),
        GRID.replace("\n", "\r\n").encode(),
        GRID.upper(),
        GRID.replace("[1, 5]", "[1e0, 5.0, '5', 1]"),
        GRID.replace("[photo, sketch]", "\n    - Sketch\n    - photo"),
        "---\n# mine\n" + GRID + "  position: layer2\n",
        GRID.replace("cperb", "{name: cperb, position: layer2}"),
    ],
)
def test_files_as_people_save_them_plan_the_same_runs(sweep_file, content):
    assert ids(sweep_file(content)) == ids(sweep_file(GRID, "clean.yaml"))


def test_later_wins_from_recipe_to_set(sweep_file):
    path = sweep_file(HEAD + "lambda: 2\nsteps: 7\nrows:\n  No: {}\n  1.0: {cperb.lambda: 3}\n")
    assert settings(path, "lambda") == {"No": 2, "1.0": 3}
    assert set(settings(path, "steps").values()) == {7}
    assert set(settings(path, "epochs").values()) == {None}
    assert set(settings(path, "steps", overrides=["epochs=2"]).values()) == {None}


def test_a_list_is_an_axis_only_under_grid(sweep_file):
    assert settings(sweep_file(HEAD + "feature: [dsu, mixpatch]"), "feature") == {"cperb": "dsu+mixpatch"}
    assert settings(sweep_file(HEAD + "grid: {feature: [dsu, [dsu, mixpatch]]}"), "feature") == {
        "feature=dsu": "dsu",
        "feature=dsu+mixpatch": "dsu+mixpatch",
    }


def test_rows_can_inherit_with_yaml_merges(sweep_file):
    path = sweep_file(HEAD + "rows:\n  a: &a {lambda: 1, lr: 0.1}\n  b: {<<: *a, lambda: 2}\n")
    assert settings(path, "lambda") == {"a": 1, "b": 2}
    assert settings(path, "lr") == {"a": 0.1, "b": 0.1}


def test_relative_weights_start_at_the_sweep_file(sweep_file, tmp_path):
    (tmp_path / "w.pth").write_bytes(b"weights")
    assert list(make_plan([sweep_file(HEAD + "weights: w.pth")]).weight_files.values()) == [tmp_path / "w.pth"]


@pytest.mark.parametrize("option", ["split=p9-equal,p4-equal", "mixpatch.split=[p9-equal, p4-equal]"])
def test_set_replaces_an_axis(sweep_file, option):
    assert set(settings(sweep_file(GRID), "split", overrides=[option]).values()) == {"p9-equal", "p4-equal"}


@pytest.mark.parametrize(
    ("sweep", "only", "runs"),
    [
        ("table-01", ["row=erm, CPerb"], 8),
        ("table-01", ["row=ERM", "source=Art,photo"], 2),
        ("table-01", ["source=photo", "source=sketch"], 30),
        ("table-02", ["consistency=false", "routes=O+I+F"], 4),
        ("pden-few-shot", ["row=PDEN", "shots=4"], 2),
        ("table-03", ["benchmark=cifar100"], 12),
        ("table-04", ["method=erm"], 4),
        ("table-05", ["split=P4-equal"], 4),
        ("full-grid", ["lambda=5.0", "position=layer3"], 32),
        ("full-grid", ["row=split=p4-equal, lambda=1, position=conv1"], 4),
    ],
)
def test_only_selects_runs_and_keeps_the_whole_table(sweep, only, runs):
    plan = make_plan([sweep], seeds=1, only=only)
    assert len(plan.runs) == runs
    assert plan.layouts == make_plan([sweep], seeds=1).layouts


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HEAD + "lamda: 1", "line 3: unknown key 'lamda'. Did you mean 'lambda'"),
        (HEAD + "lambda: 1\nlambda: 2", "line 4: 'lambda' is repeated"),
        (HEAD + "lambda: 1\nLambda: 2", "line 4: 'lambda' is repeated"),
        (HEAD + "lambda: [1, 2]", "under `grid`"),
        (HEAD + "lambda: -1", "greater than or equal to 0"),
        (HEAD + "lambda: nan", "finite"),
        (HEAD + "lr: 0,01", "lr cannot be '0,01'"),
        (HEAD + "weights:", "weights cannot be ''"),
        (HEAD + "weights: gone.pth", "cannot read the weights"),
        (HEAD + "epochs: 1\nsteps: 2", "steps clashes with epochs"),
        (HEAD + "epochs: none", "one of epochs and steps"),
        (HEAD + "position: layer5", "line 3: unknown position of resnet18 'layer5'"),
        (HEAD + "backbone: convnet\nposition: layer4", "line 4: unknown position of convnet"),
        (HEAD + "source: foto", "Did you mean 'photo'"),
        (HEAD + "feature: [dsu, dsu]", "different perturbations"),
        (HEAD + "feature: {name: dsu, split: p4-equal}", "unknown setting of dsu"),
        (HEAD + "grid: {lambda: []}", "no values"),
        (HEAD + "grid: {lambda: [1, 2]}\nrows: {a: {lambda: 3}}", "lambda clashes with lambda"),
        (HEAD + "grid: {split: [p4-equal], mixpatch.split: [p9-equal]}", "clashes"),
        (HEAD + "rows: {a: {source: photo}}", "all rows share the source"),
        (HEAD + "rows: {a: {}, CAD: {cited: true}}", "Did you mean 'CADA'"),
        (HEAD + "rows: {ERM: {}}\nbaseline: EMR", "Did you mean 'ERM'"),
        (HEAD + "scale: small\nsplit: p9-equal\nposition: layer4", "no run that can exist.*2 x 2"),
        ("benchmark: pacs\nmethod: erm\nsplit: p4-equl", "Did you mean 'p4-equal'"),
        ("benchmark: pacs\nmethod: erm\nrows: {DSU: {feature: dsu}}", "no route of the row 'DSU'"),
        (HEAD + "source: photo\ngrid: {source: sketch}", "repeated under `grid`"),
        (HEAD + "source: photo, sketch", "brackets"),
        ("benchmark: cifar10\nmethod: erm\nrows: {a: {}, b: {corruptions: computed}}", "all rows share the benchmark"),
        ("benchmark: pacs", "which method"),
        ("", "which benchmark"),
        ("- a", "must be a mapping"),
        (HEAD + "grid:\n\tlambda: 1", "line 4: not valid YAML"),
        (HEAD.encode() + "title: café".encode("cp1252"), "not UTF-8"),
        (HEAD + "title: &a [*a]", "nested more than"),
        pytest.param("[" * 5000, "nested more than", id="deep"),
        pytest.param("#" * 1_000_001, "larger than", id="large"),
        pytest.param(HEAD + f"seeds: 1000\ngrid: {{lambda: {list(range(30))}}}", "120,000 runs", id="many"),
    ],
)
def test_bad_files_name_the_cause(sweep_file, content, message):
    with pytest.raises(InputError, match=message):
        make_plan([sweep_file(content)])


def test_two_files_with_one_name_are_refused(sweep_file):
    with pytest.raises(InputError, match="two sweeps are called mine"):
        make_plan([sweep_file(GRID), sweep_file(HEAD, "mine.yml")])


def test_set_never_replaces_another_parts_axis(sweep_file):
    path = sweep_file(HEAD + "feature: mixstyle\ngrid: {mixstyle.alpha: [0.1, 0.3]}")
    options = ["feature=mixstyle+efdmix", "efdmix.alpha=0.5"]
    assert settings(path, "mixstyle.alpha", overrides=options) == settings(path, "mixstyle.alpha")


def test_a_file_extends_a_shipped_sweep(sweep_file):
    plan = make_plan([sweep_file("Extends: Table-12\nsource: photo\nseeds: 1\nrows: {Mine: {lambda: 1}}")])
    assert [(cell.row, cell.published) for cell in plan.layouts[0].cells] == [
        ("ERM", 40.5),
        ("CPerb (no shuffling)", 59.5),
        ("CPerb (shuffling)", 62.8),
        ("Mine", None),
    ]
    assert {run.spec.id for run in plan.runs[:3]} <= {run.spec.id for run in make_plan(["table-12"]).runs}
    assert len(make_plan([sweep_file("extends: full-grid\ngrid: {Lambda: 5}")]).runs) == 1152 // 6


@pytest.mark.parametrize(
    ("content", "key", "values"),
    [
        ("extends: table-03\nbenchmark: cifar10", "benchmark", {"cifar10"}),
        ("extends: full-grid\nlambda: 5", "lambda", {5}),
        ("extends: full-grid\nmixpatch.split: p4-equal", "split", {"p4-equal"}),
        ("extends: full-grid\ngrid: {mixpatch.split: [p4-equal]}", "split", {"p4-equal"}),
        ("extends: full-grid\nmethod: {name: cperb, lambda: 3, position: layer2}", "position", {"layer2"}),
        ("extends: full-grid\nsource: [photo, sketch]", "source", {"photo", "sketch"}),
        ("extends: figure-10\ngrid: {source: [photo]}", "source", {"photo"}),
        ("extends: table-07\ngrid: {seed: [1, 2]}", "seed", {1, 2}),
    ],
)
def test_an_extension_replaces_a_value_or_an_axis_with_either(sweep_file, content, key, values):
    assert {run.spec.parameters()[key] for run in make_plan([sweep_file(content)]).runs} == values


def test_a_caption_names_no_value_that_an_axis_replaced(sweep_file):
    (layout,) = make_plan([sweep_file(HEAD + "lr: 0.1\nsteps: 7\ngrid: {lr: [0.01, 0.02]}")]).layouts
    assert "has its own recipe: steps=7." in layout.description


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("extends: table-2", "line 1: unknown shipped sweep 'table-2'. Did you mean 'table-02'"),
        ("extends: table-12\nrows:\n  ERM: {}", "line 3: table-12 already has a row 'ERM'"),
        (HEAD + "figure: confusoin", "line 3: unknown figure 'confusoin'. Did you mean 'confusion'"),
        (HEAD + "figure: {name: confusion, target: photo}", "line 3: unknown target of photo"),
        (HEAD + "figure: generated", "line 3: cperb generates no domains"),
        ("benchmark: cifar10\nmethod: erm\nfigure: grad-cam", "line 3: the figure grad-cam needs"),
        (HEAD + "position: conv5", "line 3: unknown position of resnet18 'conv5'. Did you mean 'conv1'"),
        (
            HEAD + "grid:\n  position: [layer1, layer7]",
            "line 4: unknown position of resnet18 'layer7'. Did you mean 'layer",
        ),
    ],
)
def test_bad_extensions_figures_and_positions_name_their_line(sweep_file, content, message):
    with pytest.raises(InputError, match=message):
        make_plan([sweep_file(content)])
