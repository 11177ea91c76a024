"""What a worker keeps from its earlier runs changes no later one."""

from unittest import mock

import torch

from sdgbench.models.backbone import IMAGENET
from sdgbench.models.resnet import ResNet18
from sdgbench.orchestrator.evaluation.network_size import network_size
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.training import inputs
from sdgbench.orchestrator.training.repeated_work import NetworkSizes


def test_a_kept_network_and_the_draws_after_it_are_those_of_a_new_one(tmp_path, monkeypatch):
    torch.save(ResNet18(3, IMAGENET, weights=None).net.state_dict(), file := tmp_path / "w.pth")
    plan = make_plan({"benchmark": "demo", "method": "erm", "backbone": "resnet18", "weights": file}, scale="smoke")
    spec = plan.runs[0].spec
    dataset = inputs.Dataset(spec.benchmark, None)

    def start(build, seed):
        torch.manual_seed(seed)
        model = build(spec, plan.weight_files)
        found = [each.clone() for each in model.state_dict().values()], torch.rand(3)
        for each in model.state_dict().values():  # as training does
            each.add_(1)
        return found

    new = [start(dataset.backbone, seed) for seed in (0, 1)]
    monkeypatch.setattr(inputs, "build_backbone", built := mock.Mock(wraps=inputs.build_backbone))
    for seed in (0, 1, 1, 0, 1):
        torch.testing.assert_close(start(dataset.first_backbone, seed), new[seed], rtol=0, atol=0)
    assert built.call_count == 2


def test_a_kept_size_serves_only_the_same_layers_and_images():
    sizes, model = NetworkSizes(), ResNet18(3, IMAGENET, weights=None)
    small, large = (sizes.get(model, "erm", (side, side)) for side in (32, 64))
    assert small != large == network_size(model, (64, 64))
    model.net.conv1.stride = 1, 1
    assert small != sizes.get(model, "erm", (32, 32)) == network_size(model, (32, 32))
