import json
from pathlib import Path

import pytest
import torch
from torch.nn import functional as F

from sdgbench.models.backbone import IMAGENET
from sdgbench.models.osnet import OSNet

REFERENCE = json.loads(Path(__file__).with_name("osnet_x1_0.json").read_text())
UNCHANGED = (0.0, 0.0, 0.0), (1.0, 1.0, 1.0)


@pytest.fixture
def checkpoint():
    """Random tensors under torchreid's names. The reference lists parameters, so running statistics are added."""
    torch.manual_seed(0)
    state = {}
    for key, shape in REFERENCE["parameter_shapes"].items():
        state[key] = torch.randn(shape) / torch.Size(shape[1:]).numel() ** 0.5
        if key.endswith(("bn.weight", "fc.1.weight")):
            state[key.replace("weight", "running_mean")] = torch.randn(shape) / 10
            state[key.replace("weight", "running_var")] = torch.rand(shape) + 1
    return state


def test_names_and_shapes_are_torchreids():
    net = OSNet(1000, IMAGENET, weights=None).net
    statistics = ("running_mean", "running_var", "num_batches_tracked")
    shapes = {key: list(value.shape) for key, value in net.state_dict().items() if not key.endswith(statistics)}
    assert shapes == REFERENCE["parameter_shapes"]
    assert sum(value.numel() for value in net.parameters()) == REFERENCE["parameters_with_1000_classes"]


def test_the_maps_are_the_papers():
    model, images = OSNet(7, IMAGENET, weights=None).eval(), torch.rand(1, 3, 256, 128)
    assert {position: model.before(images, position).shape[1:] for position in model.strides} == {
        "conv1": (64, 64, 32),
        "conv2": (256, 32, 16),
        "conv3": (384, 16, 8),
        "conv4": (512, 16, 8),
        "conv5": (512, 16, 8),
    }


def test_a_torchreid_checkpoint_gives_the_papers_feature(tmp_path, checkpoint):
    def norm(maps, name):
        return F.batch_norm(
            maps, *(checkpoint[f"{name}.{key}"] for key in ("running_mean", "running_var", "weight", "bias"))
        )

    def conv(maps, name, **options):
        return F.conv2d(maps, checkpoint[f"{name}.weight"], checkpoint.get(f"{name}.bias"), **options)

    def unit(maps, name, **options):
        return norm(conv(maps, f"{name}.conv", **options), f"{name}.bn")

    def block(maps, name):
        narrow, total = unit(maps, f"{name}.conv1").relu(), 0
        for lites in ["a"], ["b.0", "b.1"], ["c.0", "c.1", "c.2"], ["d.0", "d.1", "d.2", "d.3"]:
            stream = narrow
            for lite in (f"{name}.conv2{suffix}" for suffix in lites):
                stream = conv(conv(stream, f"{lite}.conv1"), f"{lite}.conv2", padding=1, groups=stream.shape[1])
                stream = norm(stream, f"{lite}.bn").relu()
            gate = conv(conv(F.adaptive_avg_pool2d(stream, 1), f"{name}.gate.fc1").relu(), f"{name}.gate.fc2")
            total = total + stream * gate.sigmoid()
        return (
            unit(total, f"{name}.conv3") + (unit(maps, f"{name}.downsample") if name.endswith("0") else maps)
        ).relu()

    images = torch.randn(2, 3, 64, 32)
    maps = F.max_pool2d(unit(images, "conv1", stride=2, padding=3).relu(), 3, 2, 1)
    for stage in "conv2", "conv3":
        maps = F.avg_pool2d(unit(block(block(maps, f"{stage}.0"), f"{stage}.1"), f"{stage}.2.0").relu(), 2)
    maps = unit(block(block(maps, "conv4.0"), "conv4.1"), "conv5").relu()
    feature = norm(F.linear(maps.mean((2, 3)), checkpoint["fc.0.weight"], checkpoint["fc.0.bias"]), "fc.1").relu()
    assert not torch.allclose(feature[0], feature[1], atol=1e-3)  # the images still matter after so many random layers

    path = tmp_path / "model.pth"
    torch.save({"state_dict": {f"module.{key}": value for key, value in checkpoint.items()}, "epoch": 60}, path)
    model = OSNet(751, UNCHANGED, weights=str(path)).eval()
    torch.testing.assert_close(model.embed(images), feature, rtol=1e-4, atol=1e-4)
    assert model(images).shape == (2, 751)


def test_layers_start_as_torchreids():
    torch.manual_seed(0)
    state = OSNet(751, IMAGENET, weights=None).net.state_dict()
    assert state["conv4.0.conv3.conv.weight"].var().item() == pytest.approx(2 / 512, rel=0.03)
    assert state["classifier.weight"].std().item() == pytest.approx(0.01, rel=0.03)
    assert not any(value.any() for key, value in state.items() if key.endswith("bias"))
