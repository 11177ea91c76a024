"""The manual's plugins, through the commands."""

import json

import pandas as pd
import pytest

from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.registry import plugins
from tests import miniature
from tests.support import sdgbench
from tests.test_docs import blocks, plugin_example

GAIN = plugin_example("class Gain")
(EXTENSION,) = blocks("yaml", "reference/plugins")
BIRDS = "benchmark: {name: folder, path: birds}\nmethod: cperb\n"
SEARCH = BIRDS + "feature: gain\ngrid: {spread: [0.1, 0.5], position: [layer1, layer2]}"
COMPARE = BIRDS + "baseline: CPerb\nrows: {ERM: {method: erm}, CPerb: {}, Gain: {feature: gain, spread: 0.5}}"


@pytest.fixture
def project(tmp_path):
    (tmp_path / "gain.py").write_bytes(b"\xef\xbb\xbf" + GAIN.replace("\n", "\r\n").encode())
    for name, content in {"search": SEARCH, "compare": COMPARE, "extension": EXTENSION}.items():
        (tmp_path / f"{name}.yaml").write_text(content)
    for number in range(40):
        miniature.image(
            tmp_path / "birds" / ["day", "night"][number % 2] / ["owl", "tit"][number // 20] / f"{number}.png"
        )
    return tmp_path


@pytest.mark.slow
def test_the_perturbation_leads_to_a_table_that_an_edit_outdates(project, command):
    quick = ("--scale", "smoke", "--only", "source=day", "--set", "backbone=convnet", "--set", "image_size=16")
    twice = ("--plugin", "gain.py", "--plugin", "./gain.py")
    done = command("run", "search.yaml", "compare.yaml", *twice, *quick, "--executor", "local")
    assert done.returncode == 0
    assert "the best settings" in done.stdout
    runs = json.loads(command("status", "--json").stdout)["runs"]
    searched = [run for run in runs if "gain.spread" in run and run["seed"] == 0]
    assert sorted((run["gain.spread"], run["position"]) for run in searched) == [
        (s, f"layer{n}") for s in (0.1, 0.5) for n in (1, 2)
    ]
    assert len({run["metrics"]["loss/consistency"] for run in searched}) == 4

    def shows_gain():
        assert command("report", "compare").returncode == 0
        return "measured" in set(pd.read_parquet("sdgbench-report/cells.parquet").query("row == 'Gain'")["state"])

    (project / "gain.py").write_text(f"# A comment changes nothing.\n{GAIN}")
    assert shows_gain()
    (project / "gain.py").write_text(GAIN.replace("1 +", "2 +"))
    assert not shows_gain()
    done = command("plan", "compare.yaml", "--plugin", "gain.py", *quick)
    assert "The code of gain has changed, or a file that its settings name" in done.stderr
    assert "6 stored, 3 to train" in done.stdout


def test_a_row_added_to_a_shipped_table_shares_its_runs(project, command):
    line = ("plan", "extension.yaml", "table-04", "--plugin", "gain.py", "--json")
    runs = json.loads(command(*line).stdout)["runs"]
    assert len(runs) == 3 * (36 + 4)
    assert {run["feature"] for run in runs if len(run["rows"]) == 1} == {"gain"}


@pytest.mark.slow
def test_the_documented_method_backbone_and_benchmark_learn_and_a_fault_names_its_line(project):
    code = plugin_example("(Benchmark)")
    (project / "models.py").write_text(code)
    (project / "gain.py").write_text(GAIN.replace("x[:, :, :1, :1]", "x[0, 0, :3, :2]"))
    rows = "{Noise: {method: noise, sigma: 0.05}, CPerb: {method: cperb}, Faulty: {method: cperb, feature: gain}}"
    (project / "s.yaml").write_text(f"benchmark: tints\nseeds: 1\nrows: {rows}")
    done = sdgbench(
        "run", "s.yaml", "--plugin", "models.py", "--plugin", "gain.py", "--retries", 0, cwd=project, status=1
    )
    assert f"{project / 'gain.py'}, line 16: RuntimeError" in done.stderr
    runs = json.loads(sdgbench("status", "--json", cwd=project).stdout)["runs"]
    assert [run["metrics"]["accuracy/source_val"] for run in runs if run["state"] == "finished"] == [100, 100]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (("self.spread = spread", "self.spread = sprad"), "gain.py, line 13: NameError"),
        (("super().__init__()", "pass"), "gain.py, line 11: this must call `super().__init__()`"),
    ],
)
def test_a_fault_in_a_constructor_stops_the_plan(project, command, change, message):
    (project / "gain.py").write_text(GAIN.replace(*change))
    done = command("plan", "search.yaml", "--plugin", "gain.py")
    assert done.returncode == 2
    assert message in done.stderr


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("x = 1", "defines no part"),
        ("x = 1\ny = (", "mine.py, line 2: SyntaxError"),
        ("import sys\nsys.exit()", r"mine.py, line 2: it called sys.exit\(\) on being imported"),
        ("raise SystemExit(3)", r"mine.py, line 1: it called sys.exit\(3\) on being imported"),
        ("import json\n\njson.loads('')", "mine.py, line 3: JSONDecodeError"),
        (
            "from sdgbench import Method\nclass A(Method): name = 'ERM'",
            "line 2: there is already a method called 'ERM'",
        ),
        ("from sdgbench import Method\nclass A(Method): name = 'a b'", "cannot name a method"),
    ],
)
def test_a_faulty_plugin_is_refused_with_its_line(tmp_path, code, message):
    (tmp_path / "mine.py").write_text(code)
    with pytest.raises(InputError, match=message):
        plugins.load_all([tmp_path / "mine.py"])
