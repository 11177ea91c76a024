from pathlib import Path

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.methods.erm import ERM
from sdgbench.orchestrator.planning.plan import make_plan

HEAD = {"benchmark": "pacs", "method": "cperb"}


def identity(plan):
    return [run.spec.id for run in plan.runs], [(layout.variant, layout.overrides) for layout in plan.layouts]


def test_a_dict_and_a_path_plan_what_the_equal_file_does(sweep_file):
    sweep = HEAD | {
        "weights": None,
        "flip": False,
        "grid": {"lr": [1e-5, 0.1], "source": ["photo"]},
        "rows": {"ERM": {"method": "erm"}, "No": None, 2: {"feature": ["dsu", {"name": "mixpatch", "eps": 1}]}},
    }
    file = sweep_file(yaml.safe_dump(sweep, sort_keys=False))
    plan, expected = make_plan([sweep | {"name": "mine"}]), make_plan([file])
    assert len(plan.runs) == 18
    assert identity(plan) == identity(expected) == identity(make_plan(Path(file)))


def test_a_dict_takes_arrays_ranges_classes_and_paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("w.pth").write_bytes(b"weights")
    grid = {"lr": np.array([0.5, 0.25]), "seed": range(2), "source": ("photo",)}
    plan = make_plan(HEAD | {"method": ERM, "weights": Path("w.pth"), "grid": grid})
    found = [(run.spec.method.name, run.spec.seed, run.spec.recipe.settings["lr"]) for run in plan.runs]
    assert found == [("erm", 0, 0.5), ("erm", 0, 0.25), ("erm", 1, 0.5), ("erm", 1, 0.25)]
    assert list(plan.weight_files.values()) == [tmp_path / "w.pth"]
    assert plan.layouts[0].sweep == "sweep"


@given(lr=st.floats(1e-9, 10), flip=st.booleans(), lambdas=st.lists(st.integers(0, 9), min_size=1, max_size=2))
def test_mappings_give_the_variant_of_the_equal_command_line(lr, flip, lambdas):
    sweep = HEAD | {"source": "photo", "grid": {"lambda": [1, 5]}}
    values = {"lr": lr, "flip": flip, "lambda": lambdas, "weights": None, "routes": ["O", "F"]}
    typed = [f"lr={lr}", f"flip={flip}", f"lambda={','.join(map(str, lambdas))}", "weights=none", "routes=O+F"]
    values["feature"], typed = (
        {"name": "mixpatch", "shuffle": False},
        [*typed, "feature=mixpatch", "mixpatch.shuffle=no"],
    )
    assert identity(make_plan(sweep, overrides=values)) == identity(make_plan(sweep, overrides=typed))


def test_only_takes_rows_whose_names_hold_commas():
    sweep = HEAD | {"seeds": 1, "rows": {"a": {"lambda": 1}, "b": {"lambda": 2}, "a, b": {"lambda": 3}, "c": {}}}
    plan = make_plan(sweep, only={"row": ["a, b", "c"], "source": "photo", "seed": 0})
    assert [run.rows[0][1] for run in plan.runs] == ["a, b", "c"]


def circular():
    values = []
    values.append(values)
    return values


@pytest.mark.parametrize(
    ("sweeps", "options", "message"),
    [
        (HEAD | {"grid": {"lamda": [1]}}, {}, r"sweep\['grid'\]\['lamda'\]: unknown key 'lamda'. Did you mean"),
        (HEAD | {"lambda": float("nan")}, {}, "finite"),
        (HEAD | {"steps": True}, {}, "steps cannot be 'true'"),
        (HEAD | {"lambda": {1, 2}}, {}, r"sweep\['lambda'\]: a value is .* not set"),
        (HEAD | {"lambda": circular()}, {}, "nested more than"),
        (HEAD | {"name": "../up"}, {}, "cannot name a table's files"),
        (HEAD | {"seed": range(1001)}, {}, "1,001 seeds; a sweep may have 1,000"),
        (HEAD, {"overrides": {"seed": range(1501)}}, "1,501 seeds"),
        (HEAD, {"seeds": 0}, "seeds cannot be 0"),
        (HEAD, {"only": {"row": []}}, "takes a value or a list"),
        ([HEAD, HEAD | {"lambda": 1}], {}, "Give each dict its own `name`"),
        ([3], {}, "a sweep is a shipped name, a path or a dict"),
        ([], {}, "no sweep"),
        (Path("table-01"), {}, "cannot read the sweep file"),
    ],
)
def test_bad_values_name_the_cause(sweeps, options, message):
    with pytest.raises(InputError, match=message):
        make_plan(sweeps, **options)
