"""Users' parts beside the shipped ones: whose setting a key is, and which names are taken."""

import re
from contextlib import nullcontext
from dataclasses import fields, replace
from pathlib import Path
from typing import ClassVar, Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sdgbench import FeaturePerturbation
from sdgbench.models.backbone import IMAGENET, Position, Weights
from sdgbench.models.convnet import ConvNet
from sdgbench.orchestrator.benchmarks.demo import Demo
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.methods.erm import ERM
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.planning.sweep import assignments
from sdgbench.orchestrator.planning.sweep.names import shipped
from sdgbench.orchestrator.recipe import FineTuning, Recipe, Scoring
from sdgbench.orchestrator.registry.catalog import BENCHMARKS, build_backbone, pretrained_weights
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
            "position": st.sampled_from(["left", "right"]),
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


def test_a_bare_key_that_would_set_the_recipe_and_a_plugin_is_refused():
    plug(Mine)
    with pytest.raises(InputError, match=r"--set steps=7: steps could mean recipe\.steps or mine\.steps"):
        make_plan(PACS | {"method": "mine"}, scale="paper", overrides=["steps=7"])
    assert make_plan(PACS | {"method": "erm", "steps": 7}).warnings == []
    with pytest.raises(InputError, match=r"also sets resnet18\.weights.*PART\.weights"):
        spec_of({"method": "mine", "weights": [3, 4]})


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["recipe.steps=7", "mine.steps=5"], (7, 5)),
        (["mine.steps=5", "recipe.steps=7", "mine.steps=7"], (7, 7)),
        (["recipe.steps=7", "mine.steps=7", "recipe.epochs=2"], (None, 7)),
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
    content = PACS | {"method": "mine", "recipe.lr": 0.25, "mine.steps": 9, "grid": {"mine.lr": [0.25, 1]}}
    assert "has its own recipe: recipe.lr=0.25." in make_plan(content).layouts[0].description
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

    class Placed(ERM):
        name = "mine"

        def __init__(self, setup, *, lr: float = 0.5, position: Position = None): ...

    plug(Tuned, Placed)
    cperb, mine = (make_plan({"benchmark": "tuned", "method": name}).runs[0].spec for name in ("cperb", "mine"))
    assert cperb.parameters().items() >= {"lambda": 2, "lr": 0.125, "position": "layer2"}.items()
    assert mine.method.settings == {"lr": 0.5, "position": "layer2"}


@pytest.mark.parametrize(
    ("content", "refusal"),
    [
        ({"method": "erm", "warm_up": 0.1}, "sweep['warm_up']: warm_up has no effect. It is a setting of alt, aba,"),
        ({"method": "erm", "grid": {"split": ["p4-equal", "p9-equal"]}}, "split has no effect"),
        ({"method": "erm", "feature": "dsu"}, "feature has no effect"),
        ({"rows": {"A": {"method": "erm", "lambda": 1}, "B": {"method": "cperb"}}}, "['A']['lambda']"),
        ({"lambda": 1, "split": "p4-equal", "rows": {"A": {"method": "erm"}, "B": {"method": "cperb"}}}, None),
    ],
)
def test_a_key_that_reaches_no_part_is_refused_with_its_owners(content, refusal):
    with pytest.raises(InputError, match=re.escape(refusal)) if refusal else nullcontext():
        assert make_plan(PACS | content).warnings == []


def test_an_option_that_reaches_no_row_is_refused():
    with pytest.raises(InputError, match=r"--set warm_up=0\.5: warm_up has no effect.*Remove it"):
        make_plan("demo", overrides=["warm_up=0.5"])


def test_an_option_may_replace_the_owner_of_a_files_key():
    plan = make_plan(PACS | {"method": "cperb", "lambda": 1}, overrides=["method=erm"])
    assert {run.spec.method.name for run in plan.runs} == {"erm"}


def test_an_option_is_judged_over_all_sweeps():
    sweeps = [PACS | {"name": name, "method": name} for name in ("erm", "cperb")]
    assert make_plan(sweeps, overrides=["lambda=1"]).warnings == []


@pytest.mark.slow
@pytest.mark.parametrize("name", shipped())
def test_a_shipped_sweep_gives_no_warning(name):
    assert make_plan(name, scale="smoke", seeds=1).warnings == []


def test_a_bare_key_of_a_shipped_perturbation_and_a_users_is_refused():
    plug(Detached)
    both = {"method": "cperb", "feature": ["mixpatch", "detached"], "detach": True}
    with pytest.raises(InputError, match=r"detach could mean mixpatch\.detach or detached\.detach"):
        spec_of(both)


def test_no_shipped_part_shares_a_bare_key_with_the_recipe_or_the_scoring():
    for owner in (Recipe, Scoring, FineTuning):
        for field in fields(owner):
            assert [each.key for each in assignments.keys()[field.name]] == [f"{owner.name}.{field.name}"]


@pytest.mark.parametrize("name", ["rsc-asr", "RSC_ASR", "erm", "irm"])
def test_the_name_of_a_shipped_part_is_refused(name):
    with pytest.raises(InputError, match="there is already a method called"):
        plug(type("Taken", (ERM,), {"name": name}))


def test_a_bare_key_of_the_recipe_or_the_scoring_means_the_qualified_one():
    stated = {"recipe.dropout": 0.25, "scoring.every": 3, "scoring.average": "ema", "scoring.adapt": "tent"}
    bare = {key.partition(".")[2]: value for key, value in stated.items()}
    plans = [make_plan(PACS | {"method": "erm"} | each) for each in (stated, bare)]
    plans.append(make_plan(PACS | {"method": "erm"}, overrides=bare))
    assert plans[0].runs == plans[1].runs == plans[2].runs
    logged = plans[1].runs[0].spec.parameters()
    assert (logged["recipe.dropout"], "dropout" in logged, "lr" in logged) == (0.25, False, True)


def test_a_key_of_the_file_or_of_only_never_means_a_users_setting():
    class Searching(ERM):
        name = "searching"

        def __init__(self, setup, *, search: int = 1, title: str = "own", target: str = "own"): ...

    plug(Searching)
    content = {"method": "searching", "search": False, "title": "T", "searching.search": 2}
    assert spec_of(content, only={"target": "sketch"}).method.settings == {"search": 2, "title": "own", "target": "own"}


@pytest.mark.parametrize("name", ["table-01", "readings", "paper"])
def test_a_users_file_does_not_pass_for_a_shipped_sweep(sweep_file, name):
    assert make_plan(sweep_file("benchmark: demo\nmethod: erm", f"{name}.yaml")).layouts[0].sweep == f"{name}-custom"
