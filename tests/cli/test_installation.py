"""sdgbench as it arrives: from a wheel, a git URL or a zip, and in a shell."""

import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

from sdgbench import __version__
from tests.support import sdgbench
from tests.test_version import commit_all, copy_version_to, git

ROOT = Path(__file__).parents[2]
PACKAGES = ["models", "orchestrator", "perturbations", "sweeps"]

SCRIPT = """
import sdgbench
from models.resnet import entropy


class Confident(sdgbench.Method):
    name = "confident"

    def __init__(self, setup: sdgbench.Setup, *, weight: float = 0.1) -> None:
        super().__init__(setup)
        self.weight = weight

    def losses(self, batch: sdgbench.Batch):
        logits = self.model(batch.images)
        return {"total": self.cross_entropy(logits, batch.labels) + self.weight * entropy(logits)}


sweep = {"name": "own", "benchmark": "demo", "rows": {"Class": {"method": "confident"}, "File": {"method": "timid"}}}
plan = sdgbench.plan(sweep, scale="smoke", seeds=1, plugins=[Confident, "timid.py"])
assert sdgbench.run(plan, store="store", max_concurrent=1).unfinished == []
cells = sdgbench.report("own", store="store", out="out").cells
assert {run for runs in cells["run_ids"] for run in runs} == {run.id for run in plan.runs}
print(sdgbench.__file__, *cells["row"].unique(), *cells["state"].unique())
"""
PLUGIN = """
from models.resnet import entropy
from sdgbench import Method


class Timid(Method):
    name = "timid"

    def losses(self, batch):
        logits = self.model(batch.images)
        return {"total": self.cross_entropy(logits, batch.labels) - 0.1 * entropy(logits)}
"""
JOIN = """
from sdgbench import InputError
from sdgbench.orchestrator.execution.ray.connection import joined_ray

try:
    joined_ray("no address").__enter__()
except InputError as error:
    print(error)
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
    commit_all(copy_version_to(folder))
    return folder


def wheel_of(source):
    call(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", source.parent, cwd=source)
    (wheel,) = source.parent.glob("*.whl")
    return wheel


def git_url_of(source):
    return f"git+{source.as_uri()}"


def zip_of(source):
    git(source, "archive", "--prefix=sdgbench-main/", "--output", "../main.zip", "HEAD")
    return source.parent / "main.zip"


def install(venv, *what):
    """Returns site-packages."""
    call(sys.executable, "-m", "venv", "--without-pip", venv, cwd=venv.parent)
    # The libraries are borrowed, to save gigabytes. The hook that finds the checkout is not run that way.
    (site,) = venv.glob("lib/*/site-packages")
    (site / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    options = ["--no-deps", "--no-build-isolation", "--no-index", "--ignore-installed", "--no-compile"]
    call(venv / "bin/python", "-m", "pip", "install", "--disable-pip-version-check", *options, *what, cwd=venv)
    return site


@pytest.mark.slow
@pytest.mark.parametrize(("packaged", "knows_commit"), [(wheel_of, False), (git_url_of, True), (zip_of, True)])
def test_a_sweep_runs_through_ray_beside_the_users_own_models(source, tmp_path, packaged, knows_commit):
    venv, project, head = tmp_path / "venv", tmp_path / "project", git(source, "rev-parse", "HEAD")
    files = [path.relative_to(source) for name in PACKAGES for path in (source / name).rglob("*.*")]
    assert {".yaml", ".csv", ".json", ".html", ".txt"} <= {file.suffix for file in files}
    site = install(venv, packaged(source))
    shutil.rmtree(source)
    assert [file for file in [*files, "py.typed"] if not (site / "sdgbench" / file).is_file()] == []
    assert {path.name for path in site.iterdir()} == {"sdgbench", f"sdgbench-{__version__}.dist-info", "libraries.pth"}
    said = call(venv / "bin/sdgbench", "--version", cwd=tmp_path).strip()
    assert said == (f"sdgbench {__version__} (commit {head})" if knows_commit else f"sdgbench {__version__}")

    (project / "models").mkdir(parents=True)  # without an __init__.py, so any installed `models` would hide it
    (project / "models/resnet.py").write_text("def entropy(x):\n    return -(x.softmax(1) * x.log_softmax(1)).mean()")
    (project / "timid.py").write_text(PLUGIN)
    (project / "study.py").write_text(SCRIPT)
    printed = call(venv / "bin/python", "study.py", cwd=project).split()
    assert printed == [str(site / "sdgbench/__init__.py"), "Class", "File", "measured"]
    assert "File" in (project / "out/index.html").read_text()


@pytest.mark.slow
def test_an_editable_checkout_without_its_links_starts_and_joins_no_cluster(source, tmp_path):
    with zipfile.ZipFile(zip_of(source)) as archive:
        archive.extractall(tmp_path)  # which writes each link as a text file
    venv = tmp_path / "venv"
    install(venv, "--editable", tmp_path / "sdgbench-main")
    assert git(source, "rev-parse", "HEAD") in call(venv / "bin/sdgbench", "--version", cwd=venv)
    assert "has lost its links to models, orchestrator" in call(venv / "bin/python", "-c", JOIN, cwd=venv)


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
