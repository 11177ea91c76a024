"""sdgbench as it arrives: from a wheel or a git URL, and in a shell."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests import miniature
from tests.support import sdgbench

ROOT = Path(__file__).parents[2]
PACKAGES = ["models", "orchestrator", "perturbations", "sweeps"]

SCRIPT = """
import sys

import sdgbench
from models.losses import entropy


class Confident(sdgbench.Method):
    name = "confident"

    def __init__(self, setup: sdgbench.Setup, *, weight: float = 0.1) -> None:
        super().__init__(setup)
        self.weight = weight

    def losses(self, batch: sdgbench.Batch):
        logits = self.model(batch.images)
        return {"total": self.cross_entropy(logits, batch.labels) + self.weight * entropy(logits)}


sweep = {"name": "own", "benchmark": "demo", "rows": {"ERM": {"method": "erm"}, "Mine": {"method": "confident"}}}
plan = sdgbench.plan(sweep, scale="smoke", seeds=1, plugins=[Confident])
assert sdgbench.run(plan, store="store", executor=sys.argv[1]).unfinished == []
cells = sdgbench.report("own", store="store", out="out").cells
assert {run for runs in cells["run_ids"] for run in runs} == {run.id for run in plan.runs}
print(sdgbench.__file__, *cells["row"].unique(), *cells["state"].unique(), sys.modules["models"].OWNER)
"""


def call(*line, cwd):
    """Without PYTHONPATH, which may lead to the checkout."""
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(list(map(str, line)), cwd=cwd, env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def source(tmp_path):
    folder = tmp_path / "source"
    for name in [*PACKAGES, "sdgbench"]:
        shutil.copytree(ROOT / name, folder / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    return folder


def wheel_of(source):
    call(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", source.parent, cwd=source)
    (wheel,) = source.parent.glob("*.whl")
    return wheel


def git_url_of(source):
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for line in (["init"], ["add", "."], ["commit", "--message", "All"]):
        call(*git, *line, cwd=source)
    return f"git+{source.as_uri()}"


def install(source, packaged, venv):
    """Checks that every file arrives, the data files too, and removes the source. Returns site-packages."""
    files = [path.relative_to(source) for name in PACKAGES for path in (source / name).rglob("*.*")]
    assert {".yaml", ".csv", ".json", ".html", ".txt"} <= {file.suffix for file in files}
    call(sys.executable, "-m", "venv", "--without-pip", venv, cwd=source)
    # The libraries are borrowed, to save gigabytes. The hook that finds the checkout is not run that way.
    (site,) = venv.glob("lib/*/site-packages")
    (site / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    options = ["--no-deps", "--no-build-isolation", "--no-index", "--ignore-installed"]
    call(venv / "bin/python", "-m", "pip", "install", *options, packaged(source), cwd=venv)
    shutil.rmtree(source)
    assert [file for file in [*files, "py.typed"] if not (site / "sdgbench" / file).is_file()] == []
    return site


@pytest.mark.slow
@pytest.mark.parametrize(("packaged", "executor"), [(wheel_of, "ray"), (git_url_of, "local")])
def test_a_script_trains_its_own_method_beside_its_own_models(source, tmp_path, packaged, executor):
    site, project = install(source, packaged, tmp_path / "venv"), tmp_path / "project"
    (project / "models").mkdir(parents=True)
    (project / "models/__init__.py").write_text("OWNER = 'theirs'")
    (project / "models/losses.py").write_text("def entropy(x):\n    return -(x.softmax(1) * x.log_softmax(1)).mean()")
    (project / "study.py").write_text(SCRIPT)
    printed = call(tmp_path / "venv/bin/python", "study.py", executor, cwd=project).split()
    assert printed == [str(site / "sdgbench/__init__.py"), "ERM", "Mine", "measured", "theirs"]
    assert "Mine" in (project / "out/index.html").read_text()


@pytest.mark.slow
def test_the_wheel_runs_the_demo_and_a_table_beside_a_users_models_py(source, tmp_path):
    project, venv = tmp_path / "project", tmp_path / "venv"
    site = install(source, wheel_of, venv)
    miniature.pacs(project / "data")
    (project / "models.py").write_text("raise ImportError('the models.py of the user')")
    command = venv / "bin/sdgbench"
    assert "CPerb" in call(command, "demo", "--scale", "smoke", "--seeds", 1, cwd=project)
    line = (
        "table-12",
        "--scale",
        "smoke",
        "--seeds",
        1,
        "--only",
        "source=photo",
        "--set",
        "batch_size=4",
        "--data",
        "data",
    )
    assert "CPerb (no shuffling)" in call(command, "run", *line, cwd=project)
    call(command, "report", cwd=project)
    assert "Published beside ours" in (project / "sdgbench-report/index.html").read_text()
    notebook = "import orchestrator; print(orchestrator.__file__, len(orchestrator.load_runs()))"
    assert call(venv / "bin/python", "-c", notebook, cwd=project).split() == [
        str(site / "orchestrator/__init__.py"),
        "7",
    ]


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("sdgbench ex", ["export"]),
        ("sdgbench run table-1", ["table-10", "table-11", "table-12"]),
        ("sdgbench plan mi", ["mine.yaml"]),
        ("sdgbench run demo --scale sm", ["small", "smoke"]),
        ("sdgbench report --sel", ["--select"]),
    ],
)
def test_the_shell_completes(tmp_path, typed, offered):
    (tmp_path / "mine.yaml").touch()
    asked = {"_SDGBENCH_COMPLETE": "complete_bash", "COMP_WORDS": typed, "COMP_CWORD": str(typed.count(" "))}
    assert sdgbench(cwd=tmp_path, env=os.environ | asked).stdout.split() == offered
