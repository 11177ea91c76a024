"""pyproject.toml admits only what can work, and what MLflow may change lies in one file."""

import ast
import tomllib
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
BOUNDS = {canonicalize_name(each.name): each.specifier for each in map(Requirement, PROJECT["dependencies"])}
PINS = [line.split("==") for line in (ROOT / "constraints.txt").read_text().splitlines() if not line.startswith("#")]
TESTED = {canonicalize_name(name): Version(version) for name, version in PINS}

PUBLIC = {"mlflow", "mlflow.entities", "mlflow.exceptions"}
WITHOUT_SQL = {"sqlalchemy.URL", "sqlalchemy.exc.SQLAlchemyError"}


def internals_used(path):
    nodes = list(ast.walk(ast.parse(path.read_text())))
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [f"{n.module}.{alias.name}" for n in nodes if isinstance(n, ast.ImportFrom) for alias in n.names]
    sql = [name for name in names if name.startswith(("sqlalchemy", "alembic", "sqlite3")) and name not in WITHOUT_SQL]
    private = [
        name
        for name in names
        if name.partition(".")[0] == "mlflow" and (name.rpartition(".")[0] not in PUBLIC or "._" in name)
    ]
    # Such as `client._tracking_client`. Only `tracking` ever holds an object of MLflow's.
    attributes = [
        ast.unparse(node)
        for node in nodes
        if isinstance(node, ast.Attribute) and path.parent.name == "tracking" and ast.unparse(node.value) != "self"
        if node.attr.startswith("_") and not node.attr.startswith("__") and node.attr not in ("_asdict", "_replace")
    ]
    return sql + private + attributes


def test_one_file_has_all_sql_and_private_names_of_mlflow():
    found = {path.name: used for path in (ROOT / "orchestrator").rglob("*.py") if (used := internals_used(path))}
    assert sorted(found) == ["internals.py"], found


@pytest.mark.parametrize("name", ["mlflow", "ray"])
def test_a_library_whose_internals_we_use_is_bound_to_the_tested_minor_version(name):
    major, minor, _ = TESTED[name].release
    assert Version(metadata.version(name)).release[:2] == (major, minor)
    others = [f"{major}.{minor - 1}.99", f"{major}.{minor + 1}.0", f"{major}.{minor + 9}.0", f"{major + 1}.0.0"]
    assert list(BOUNDS[name].filter(others)) == []


def test_every_bound_admits_the_tested_version():
    assert [name for name, bound in BOUNDS.items() if TESTED[name] not in bound] == []


@pytest.mark.parametrize("pinned", ["mlflow", "ray"])
def test_no_lower_bound_is_below_what_a_pinned_library_needs(pinned):
    for need in map(Requirement, metadata.requires(pinned)):
        if not need.marker or need.marker.evaluate({"extra": "tune", "python_version": "3.11"}):
            lowest = [each.version for each in BOUNDS.get(canonicalize_name(need.name), []) if each.operator == ">="]
            assert all(version in need.specifier for version in lowest), need


def test_ray_supports_every_python_that_is_admitted():
    admitted = SpecifierSet(PROJECT["requires-python"])
    classifiers = metadata.metadata("ray").get_all("Classifier")
    pythons = [f"3.{minor}" for minor in range(30) if f"3.{minor}.9" in admitted]
    assert pythons
    assert [python for python in pythons if f"Programming Language :: Python :: {python}" not in classifiers] == []
