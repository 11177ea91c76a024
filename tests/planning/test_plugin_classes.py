"""Parts that are given as classes: from a script, a notebook's cells, or a module of the user's project."""

import ast
import importlib
import itertools
import linecache
import pickle
import sys
import textwrap

import cloudpickle
import pytest
import torch

from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.methods.cperb import CPerb
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.planning.sweep import assignments
from sdgbench.orchestrator.registry import plugins
from sdgbench.orchestrator.registry.catalog import BACKBONES, METHODS, PERTURBATIONS

CELL = """
import dataclasses, enum, functools, typing
import numpy as np
import torch
from torchvision.transforms import v2
from sdgbench import FeaturePerturbation

OFFSET = 1
WEIGHTS = torch.tensor([1.0, 1.0])
TABLE = {"b": np.ones(2), "c": {"x", "y"}}
FLIP = v2.RandomHorizontalFlip(p=0.0)
UNUSED = 5
Spread = typing.Annotated[float, "positive"]

@dataclasses.dataclass(frozen=True)
class Options:
    power: int = 1

class Pair(typing.NamedTuple):
    left: int = 0

class Mode(enum.Enum):
    PLAIN = 0

@functools.cache
def factorial(n):
    return n * factorial(n - 1) if n else 1

@torch.no_grad()
def shifted(x, by=0):
    return x + OFFSET + by

def times(factor):
    return lambda x: x * factor

once, twice = times(1), times(2)
same, negated = (lambda x: x), (lambda x: -x)
chosen = same

def unrelated():
    return UNUSED

class Base(FeaturePerturbation):
    scale = 1

    @functools.cached_property
    def zero(self):
        return Pair().left + Mode.PLAIN.value

class Mine(Base):
    name = "mine"

    def __init__(self, *, spread: "Spread" = 0.5):
        super().__init__()

    def perturb(self, x):
        '''Adds one.'''
        x = chosen(once(shifted(FLIP(x)))) * WEIGHTS[0] * TABLE["b"][0] * factorial(1)
        return torch.relu(x) ** Options().power * self.scale + self.zero
"""
SWEEP = "{benchmark: demo, method: cperb, feature: mine, scale: smoke, seeds: 1}"
_CELL_NUMBERS = itertools.count()


class Notebook:
    """Runs cells as IPython does: a statement at a time, with the text in linecache and in no file."""

    def __init__(self):
        self.names = {"__name__": "__main__"}

    def run(self, text):
        filename = f"<cell-{next(_CELL_NUMBERS)}>"
        linecache.cache[filename] = (len(text), None, text.splitlines(keepends=True), filename)
        for statement in ast.parse(text).body:
            exec(compile(ast.Module([statement], []), filename, "exec"), self.names)
        return self.names.get("Mine")


@pytest.fixture
def spec_of(sweep_file):
    def plan(*items):
        plugins.load_all(items)
        return make_plan([sweep_file(SWEEP)]).runs[0].spec

    return plan


def output():
    return PERTURBATIONS["mine"]().perturb(torch.ones(1, 1, 1, 1)).item()


def as_on_a_worker(loaded):
    plugins.load_all(())
    plugins.load_all(pickle.loads(pickle.dumps(loaded)))


@pytest.mark.parametrize(
    "edit",
    [
        ("+ self.zero", "- self.zero"),
        ("OFFSET = 1", "OFFSET = 2"),
        ("[1.0, 1.0]", "[2.0, 1.0]"),
        ("np.ones(2)", "np.zeros(2)"),
        ("p=0.0", "p=1.0"),
        ("power: int = 1", "power: int = 2"),
        ("left: int = 0", "left: int = 1"),
        ("PLAIN = 0", "PLAIN = 1"),
        ("if n else 1", "if n else 2"),
        ("by=0", "by=1"),
        ("torch.no_grad()", "torch.enable_grad()"),
        ("times(1)", "times(3)"),
        ("chosen = same", "chosen = negated"),
        ("scale = 1", "scale = 2"),
    ],
    ids=lambda edit: edit[1],
)
def test_an_edit_to_anything_that_a_class_reaches_gives_new_ids(spec_of, edit):
    assert spec_of(Notebook().run(CELL)).id != spec_of(Notebook().run(CELL.replace(*edit))).id


@pytest.mark.parametrize(
    "edit",
    [
        ("UNUSED = 5", "UNUSED = 6"),
        ("return UNUSED", "return 0"),
        ("class Mine", "\n\n# Mine.\nclass Mine"),
        ("x + OFFSET + by", "(x  # moved\n + OFFSET + by)"),
        ("Adds one.", "Adds 1."),
        ('TABLE["b"]', "TABLE['b']"),
    ],
)
def test_comments_layout_and_unrelated_code_keep_the_ids(spec_of, edit):
    assert edit[0] in CELL
    assert spec_of(Notebook().run(CELL)).id == spec_of(Notebook().run(CELL.replace(*edit))).id


def test_a_class_has_the_same_digest_in_a_module_as_in_a_notebook(project, spec_of):
    (project / "mine.py").write_text(CELL)
    assert spec_of(importlib.import_module("mine").Mine).id == spec_of(Notebook().run(CELL)).id


def test_loading_and_using_a_class_change_neither_it_nor_its_subclass(spec_of):
    notebook, child = Notebook(), "class Child(Mine):\n    name = 'child'"
    mine = notebook.run(f"{CELL}\n{child}")
    members, first = dict(vars(mine)), plugins.load_all([notebook.names["Child"]])
    spec = spec_of(mine)
    assert output() == 2
    assert list(plugins.ORIGINS) == [mine]
    assert spec_of(mine).id == spec.id
    assert plugins.load_all([notebook.names["Child"]]) == first
    assert dict(vars(mine)) == members
    assert not cloudpickle.list_registry_pickle_by_value()


def test_a_copy_works_without_the_notebook_and_keeps_its_revision(spec_of):
    notebook = Notebook()
    mine = notebook.run(CELL)
    spec, loaded = spec_of(mine), plugins.load_all([mine])
    notebook.names.clear()
    as_on_a_worker(loaded)
    assert PERTURBATIONS["mine"] is not mine
    assert output() == 2
    assert spec_of(*pickle.loads(pickle.dumps(loaded))).id == spec.id


@pytest.mark.parametrize("later", [CELL.replace("OFFSET = 1", "OFFSET = 4"), "OFFSET = 4", "Base.scale = 2.5"], ids=len)
def test_an_earlier_plan_runs_its_own_code_after_a_cell_is_run_again(spec_of, later):
    notebook = Notebook()
    mine = notebook.run(CELL)
    old_spec, old = spec_of(mine), plugins.load_all([mine])
    new_spec = spec_of(notebook.run(later))
    new = plugins.load_all([notebook.names["Mine"]])
    assert output() == 5
    with pytest.raises(InputError, match="the code of mine is not what this run was planned with"):
        plugins.require(new, [old_spec])
    plugins.require(old, [old_spec])
    assert output() == 2
    plugins.require(new, [new_spec])
    assert output() == 5


def test_a_class_without_methods_follows_the_revision_of_its_shipped_base(monkeypatch):
    mine = Notebook().run(
        "from sdgbench.orchestrator.methods.cperb import CPerb\nclass Mine(CPerb):\n    name = 'mine'"
    )
    first = plugins.load_all([mine])
    assert METHODS["mine"] is mine
    monkeypatch.setattr(CPerb, "revision", CPerb.revision + 1)
    assert plugins.load_all([mine]) != first


def test_code_without_a_source_is_known_by_its_instructions(spec_of):
    def typed(text):
        exec(text, names := {"__name__": "__main__"})
        return spec_of(names["Mine"]).id

    assert typed(CELL) == typed(f"\n\n{CELL}") != typed(CELL.replace("+ self.zero", "- self.zero"))


def test_one_call_leaves_nothing_to_the_next(spec_of):
    spec_of(Notebook().run(CELL))
    assert assignments.choose_key("spread") == "spread"
    with pytest.raises(InputError, match="unknown perturbation 'mine'"):
        spec_of()
    with pytest.raises(InputError, match="unknown key 'spread'"):
        assignments.choose_key("spread")


def test_two_classes_of_one_name_are_refused_and_one_may_be_given_twice():
    mine = Notebook().run(CELL)
    assert plugins.load_all([mine, mine]) == plugins.load_all([mine])
    with pytest.raises(InputError, match="already a perturbation called 'mine'"):
        plugins.load_all([mine, Notebook().run(CELL.replace("OFFSET = 1", "OFFSET = 2"))])
    assert "mine" not in PERTURBATIONS.classes


@pytest.mark.parametrize(
    ("later", "message"),
    [
        ("import threading\nOFFSET = threading.Lock()", "Mine: perturb: shifted: func: OFFSET: this lock can neither"),
        ("def once(x):\n    return eval('x')", "once: it calls eval"),
        ("def once(x):\n    from tests import miniature", "once: it imports tests when it is called"),
        ("Mine = Base", "the class Base is no part"),
        ("Mine = Mine()", "a plugin is a path or a class"),
    ],
)
def test_what_cannot_be_identified_is_refused(later, message):
    with pytest.raises(InputError, match=message):
        plugins.load_all([Notebook().run(f"{CELL}\n{later}")])


def test_a_fault_names_its_cell_and_line():
    plugins.load_all([Notebook().run(CELL.replace("OFFSET = 1", "OFFSET = None"))])
    with pytest.raises(TypeError) as caught:
        output()
    line = CELL.splitlines().index("    return x + OFFSET + by") + 1
    assert f">, line {line}: TypeError" in plugins.blamed(caught.value)


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A folder on the import path, with a `models` of its own."""
    files = {
        "models/__init__.py": "import threading\nLOCK = threading.Lock()",
        "models/layers.py": "import torch\nclass Add(torch.nn.Module):\n  def forward(self, x):\n    return x + 1",
        "method.py": """
            import models.layers
            from sdgbench import FeaturePerturbation
            class Mine(FeaturePerturbation):
                name = "mine"
                def perturb(self, x):
                    return models.layers.Add()(x)
            """,
    }
    (tmp_path / "models").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(textwrap.dedent(text))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    ours = forget_project()
    yield tmp_path
    forget_project()
    sys.modules.update(ours)


def forget_project():
    return {n: sys.modules.pop(n) for n in list(sys.modules) if n.partition(".")[0] in ("models", "method", "mine")}


def test_a_class_travels_with_what_it_uses_of_the_users_models(project):
    loaded = plugins.load_all([importlib.import_module("method").Mine])
    forget_project()
    sys.path.remove(str(project))
    as_on_a_worker(loaded)
    assert output() == 2
    assert not forget_project()


def test_a_module_that_was_edited_is_refused_until_it_is_reloaded(project, spec_of):
    mine, file = importlib.import_module("method").Mine, project / "models/layers.py"
    first = spec_of(mine)
    file.write_text(f"# A comment changes nothing.\n{file.read_text()}")
    assert spec_of(mine).id == first.id
    file.write_text(file.read_text().replace("x + 1", "x + 2"))
    with pytest.raises(InputError, match=r"layers\.py has changed since Python read Add\.forward"):
        spec_of(mine)
    importlib.reload(sys.modules["models.layers"])
    assert spec_of(mine).id != first.id
    assert output() == 3


def test_a_class_that_is_changed_in_place_is_planned_as_it_is_now(sweep_file):
    notebook = Notebook()
    notebook.run(
        textwrap.dedent("""
        from sdgbench import FeaturePerturbation, Method, Position
        class Mine(FeaturePerturbation):
            name = "mine"
        class Own(Method):
            name = "own"
            def __init__(self, setup, *, gain: int = 1): ...
        def later(self, setup, *, gain: int = 2, place: Position = None): ...
        """)
    )
    mine, own = notebook.names["Mine"], notebook.names["Own"]

    def planned(sweep):
        plugins.load_all([mine, own])
        return make_plan([sweep_file(sweep)])

    sweep = "{benchmark: demo, method: own, backbone: resnet18, seeds: 1}"
    assert planned(sweep).runs[0].spec.method.settings == {"gain": 1}
    own.__init__ = notebook.names["later"]
    method = planned(sweep).runs[0].spec.method
    assert method.settings == {"gain": 2, "place": BACKBONES["resnet18"].default_position}

    assert planned(SWEEP).runs
    mine.smallest_map = (999, 999)
    with pytest.raises(InputError, match="needs 999 x 999"):
        planned(SWEEP)
