"""A user's subclass of a shipped method: what it inherits, and which run it gets."""

import pytest
from torch import nn

from sdgbench.models.backbone import IMAGENET, Position
from sdgbench.models.resnet import ResNet18
from sdgbench.models.wideresnet import WideResNet
from sdgbench.orchestrator.data.cache import Cache
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.methods.base import Setup
from sdgbench.orchestrator.methods.cperb import CPerb
from sdgbench.orchestrator.methods.pden import PDEN
from sdgbench.orchestrator.methods.randaugment import RandAugment
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.training.events import Finished
from sdgbench.orchestrator.training.job import WorkerConfig
from sdgbench.orchestrator.training.loop import train
from tests.planning.support import plug, spec_of


class OwnLoss(CPerb):
    name = "own-loss"

    def losses(self, batch):
        return {"total": super().losses(batch)["total"], "mine": batch.images.new_tensor(7.0)}


class Fixed(OwnLoss):
    name = "fixed"

    def __init__(self, setup, *, strength: float = 1):
        super().__init__(setup, lambda_=strength)


class Full(CPerb):
    """With a constructor of its own that repeats most of CPerb's."""

    name = "full"

    def __init__(
        self,
        setup,
        *,
        routes: tuple[str, ...] = ("O", "F", "I", "IF"),
        lambda_: float = 5,
        consistency: bool = True,
        position: Position = None,
        probability: float = 1,
        jitter: float = 0.4,
        greyscale: float = 0.1,
    ): ...


@pytest.mark.parametrize("method", [{"name": "own-loss", "routes": "O"}, "fixed"])
def test_a_subclass_of_cperb_trains_its_own_code(cache, method):
    plug(OwnLoss, Fixed)
    run = make_plan({"benchmark": "demo", "method": method}, scale="smoke").runs[0]
    *_, last = train(run, WorkerConfig(None, Cache(cache)))
    assert isinstance(last, Finished)
    assert last.metrics["loss/mine"] == 7


@pytest.mark.parametrize(
    ("stated", "hashed"),
    [
        (
            {},
            {"routes": ["O", "F", "I", "IF"], "position": "layer1", "probability": 1, "jitter": 0.4, "greyscale": 0.1},
        ),
        ({"routes": "F"}, {"routes": ["O", "F"], "position": "layer1", "probability": 1}),
        # CPerb itself would drop these values.
        (
            {"routes": "F", "jitter": 0.2, "consistency": False},
            {"routes": ["O", "F"], "position": "layer1", "probability": 1, "jitter": 0.2, "consistency": False},
        ),
    ],
)
def test_a_subclass_with_its_own_constructor_gets_every_value(stated, hashed):
    plug(Full)
    spec = spec_of({"method": "full", "position": "layer1"} | stated)
    assert spec.method.hashed == hashed | {"lambda": 5}


@pytest.mark.parametrize("method", [OwnLoss, Full])
def test_a_subclass_of_cperb_takes_its_reading(method):
    plug(method)
    spec = spec_of({"method": method.name})
    assert (spec.method.settings["position"], spec.features[0].settings["scope"]) == ("layer2", "batch")


class Shallow(ResNet18):
    default_position = "maxpool"


@pytest.mark.parametrize("method", [CPerb, Fixed])
def test_cperb_built_without_a_position_takes_that_of_the_sweeps(method):
    model = ResNet18(7, IMAGENET, weights=None)
    assert method(Setup(model, nn.Identity(), flip=True)).position == "layer2"
    assert [method.default_position(backbone) for backbone in (WideResNet, Shallow)] == ["layer1", "maxpool"]


def test_a_method_states_its_own_default_position():
    class Deep(CPerb):
        name = "deep"

        @classmethod
        def default_position(cls, backbone):
            return backbone.group_ends()[-1]

    plug(Deep)
    assert spec_of({"method": "deep"}).method.settings["position"] == "layer4"


def test_a_users_own_simplify_is_followed_but_for_what_it_inherits():
    class Calling(Full):
        name = "calling"

        @classmethod
        def simplify(cls, settings):
            return ("erm", {}) if settings["lambda"] == 9 else super().simplify(settings)

    plug(Calling)
    assert spec_of({"method": "calling", "routes": "O"}).method.name == "calling"
    assert spec_of({"method": "calling", "lambda": 9}).method.name == "erm"


def test_inherited_presets_and_hooks_meet_a_constructor_with_fewer_settings():
    class Fewer(RandAugment):
        name = "fewer"

        def __init__(self, setup, *, operations: int = 1, magnitude: int = 1): ...

    class Short(PDEN):
        name = "short"

        def __init__(self, setup): ...

    plug(Fewer, Short)
    spec = make_plan({"benchmark": "digits", "method": "fewer"}).runs[0].spec
    assert spec.method.hashed == {"operations": 3, "magnitude": 4}
    with pytest.raises(InputError, match="short builds on pden, which cannot be planned without the setting"):
        spec_of({"method": "short"})
