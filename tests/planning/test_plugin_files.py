"""Plugins of several files, packages, the files that settings name, and what a later load does to an earlier one."""

import ast
import hashlib
import importlib.util
import io
import json
import pickle
import shutil
import sys
import textwrap
from pathlib import Path
from types import ModuleType

import pytest
import torch

from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.registry import plugins
from sdgbench.orchestrator.registry.catalog import PERTURBATIONS

PART = """
from sdgbench import FeaturePerturbation
class Mine(FeaturePerturbation):
    name = "mine"
    def perturb(self, x):
        return x * factor()
"""
FACTOR = "def factor():\n    return 2"
# Each is what --plugin is given, and the files. The last of them holds FACTOR.
LAYOUTS = {
    "beside": ("mine.py", {"mine.py": f"from helper import factor{PART}", "helper.py": FACTOR}),
    "through another": (
        "mine.py",
        {"mine.py": f"from a import *{PART}", "a.py": "from b import factor", "b.py": FACTOR},
    ),
    "in a function": ("mine.py", {"mine.py": f"def factor():\n import b\n return b.factor(){PART}", "b.py": FACTOR}),
    "in a folder": ("mine.py", {"mine.py": f"import lib.b\nfactor = lib.b.factor{PART}", "lib/b.py": FACTOR}),
    "own models": ("mine.py", {"mine.py": f"from .models.b import factor{PART}", "models/b.py": FACTOR}),
    "bare models": ("mine.py", {"mine.py": f"from models.resnet import factor{PART}", "models/resnet.py": FACTOR}),
    "imported part": ("all.py", {"all.py": "from a import Mine", "a.py": f"from b import *{PART}", "b.py": FACTOR}),
    "package": (
        "mine",
        {
            "mine/__init__.py": "from . import part",
            "mine/part.py": f"from .models import factor{PART}",
            "mine/models/__init__.py": "from mine.models.b import factor",
            "mine/models/b.py": FACTOR,
        },
    ),
    "computed name": (
        "mine",
        {
            "mine/__init__.py": f"import importlib\nfactor = importlib.import_module('.b', __name__).factor{PART}",
            "mine/b.py": FACTOR,
        },
    ),
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text))


@pytest.fixture
def plan_with(sweep_file):
    def plan(*items, more="feature: mine"):
        plugins.load_all(items)
        return make_plan([sweep_file(f"{{benchmark: demo, method: cperb, scale: smoke, seeds: 1, {more}}}")])

    return plan


def output(name="mine"):
    return PERTURBATIONS[name]().perturb(torch.ones(1)).item()


@pytest.mark.parametrize(("given", "files"), LAYOUTS.values(), ids=LAYOUTS)
def test_every_file_of_a_plugin_counts_in_its_ids_and_travels(tmp_path, plan_with, given, files):
    write(folder := tmp_path / "one", files)
    first = plan_with(folder / given)
    carried = pickle.dumps(plugins.load_all([str(folder / given)]))
    assert output() == 2

    write(folder, {"unrelated.py": "x = 1", list(files)[-1]: f"# A comment.\n{FACTOR}"})
    assert plan_with(shutil.copytree(folder, tmp_path / "two") / given).runs[0].spec.id == first.runs[0].spec.id

    write(folder, {list(files)[-1]: FACTOR.replace("2", "3")})
    assert plan_with(folder / given).runs[0].spec.id != first.runs[0].spec.id
    assert output() == 3

    shutil.rmtree(folder)
    plugins.require(pickle.loads(carried), [first.runs[0].spec])
    assert output() == 2


def test_a_file_beside_a_plugin_counts_although_it_is_on_the_path_and_imported(tmp_path, plan_with, monkeypatch):
    given, files = LAYOUTS["beside"]
    write(tmp_path, files)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "helper", theirs := ModuleType("helper"))
    plan_with(tmp_path / given)
    assert output() == 2
    assert sys.modules["helper"] is theirs


def test_files_beside_a_plugin_hide_no_library_and_none_of_ours(tmp_path, plan_with):
    names = ["torch", "json", "colorsys", "sdgbench"]
    write(tmp_path, {"mine.py": f"import {', '.join(names)}\n{FACTOR}{PART}"})
    alone = plan_with(tmp_path / "mine.py")
    write(tmp_path, {f"{name}.py": "raise ValueError" for name in names})
    assert plan_with(tmp_path / "mine.py").runs[0].spec.id == alone.runs[0].spec.id


def test_two_plugins_each_have_their_own_helper(tmp_path):
    for name, factor in {"a": "2", "b": "3"}.items():
        files = {
            "p.py": f"from helper import factor{PART}".replace("mine", name),
            "helper.py": FACTOR.replace("2", factor),
        }
        write(tmp_path / name, files)
    plugins.load_all([tmp_path / "a/p.py", tmp_path / "b/p.py"])
    assert (output("a"), output("b")) == (2, 3)


def test_a_part_that_another_plugin_imports_keeps_its_ids(tmp_path, plan_with):
    write(tmp_path, {"a.py": FACTOR + PART, "b.py": "from a import Mine\nclass Other(Mine):\n    name = 'other'"})
    alone = plan_with(tmp_path / "a.py")
    assert plan_with(tmp_path / "b.py", tmp_path / "a.py").runs[0].spec.id == alone.runs[0].spec.id
    assert output("other") == 2


def test_two_plugins_with_one_name_are_refused_together(tmp_path):
    write(tmp_path, {"a.py": PART, "b.py": PART})
    with pytest.raises(InputError, match=r"b\.py, line 3: there is already a perturbation called 'mine'"):
        plugins.load_all([tmp_path / "a.py", tmp_path / "b.py"])


@pytest.mark.parametrize(
    ("start", "file", "is_on_path"),
    [
        ("from far_helper import factor", "far_helper.py", True),
        ("from far_package.inner import factor", "far_package/inner.py", True),
        ("def factor():\n import far_helper\n return far_helper.factor()", "far_helper.py", True),
        ("import importlib\nfactor = importlib.import_module('far_' + 'helper').factor", "far_helper.py", True),
        ("import sys\nsys.path.append(LIB)\nfrom far_helper import factor", "far_helper.py", False),
    ],
)
def test_a_module_from_elsewhere_counts_and_travels(tmp_path, monkeypatch, plan_with, start, file, is_on_path):
    def planned_id():
        monkeypatch.setattr(sys, "path", [*path, str(tmp_path / "lib")] if is_on_path else list(path))
        return plan_with(tmp_path / "mine.py").runs[0].spec.id

    path = list(sys.path)
    write(tmp_path, {"mine.py": start.replace("LIB", repr(str(tmp_path / "lib"))) + PART, f"lib/{file}": FACTOR})
    try:
        first, carried = planned_id(), pickle.dumps(plugins.load_all([tmp_path / "mine.py"]))
        write(tmp_path, {f"lib/{file}": FACTOR.replace("2", "3")})
        assert (planned_id() == first, output()) == (False, 3)
        write(tmp_path, {f"lib/{file}": FACTOR})
        assert planned_id() == first
    finally:
        sys.modules.pop("far_helper", None)
    shutil.rmtree(tmp_path / "lib")
    plugins.load_all(pickle.loads(carried))
    assert output() == 2


def test_a_library_that_pip_put_on_the_path_does_not_count(tmp_path, monkeypatch):
    files = {"lib/far_library.py": FACTOR, "lib/far-1.dist-info/RECORD": "far_library.py,,"}
    write(tmp_path, files | {"mine.py": f"def factor():\n import far_library{PART}"})
    monkeypatch.syspath_prepend(tmp_path / "lib")
    assert plugins.load_all([tmp_path / "mine.py"])[0].filenames == [str(tmp_path / "mine.py")]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"mine/part.py": PART}, "a folder without an __init__.py"),
        ({"mine/__init__.py": "", "mine/part.py": PART}, "imports no part"),
        ({"mine/__init__.py": "from . import b", "mine/b.py": "\nx = ("}, "b.py, line 2: SyntaxError"),
        ({"mine/__init__.py": "from . import b", "mine/b.py": "\n1 / 0"}, "b.py, line 2: ZeroDivisionError"),
    ],
)
def test_a_faulty_package_is_refused(tmp_path, files, message):
    write(tmp_path, files)
    with pytest.raises(InputError, match=message):
        plugins.load_all([tmp_path / "mine"])


@pytest.mark.parametrize("annotation", ["Path", "Path | None", "tuple[Path, ...]"])
@pytest.mark.parametrize(("named", "file"), [("table.txt", "table.txt"), ("tables", "tables/deep/table.txt")])
def test_what_a_setting_names_counts_in_the_ids_and_arrives_as_a_path(tmp_path, plan_with, annotation, named, file):
    constructor = (
        f"    def __init__(self, *, table: {annotation}):\n        super().__init__()\n        self.got = table"
    )
    write(tmp_path, {"mine.py": f"from pathlib import Path{PART}{constructor}", file: "1"})
    more = f"feature: {{name: mine, table: {tmp_path / named}}}"
    first, loaded = plan_with(tmp_path / "mine.py", more=more), plugins.load_all([tmp_path / "mine.py"])
    assert named not in " ".join(first.layouts[0].given("--plugin")).replace(str(tmp_path), "")
    assert PERTURBATIONS.build(first.runs[0].spec.features[0]).got in (tmp_path / named, (tmp_path / named,))

    write(tmp_path, {file: "2"})
    assert plan_with(*loaded, more=more).runs[0].spec.id != first.runs[0].spec.id
    with pytest.raises(InputError, match=f"or the content of .*{named}, is not what this run was planned with"):
        plugins.require(loaded, [first.runs[0].spec])

    write(tmp_path, {file: "1", "tables/.DS_Store": "", "tables/__pycache__/a.pyc": ""})
    plugins.require(loaded, [first.runs[0].spec])


def test_a_subclass_in_one_file_keeps_its_stored_revision(tmp_path, plan_with):
    def mixed(inherited):
        text = json.dumps([ast.unparse(ast.parse(code)), inherited], separators=(",", ":"))
        return int(hashlib.sha256(text.encode()).hexdigest()[:12], 16)

    code = f"{PART}class Child(Mine):\n    name = 'child'\nclass Own(Mine):\n    name = 'own'\n    revision = 7"
    write(tmp_path, {"mine.py": code})
    for _ in range(2):
        features = plan_with(tmp_path / "mine.py", more="feature: [mine, child, own]").runs[0].spec.features
        assert [part.revision for part in features] == [mixed(1), mixed(mixed(1)), mixed(7)]


@pytest.mark.parametrize(
    ("folder", "name"), [("models", "Backbone"), ("orchestrator", "Method"), ("perturbations", "MixPatch")]
)
def test_an_import_from_a_folder_of_the_repository_is_told_the_right_one(tmp_path, folder, name):
    write(tmp_path, {"mine.py": f"from {folder} import {name}"})
    with pytest.raises(InputError, match=rf"mine.py, line 1: .*`from sdgbench import {name}`"):
        plugins.load_all([tmp_path / "mine.py"])


def test_an_edit_to_a_methods_presets_takes_effect(tmp_path, sweep_file):
    code = """
        from sdgbench import Method
        class Mine(Method):
            name = "mine"
            presets = {"demo": {"gain": GAIN}}
            def __init__(self, setup, *, gain: int = 0): ...
        """
    for gain in (1, 2):
        write(tmp_path, {"mine.py": code.replace("GAIN", str(gain))})
        plugins.load_all([tmp_path / "mine.py"])
        assert make_plan([sweep_file("{benchmark: demo, method: mine}")]).runs[0].spec.method.settings == {"gain": gain}


def test_a_breakpoint_shows_the_lines_that_run(tmp_path, monkeypatch):
    import pdb

    write(
        tmp_path,
        {
            "mine.py": f"from helper import factor{PART}",
            "helper.py": FACTOR.replace("return", "breakpoint()\n    return"),
        },
    )
    plugins.load_all([tmp_path / "mine.py"])
    (tmp_path / "helper.py").unlink()
    debugger = pdb.Pdb(
        stdin=io.StringIO("ll\nup\ncontinue\n"), stdout=(shown := io.StringIO()), nosigint=True, readrc=False
    )
    monkeypatch.setattr(sys, "breakpointhook", lambda: debugger.set_trace(sys._getframe(1)))
    assert output() == 2
    assert all(line in shown.getvalue() for line in ("def factor():", "return 2", "-> return x * factor()"))


@pytest.mark.parametrize("given", ["mine.py", "lab"])
@pytest.mark.parametrize("prefix", ["__name__", "'lab'"])
def test_a_package_finds_its_own_modules_also_where_its_files_are_not(tmp_path, monkeypatch, given, prefix):
    registry = f"""
import importlib, pkgutil
TERMS = []
for found in pkgutil.walk_packages(__path__, __name__ + "."):
    importlib.import_module({prefix} + found.name.removeprefix(__name__))
def factor():
    return int("".join(TERMS))
"""
    terms = {"lab/a.py": 1, "lab/b/__init__.py": 2, "lab/b/c.py": 3, "lab/d.py": 4, "lab/no_package/e.py": 5}
    files = {name: f"from lab import TERMS\nTERMS.append('{digit}')" for name, digit in terms.items()}
    files |= {"lab/__init__.py": registry + PART * (given == "lab"), "mine.py": f"from lab import factor{PART}"}
    write(folder := tmp_path / "project", files)
    monkeypatch.syspath_prepend(folder)
    carried = plugins.FilePlugin.read(folder / given)
    write(folder, {"lab/d.py": "x = 1"})
    assert plugins.FilePlugin.read(folder / given).code != carried.code

    shutil.rmtree(folder)
    plugins.load_all([carried])
    assert output() == 1234


def test_a_package_reads_its_data_files(tmp_path):
    code = """
        import importlib.resources, pathlib, pkgutil
        def factor():
            found = importlib.resources.files(__name__), pathlib.Path(__path__[0])
            return int(pkgutil.get_data(__name__, "n") + b"".join((each / "n").read_bytes() for each in found))
        """
    write(tmp_path, {"mine.py": f"from lab import factor{PART}", "lab/__init__.py": code, "lab/n": "7"})
    plugins.load_all([tmp_path / "mine.py"])
    assert output() == 777


def test_a_compiled_extension_is_imported_or_missed_by_name(tmp_path):
    compiled = Path(importlib.util.find_spec("markupsafe._speedups").origin)
    code = (
        "try:\n from . import _speedups\nexcept ImportError:\n pass\nfactor = lambda: len(_speedups._escape_inner('<'))"
    )
    for folder in (tmp_path / "here", tmp_path / "gone"):
        write(folder, {"mine.py": f"from lab import factor{PART}", "lab/__init__.py": code})
        shutil.copy(compiled, folder / "lab")
    plugins.load_all([tmp_path / "here/mine.py"])
    assert output() == len("&lt;")

    carried = plugins.FilePlugin.read(tmp_path / "gone/mine.py")
    shutil.rmtree(tmp_path / "gone")
    with pytest.raises(InputError, match=f"{compiled.name} is missing"):
        plugins.load_all([carried])


@pytest.mark.parametrize("module", ["_speedups", "kernels._speedups"])
def test_a_rebuilt_extension_makes_other_runs_and_never_trains_under_the_old_id(tmp_path, monkeypatch, module):
    compiled = Path(importlib.util.find_spec("markupsafe._speedups").origin)
    write(tmp_path, {"mine.py": f"import {module}\nfactor = lambda: len({module}._escape_inner('<')){PART}"})
    (folder := tmp_path.joinpath("lib", *module.split(".")[:-1])).mkdir(parents=True)
    shutil.copy(compiled, folder)
    monkeypatch.syspath_prepend(tmp_path / "lib")
    (first,) = plugins.load_all([tmp_path / "mine.py"])
    sys.modules.pop(module, None)
    assert output() == len("&lt;")

    (folder / compiled.name).unlink()  # writing into a loaded library would crash this process
    (folder / compiled.name).write_bytes(compiled.read_bytes() + b"\0")
    assert plugins.FilePlugin.read(tmp_path / "mine.py").code != first.code
    with pytest.raises(InputError, match="not the build that the runs were planned with"):
        plugins.load_all([first])
    with pytest.raises(InputError, match="was rebuilt"):
        plugins.load_all([tmp_path / "mine.py"])


def test_a_file_that_a_plugin_writes_is_refused_until_it_is_outside_the_id(tmp_path, plan_with):
    code = f"from pathlib import Path{PART}    def __init__(self, *, log: Path):\n        super().__init__()"
    write(tmp_path, {"mine.py": code, "outside.py": f"{code}\n    outside_id = ('log',)"})
    more = f"feature: {{name: mine, log: {tmp_path / 'log'}}}"
    inside, outside = (plan_with(tmp_path / name, more=more).runs[0].spec for name in ("mine.py", "outside.py"))

    write(tmp_path, {"log": "a step"})
    plugins.require(plugins.load_all([tmp_path / "outside.py"]), [outside])
    with pytest.raises(InputError, match="If mine writes it, list the setting in the class's `outside_id`"):
        plugins.require(plugins.load_all([tmp_path / "mine.py"]), [inside])
