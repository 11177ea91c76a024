"""sdgbench as it arrives: from a wheel, and in a shell."""

import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

from tests import miniature
from tests.support import sdgbench

ROOT = Path(__file__).parents[2]
PACKAGES = ["models", "orchestrator", "perturbations", "sweeps"]


def call(*line, cwd):
    done = subprocess.run(list(map(str, line)), cwd=cwd, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.slow
def test_the_wheel_runs_the_demo_and_a_table_beside_a_users_models_py(tmp_path):
    source, project, venv = (tmp_path / name for name in ("source", "project", "venv"))
    for name in [*PACKAGES, "sdgbench"]:
        shutil.copytree(ROOT / name, source / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    files = {f"sdgbench/{path.relative_to(source)}" for name in PACKAGES for path in (source / name).rglob("*.*")}
    call(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, cwd=source)
    shutil.rmtree(source)
    (wheel,) = tmp_path.glob("*.whl")
    assert files <= set(zipfile.ZipFile(wheel).namelist())

    call(sys.executable, "-m", "venv", "--without-pip", venv, cwd=tmp_path)
    call(sys.executable, "-m", "pip", "--python", venv / "bin/python", "install", "--no-deps", wheel, cwd=tmp_path)
    # The libraries are borrowed, to save gigabytes. The hook that finds the checkout is not run that way.
    (site,) = venv.glob("lib/*/site-packages")
    (site / "libraries.pth").write_text(sysconfig.get_path("purelib"))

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
