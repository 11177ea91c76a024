"""A Python like that of many GPU machines: a checkout that is not installed, and only the packages listed here."""

import os
import subprocess
import sys
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
# As docs/clusters.md lists them.
PACKAGES = "torch torchvision timm pandas pyarrow PyYAML rich typer scipy scikit-learn pydantic"


def with_requirements(names):
    found, waiting = {}, list(names)
    while waiting:
        if (name := canonicalize_name(waiting.pop())) not in found:
            try:
                found[name] = distribution(name)
            except PackageNotFoundError:
                continue
            needs = map(Requirement, found[name].requires or ())
            waiting += [need.name for need in needs if not need.marker or need.marker.evaluate({"extra": ""})]
    return found


def bare_python(folder, *further):
    """Returns a function that runs it with some arguments, and checks its exit status."""
    packages = with_requirements([*PACKAGES.split(), *further])
    assert not packages.keys() & {"ray", "mlflow", "sqlalchemy", "matplotlib"}
    for package in packages.values():
        paths = (line.partition(",")[0] for line in package.read_text("RECORD").splitlines())
        for top in {path.partition("/")[0] for path in paths} - {"..", "__pycache__"}:
            if not (folder / top).exists():
                (folder / top).symlink_to(package.locate_file(top))

    def run(*arguments, cwd, status=0):
        env = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, [ROOT, folder]))}
        line = [sys.executable, "-S", *map(str, arguments)]
        done = subprocess.run(line, cwd=cwd, env=env, capture_output=True, text=True, timeout=1200, check=False)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run
