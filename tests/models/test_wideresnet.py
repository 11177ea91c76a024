import pytest
import torch
from pydantic import TypeAdapter, ValidationError
from torch.nn import functional as F

from sdgbench.models.wideresnet import WideResNet
from sdgbench.orchestrator.registry.settings import declared

UNCHANGED = (0.0, 0.0, 0.0), (1.0, 1.0, 1.0)


# A block from i to o channels has 2i + 9io + 2o + 9oo parameters, and io more if i differs from o. The terms are the
# stem, the three groups, the last batch norm and the classifier.
@pytest.mark.parametrize(
    ("settings", "count"),
    [
        ({}, 432 + (47_264 + 73_984) + (229_760 + 295_424) + (918_272 + 1_180_672) + 512 + 2_570),
        (
            {"depth": 40, "width": 2},
            432 + (14_432 + 5 * 18_560) + (57_536 + 5 * 73_984) + (229_760 + 5 * 295_424) + 256 + 1_290,
        ),
    ],
    ids=["16-4", "40-2"],
)
def test_the_parameters_are_those_counted_by_hand(settings, count):
    assert sum(value.numel() for value in WideResNet(10, UNCHANGED, **settings).parameters()) == count


def test_the_network_is_the_papers_written_out():
    """At width 1, the first group keeps its input and the others project it."""
    model, images = WideResNet(10, UNCHANGED, depth=10, width=1), torch.randn(4, 3, 16, 16)
    state = model.net.state_dict()

    def activate(maps):
        return F.batch_norm(maps, None, None, training=True).relu()

    def conv(maps, name, stride=1, padding=1):
        return F.conv2d(maps, state[f"{name}.weight"], stride=stride, padding=padding)

    maps = conv(images, "conv1")
    maps = maps + conv(activate(conv(activate(maps), "layer1.0.conv1")), "layer1.0.conv2")
    for block in "layer2.0", "layer3.0":
        maps = activate(maps)
        maps = conv(maps, f"{block}.shortcut", 2, 0) + conv(activate(conv(maps, f"{block}.conv1", 2)), f"{block}.conv2")
    torch.testing.assert_close(
        model(images), F.linear(activate(maps).mean((2, 3)), state["fc.weight"], state["fc.bias"])
    )


def test_convolutions_start_with_a_variance_set_by_their_outputs():
    torch.manual_seed(0)
    state = WideResNet(10, UNCHANGED).net.state_dict()
    assert state["layer3.0.conv1.weight"].var().item() == pytest.approx(2 / (9 * 256), rel=0.03)
    assert state["layer3.0.shortcut.weight"].var().item() == pytest.approx(2 / 256, rel=0.03)


def test_planning_accepts_only_depths_that_make_whole_blocks():
    def accepted(setting, value):
        try:
            TypeAdapter(declared(WideResNet)[setting].annotation).validate_python(value)
        except ValidationError:
            return False
        return True

    assert [depth for depth in range(-8, 42) if accepted("depth", depth)] == [10, 16, 22, 28, 34, 40]
    assert [width for width in range(-1, 3) if accepted("width", width)] == [1, 2]
