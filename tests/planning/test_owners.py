"""Users' parts beside the shipped ones: whose setting a key is, and which names give way."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar, Literal

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from sdgbench import FeaturePerturbation, MixPatch
from sdgbench.models.backbone import IMAGENET, Position, Weights
from sdgbench.models.convnet import ConvNet
from sdgbench.orchestrator.benchmarks.demo import Demo
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.methods.erm import ERM
from sdgbench.orchestrator.planning.expand import resolve
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.planning.sweep import assignments
from sdgbench.orchestrator.planning.sweep import loading as sweep
from sdgbench.orchestrator.planning.sweep.names import shipped
from sdgbench.orchestrator.recipe import Recipe
from sdgbench.orchestrator.registry import catalog, released
from sdgbench.orchestrator.registry.catalog import BENCHMARKS, ROLES, build_backbone, pretrained_weights
from sdgbench.orchestrator.report.variants import Request, choose_layouts
from sdgbench.orchestrator.runs import training_setup
from sdgbench.orchestrator.runs.cost import workload
from tests.planning.support import PACS, plug, spec_of


class Mine(ERM):
    name = "mine"

    def __init__(
        self,
        setup,
        *,
        lr: float = 0.5,
        steps: int = 3,
        weights: tuple[float, ...] = (1, 2),
        position: Literal["left", "right"] = "left",
    ):
        super().__init__(setup)


OWN = {"lr": 0.5, "steps": 3, "weights": [1, 2], "position": "left"}


class Detached(FeaturePerturbation):
    name = "detached"

    def __init__(self, *, detach: bool = False, position: int = 0):
        super().__init__()


@pytest.mark.parametrize("name", ["pacs", "cifar10", "digits", "demo", "imagenet", "reid"])
def test_a_plugin_keeps_its_own_values_at_every_scale(name):
    def planned(method, scale):
        return make_plan({"benchmark": name, "method": method}, scale=scale).runs[0].spec

    before = {scale: planned("erm", scale) for scale in BENCHMARKS[name].scales}
    plug(Mine)
    for scale, erm in before.items():
        spec = planned("mine", scale)
        assert spec.method.settings == OWN
        assert (spec.recipe, spec.backbone) == (erm.recipe, erm.backbone)


@given(
    stated=st.fixed_dictionaries(
        {},
        optional={
            "lr": st.floats(-5, 5),
            "steps": st.integers(0, 9),
            "weights": st.lists(st.integers(0, 3), max_size=2),
            "position": st.sampled_from(["Layer2", "top"]),
        },
    ),
    scale=st.sampled_from(["paper", "small", "smoke"]),
)
def test_a_qualified_key_sets_the_plugins_setting_and_nothing_else(stated, scale):
    plug(Mine)
    plain = spec_of({"method": "mine"}, scale=scale)
    spec = spec_of({"method": "mine"}, scale=scale, overrides={f"mine.{key}": value for key, value in stated.items()})
    assert spec.method.settings == OWN | stated
    assert replace(spec, method=plain.method) == plain


def test_a_bare_key_sets_both_and_says_so():
    plug(Mine)
    plan = make_plan(PACS | {"method": "mine"}, scale="paper", overrides=["steps=7"])
    assert plan.runs[0].spec.parameters().items() >= {"steps": 7, "epochs": None, "mine.steps": 7}.items()
    assert plan.warnings == ["--set steps=7: steps sets recipe.steps and mine.steps. To set only one, use that key."]
    assert make_plan(PACS | {"method": "erm", "steps": 7}).warnings == []
    with pytest.raises(InputError, match=r"also sets resnet18\.weights.*PART\.weights"):
        spec_of({"method": "mine", "weights": [3, 4]})


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["steps=7", "mine.steps=5"], (7, 5)),
        (["mine.steps=5", "steps=7"], (7, 7)),
        (["steps=7", "epochs=2"], (None, 7)),
    ],
)
def test_an_override_undoes_only_what_it_sets_and_its_text_can_be_given_again(options, expected):
    plug(Mine)
    plan = make_plan(PACS | {"method": "mine"}, overrides=options)
    spec = plan.runs[0].spec
    assert (spec.recipe.settings["steps"], spec.method.settings["steps"]) == expected
    assert spec_of({"method": "mine"}, overrides=plan.layouts[0].overrides) == spec


def test_captions_and_only_go_by_the_owner():
    plug(Mine)
    content = PACS | {"method": "mine", "lr": 0.25, "mine.steps": 9, "grid": {"mine.lr": [0.25, 1]}}
    assert "changes the scale's recipe: lr=0.25." in make_plan(content).layouts[0].description
    assert len(make_plan(content, only={"recipe.lr": 0.25}).runs) == 2
    assert len(make_plan(content, only={"method.lr": 0.25}).runs) == 1


def test_a_setting_named_like_a_role_is_no_role():
    class Named(ERM):
        name = "named"

        def __init__(self, setup, *, backbone: str = "teacher", seed: int = 4, shots: int = 2):
            super().__init__(setup)

    plug(Named)
    content = {"benchmark": "digits", "method": "named", "backbone": "convnet", "fine-tuning.shots": 1}
    spec = make_plan(content, overrides=["named.seed=9"]).runs[-1].spec
    expected = {"backbone": "convnet", "named.backbone": "teacher", "seed": 0, "named.seed": 9, "named.shots": 2}
    assert spec.parameters().items() >= (expected | {"shots": 1}).items()


def test_another_parts_position_does_not_move_cperbs():
    plug(Detached)
    spec = spec_of({"method": "cperb", "feature": "detached", "detached.position": 3})
    assert (spec.method.settings["position"], spec.features[0].settings["position"]) == ("layer2", 3)


@pytest.mark.parametrize(("annotation", "default"), [(str | None, None), (str, "layer2"), (str, "someone/net")])
def test_a_position_or_weights_in_plain_text_is_refused_with_the_type_to_use(annotation, default):
    class Placed(ERM):
        name = "placed"

        def __init__(self, setup, *, position: annotation = default): ...

    class Started(ConvNet):
        name = "started"

        def __init__(self, classes, normalisation, *, weights: annotation = default): ...

    with pytest.raises(InputError, match="position of placed needs the type Position: write `position: Position`"):
        plug(Placed)
    with pytest.raises(InputError, match="weights of started needs the type Weights: write `weights: Weights`"):
        plug(Started)


def test_a_position_is_checked_against_the_backbone_and_filled_in():
    class Unset(ERM):
        name = "unset"

        def __init__(self, setup, *, position: Position = None): ...

    class Deep(ERM):
        name = "deep"

        def __init__(self, setup, *, position: Position = "layer4"): ...

    plug(Unset, Deep)
    assert spec_of({"method": "unset"}).method.settings == {"position": "layer1"}
    assert spec_of({"method": "unset", "position": "Layer_2"}).method.settings == {"position": "layer2"}
    assert spec_of({"method": "deep"}).method.settings == {"position": "layer4"}
    (warning,) = make_plan(PACS | {"method": "deep", "backbone": "convnet"}).warnings
    assert "convnet has no position layer4" in warning
    with pytest.raises(InputError, match="unknown position of resnet18 'layer9'"):
        spec_of({"method": "unset", "position": "layer9"})


def test_a_backbones_weights_are_pretrained_only_if_their_type_says_so(tmp_path):
    class Started(ConvNet):
        name = "started"

        def __init__(self, classes, normalisation, *, weights: Weights = "someone/net"):
            super().__init__(classes, normalisation)
            self.given = weights

    class Weighted(ConvNet):
        name = "weighted"

        def __init__(self, classes, normalisation, *, weights: tuple[float, ...] = (1, 2), lr: float = 3):
            super().__init__(classes, normalisation)
            self.given = weights

    plug(Started, Weighted)
    (tmp_path / "w.pth").write_bytes(b"")
    assert pretrained_weights(spec_of({"method": "erm", "backbone": "started"}, scale="smoke").backbone) is None
    plan = make_plan(PACS | {"method": "erm", "backbone": "started", "weights": tmp_path / "w.pth"})
    assert plan.weight_files == {pretrained_weights(plan.runs[0].spec.backbone): tmp_path / "w.pth"}
    assert build_backbone(plan.runs[0].spec, 7, IMAGENET, Path("here.pth")).given == "here.pth"

    plan = make_plan(PACS | {"method": "erm", "backbone": "weighted"}, scale="smoke")
    spec = plan.runs[0].spec
    assert pretrained_weights(spec.backbone) is None
    assert build_backbone(spec, 7, IMAGENET, None).given == [1, 2]
    assert "weighted (weights 1+2, lr 3, no pretrained weights)" in plan.layouts[0].description
    assert workload(spec) != workload(
        replace(spec, backbone=replace(spec.backbone, settings={"weights": [], "lr": 3.0}))
    )


def test_a_benchmarks_default_goes_on_to_the_method_if_nothing_before_declares_it():
    class Tuned(Demo):
        name = "tuned"
        recipe: ClassVar = Demo.recipe | {"lambda": 2, "lr": 0.125, "position": "layer2"}

    plug(Tuned, Mine)
    cperb, mine = (make_plan({"benchmark": "tuned", "method": name}).runs[0].spec for name in ("cperb", "mine"))
    assert cperb.parameters().items() >= {"lambda": 2, "lr": 0.125, "position": "layer2"}.items()
    assert mine.method.settings == OWN | {"position": "layer2"}


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        ({"method": "erm", "warm_up": 0.1}, "sweep['warm_up']: warm_up has no effect. It is a setting of alt, aba,"),
        ({"method": "erm", "grid": {"split": ["p4-equal", "p9-equal"]}}, "split has no effect"),
        ({"method": "erm", "feature": "dsu"}, "feature has no effect"),
        ({"rows": {"A": {"method": "erm", "lambda": 1}, "B": {"method": "cperb"}}}, "['A']['lambda']"),
        ({"lambda": 1, "split": "p4-equal", "rows": {"A": {"method": "erm"}, "B": {"method": "cperb"}}}, None),
    ],
)
def test_a_key_that_reaches_no_part_is_named_with_its_owners(content, warning):
    assert [warning in each for each in make_plan(PACS | content).warnings] == ([True] if warning else [])


def test_an_option_is_judged_over_all_sweeps():
    sweeps = [PACS | {"name": name, "method": name} for name in ("erm", "cperb")]
    assert make_plan(sweeps, overrides=["lambda=1"]).warnings == []


@pytest.mark.slow
@pytest.mark.parametrize("name", shipped())
def test_a_shipped_sweep_gives_no_warning(name):
    assert make_plan(name, scale="smoke", seeds=1).warnings == []


def test_a_later_setting_loses_its_bare_key_to_a_users():
    content = {"method": "cperb", "detach": True}
    assert spec_of(content).features[0].settings["detach"] is True
    plug(Detached)
    both = content | {"feature": ["mixpatch", "detached"]}
    assert [part.settings["detach"] for part in spec_of(both).features] == [False, True]
    assert [part.settings["detach"] for part in spec_of(both | {"mixpatch.detach": True}).features] == [True, True]


def test_an_inherited_constructor_claims_no_key():
    class Same(MixPatch):
        name = "same"

    plug(Same)
    spec = spec_of({"method": "cperb", "feature": ["mixpatch", "same"], "detach": True})
    assert [part.settings["detach"] for part in spec.features] == [True, True]


def test_shipped_files_and_recipes_use_no_key_that_a_plugin_could_take():
    def keys_in(content):
        for key, value in content.items() if isinstance(content, dict) else []:
            yield key
            yield from [] if key in ROLES else keys_in(value)

    contents = [yaml.load(path.read_text(), yaml.BaseLoader) for path in shipped().values()]
    contents += [each for cls in BENCHMARKS.classes.values() for each in (cls.recipe, cls.scales, cls.backbone_scales)]
    used = {key for content in contents for key in keys_in(content) if assignments.keys().get(key) and "." not in key}
    assert {"lr", "routes"} <= used <= released.BARE_KEYS


def test_every_released_key_still_has_its_owner():
    for (role, part), names in released.SETTINGS.items():
        for name in names:
            assert (role, part) in [(owner.role, owner.part) for owner in assignments.keys()[name]]


@pytest.mark.parametrize("name", ["rsc-asr", "RSC_ASR", "erm"])
def test_a_released_part_keeps_its_name(name):
    with pytest.raises(InputError, match="there is already a method called"):
        plug(type("Taken", (ERM,), {"name": name}))


def test_a_later_setting_of_the_recipe_has_only_its_qualified_key(monkeypatch, request):
    @dataclass(frozen=True, kw_only=True)
    class Later(Recipe):
        __module__ = Recipe.__module__
        added_settings: ClassVar = {"patience": 0}
        patience: int = 0

    before = spec_of({"method": "erm"})
    for module in (catalog, resolve, training_setup):
        monkeypatch.setattr(module, "Recipe", Later)
    assignments.keys.cache_clear()
    request.addfinalizer(assignments.keys.cache_clear)
    assert spec_of({"method": "erm"}).id == before.id
    parameters = spec_of({"method": "erm", "recipe.patience": 2}).parameters()
    assert (parameters["recipe.patience"], "patience" in parameters) == (2, False)
    with pytest.raises(InputError, match=r"Did you mean 'recipe\.patience'"):
        spec_of({"method": "erm", "patience": 2})


def test_a_later_key_of_the_file_loses_to_a_users_setting(monkeypatch):
    class Searching(ERM):
        name = "searching"

        def __init__(self, setup, *, search: int = 1, title: str = "own"): ...

    monkeypatch.setattr(sweep, "OWN_KEYS", (*sweep.OWN_KEYS, "search"))
    plug(Searching)
    assert spec_of({"method": "searching", "search": 2, "title": "T"}).method.settings == {"search": 2, "title": "own"}


def test_a_users_file_keeps_its_name_beside_a_sweep_that_was_shipped_later(sweep_file):
    text = "benchmark: demo\nmethod: erm"
    assert make_plan(sweep_file(text, "table-01.yaml")).layouts[0].sweep == "table-01-custom"
    (users,) = make_plan(sweep_file(text, "readings.yaml"), scale="smoke").layouts
    (ours,) = make_plan("readings", scale="smoke", seeds=1).layouts
    assert users.sweep == "readings"
    assert choose_layouts(["readings"], Request(), [ours, users], [])[0] == [users]
    with pytest.raises(InputError, match="not launched with these options"):
        choose_layouts(["readings"], Request("small"), [users], [])
