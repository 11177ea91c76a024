"""The first release's import paths give the same objects as today's."""

import importlib
import os
import subprocess
import sys

import pytest

from sdgbench.orchestrator.registry.catalog import ROLES
from tests.support import sdgbench

RELEASED = [
    *("perturbations.MixPatch", "perturbations.FeaturePerturbation", "models.Backbone"),
    *(f"orchestrator.{name}" for name in ("load_runs", "InputError", "Method", "Benchmark", "Setup", "Batch")),
    *("orchestrator.Domain", "orchestrator.ImageArray", "orchestrator.methods.cperb.CPerb"),
]
MOVED = ["orchestrator.methods.inner.Auxiliary", "orchestrator.benchmarks.recipe.Recipe", "models.generators.Generator"]
PARTS = [f"{part.__module__}.{part.__name__}" for catalog in ROLES.values() for part in catalog.classes.values()]


@pytest.mark.parametrize("path", dict.fromkeys([*RELEASED, *MOVED, *(part.partition(".")[2] for part in PARTS)]))
def test_an_old_path_gives_the_object_that_the_product_uses(path):
    module, _, name = path.rpartition(".")
    found = getattr(importlib.import_module(module), name)
    assert found.__module__.startswith("sdgbench.")
    assert found is getattr(importlib.import_module(found.__module__), name)


def test_a_module_that_never_existed_is_not_found():
    with pytest.raises(ModuleNotFoundError, match=r"orchestrator\.methods\.nothing"):
        importlib.import_module("orchestrator.methods.nothing")


@pytest.fixture
def project(tmp_path):
    (tmp_path / "models").mkdir()
    (tmp_path / "models/__init__.py").touch()
    (tmp_path / "models/resnet.py").write_text("OWNER = 'user'")
    return tmp_path


def test_a_users_models_stays_theirs(project):
    code = "import orchestrator.data, models.resnet; print(models.resnet.OWNER)"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=project, text=True) == "user\n"


@pytest.mark.slow
def test_an_old_plugin_finds_ours_although_the_users_models_comes_first(project):
    (project / "old.py").write_text(
        "import models.convnet, orchestrator.methods.inner\n"
        "from models import Backbone, generators\n"
        "from orchestrator.benchmarks.recipe import Recipe\n"
        "assert orchestrator.methods.inner.Auxiliary and generators.Generator\n"
        "class Mine(models.convnet.ConvNet, Backbone):\n"
        "    name = 'mine'\n"
    )
    env = os.environ | {"PYTHONPATH": os.pathsep.join([str(project), *sys.path])}
    assert "mine" in sdgbench("list", "backbones", "--plugin", "old.py", cwd=project, env=env).stdout
