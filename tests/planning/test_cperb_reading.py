"""The reading of the CPerb paper that sweeps train by default. docs/cperb.md has the evidence for it."""

import pytest

from sdgbench.models.resnet import ResNet18
from sdgbench.orchestrator.planning.plan import make_plan
from tests.planning.support import RSC_RECIPE, plug, spec_of


def test_the_default_reading_is_the_reported_run_of_rscs_recipe():
    plan = make_plan(["table-02"], seeds=1, only=["source=photo", "row=O,O+I+IF+F+cons"], overrides=RSC_RECIPE)
    assert {run.spec.id for run in plan.runs} == {"4bbf2a0823138ef7", "372a53d3347879a7"}


@pytest.mark.parametrize(
    ("backbone", "position"),
    [
        ("resnet18", "layer2"),
        ("resnet50", "layer2"),
        ("wideresnet", "layer1"),
        ("osnet", "conv2"),
        ("vit", "block3"),
        ({"name": "timm", "model": "test_resnet"}, "layer2"),
        ({"name": "timm", "model": "test_convnext"}, "stages.1"),
    ],
)
@pytest.mark.parametrize("stated", [{}, {"position": None}])
def test_cperbs_position_and_scope(backbone, position, stated):
    spec = spec_of({"method": "cperb", "backbone": backbone} | stated)
    assert (spec.method.settings["position"], spec.features[0].settings["scope"]) == (position, "batch")


def test_a_resnet_of_the_users_keeps_the_default_position_that_it_states():
    class Deep(ResNet18):
        name = "deep"
        default_position = "layer3"

    plug(Deep)
    assert spec_of({"method": "cperb", "backbone": "deep"}).method.settings["position"] == "layer3"
