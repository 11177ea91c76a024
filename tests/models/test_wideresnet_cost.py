import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from sdgbench.models.backbone import IMAGENET
from sdgbench.models.wideresnet import WideResNet
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.runs.cost import scored_image_seconds


@pytest.mark.parametrize(("depth", "width"), [(10, 1), (40, 2), (22, 3)])
def test_the_planned_cost_follows_depth_and_width(depth, width):
    def counted(**size):
        with torch.no_grad(), FlopCounterMode(display=False) as counter:
            WideResNet(10, IMAGENET, **size)(torch.zeros(1, 3, 32, 32))
        return counter.get_total_flops()

    def planned(**size):
        return scored_image_seconds(make_plan([{"benchmark": "cifar10", "method": "erm", **size}]).runs[0].spec)

    size = {"depth": depth, "width": width}
    assert planned(**size) / planned() == pytest.approx(counted(**size) / counted(), rel=1e-3)
