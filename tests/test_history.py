"""Stored runs keep their ids while they would train alike, and only then."""

import ast
import pkgutil
import sys
from dataclasses import replace
from importlib import import_module

import pytest
from torch import nn

from sdgbench import MixPatch, Setup
from sdgbench.orchestrator import history
from sdgbench.orchestrator.methods.erm import ERM
from sdgbench.orchestrator.methods.pden import PDEN
from sdgbench.orchestrator.registry import plugins
from sdgbench.orchestrator.registry.catalog import METHODS, setting_owners
from sdgbench.orchestrator.registry.plugins.changed_defaults import used_in
from sdgbench.orchestrator.registry.revisions import REVISIONS
from sdgbench.orchestrator.registry.settings import added_settings
from tests.planning.support import plug, spec_of

HEAD = """
import sdgbench
from sdgbench import FeaturePerturbation, MixPatch, Position
from sdgbench.orchestrator.methods.cperb import CPerb
from sdgbench.orchestrator.methods.pden import PDEN
"""
WRAPPING = """
class Mine(FeaturePerturbation):
    name = "mine"
    def perturb(self, x):
        return {}(x)
"""
SUBCLASS = """
class Mine({}):
    name = "mine"
    def __init__(self, {}):
        super().__init__({})
"""
# Each plugin, and whether it trains differently since a default changed.
PLUGINS = {
    "calls MixPatch": (WRAPPING.format("MixPatch()"), True),
    "calls it through the package": (WRAPPING.format("sdgbench.MixPatch()"), True),
    "finds it in a list": ("KINDS = [MixPatch]" + WRAPPING.format("KINDS[0]()"), True),
    "calls a subclass": ("class Own(MixPatch): pass" + WRAPPING.format("Own()"), True),
    "inherits the scope": (SUBCLASS.format("MixPatch", "", ""), True),
    "has the scope as a setting": (SUBCLASS.format("MixPatch", "*, scope: str = 'image'", "scope=scope"), False),
    "inherits the position": (SUBCLASS.format("CPerb", "setup", "setup"), True),
    "has the position": (SUBCLASS.format("CPerb", "s, *, position: Position = None", "s, position=position"), False),
    "keeps the position to itself": (SUBCLASS.format("CPerb", "s, *, position: Position = None", "s"), True),
    "keeps the scope to itself": (SUBCLASS.format("MixPatch", "*, scope: str = 'image'", ""), True),
    "uses neither": (WRAPPING.format("abs"), False),
}


@pytest.mark.parametrize(("path", "added"), history.ADDED_SETTINGS.items())
def test_an_entry_names_settings_of_a_shipped_class(path, added):
    cls = pkgutil.resolve_name(path)
    parts = [part for _, part in setting_owners() if issubclass(part, cls)]
    assert f"{cls.__module__}.{cls.__qualname__}" == path
    assert any(added.keys() <= added_settings(part).keys() for part in parts)


def test_a_spec_that_was_stored_before_a_setting_was_added_has_the_id_and_the_build_of_the_old_value():
    today, old = (spec_of({"method": "rsc", "colour_view": value}) for value in (True, False))
    settings = {name: value for name, value in today.method.settings.items() if name != "colour_view"}
    stored = replace(today, method=replace(today.method, settings=settings))
    assert stored.id == old.id != today.id
    assert METHODS.build(stored.method, Setup(nn.Identity(), nn.Identity(), True)).colour_view is False


def test_a_users_constructor_has_no_history():
    class Inheriting(MixPatch):
        name = "inheriting"

    class Own(MixPatch):
        name = "own"

        def __init__(self, *, detach: bool = False):
            super().__init__()

    plug(Inheriting, Own)
    features = spec_of({"method": "cperb", "feature": ["inheriting", "own"]}).features
    assert ["detach" in part.hashed for part in features] == [False, True]


def test_the_constructor_builds_the_mixpatch_that_sweeps_train():
    assert MixPatch().scope == spec_of({"method": "cperb"}).features[0].settings["scope"] == "batch"


@pytest.fixture
def revision_of(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)

    def load(code, kind="file"):
        (tmp_path / "my_history.py").write_text(HEAD + code)
        plugins.load_all([tmp_path / "my_history.py" if kind == "file" else import_module("my_history").Mine])
        (revision,) = REVISIONS.values()
        return revision

    yield load
    sys.modules.pop("my_history", None)


@pytest.mark.parametrize("kind", ["file", "class"])
@pytest.mark.parametrize("name", PLUGINS)
def test_a_plugin_that_relies_on_a_changed_default_has_a_new_id(revision_of, monkeypatch, name, kind):
    code, trains_differently = PLUGINS[name]
    today = revision_of(code, kind)
    for cls in list(history.CHANGED_DEFAULTS):
        monkeypatch.delitem(history.CHANGED_DEFAULTS, cls)
    assert (revision_of(code, kind) != today) == trains_differently


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("MixPatch(scope='batch')", set()),
        ("'''Like MixPatch().'''\nfrom sdgbench import MixPatch\nCPerb.losses(self, batch)", set()),
        ("MixPatch(scope='batch'), MixPatch(**settings)", {"MixPatch"}),
        ("from sdgbench import MixPatch as Mix\nMix()", {"MixPatch"}),
        ("getattr(sdgbench, 'MixPatch')()", {"MixPatch"}),
        ("CPerb(setup, position=None)", {"CPerb"}),
    ],
)
def test_a_file_that_states_the_argument_keeps_its_id(code, expected):
    assert used_in([ast.parse(code)]) == expected


@pytest.mark.parametrize("kind", ["file", "class"])
def test_a_plugins_own_revision_does_not_hide_that_its_base_was_corrected(revision_of, monkeypatch, kind):
    code = "class Mine(PDEN):\n    name = 'mine'\n    revision = 7"
    today = revision_of(code, kind)
    monkeypatch.setattr(PDEN, "revision", ERM.revision)
    assert revision_of(code, kind) != today
