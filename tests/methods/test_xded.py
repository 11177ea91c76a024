import math

import pytest
import torch

from sdgbench.models.backbone import IMAGENET
from sdgbench.models.convnet import ConvNet
from sdgbench.models.resnet import ResNet18
from sdgbench.orchestrator.methods.base import Batch, Context, Setup
from sdgbench.orchestrator.methods.xded import XDED, distillation_loss


def built(**settings):
    torch.manual_seed(0)
    return XDED(Setup(ConvNet(3, IMAGENET), torch.nn.Identity(), flip=True), **settings)


def test_distillation_of_a_case_worked_by_hand():
    # At T = 2 the first group predicts (3/4, 1/4) and (1/4, 3/4), and its teacher (1/2, 1/2). The second agrees.
    gap = 2 * math.log(3)
    logits = torch.tensor([[[gap, 0], [0, gap]], [[5, 1], [5, 1]]])
    assert distillation_loss(logits, 2).item() == pytest.approx(4 * math.log(4 / 3) / 2 / 2)


def test_the_teacher_is_the_mean_of_the_logits_and_is_not_moved():
    logits = (5 * torch.randn(2, 3, 4, generator=torch.Generator().manual_seed(0))).requires_grad_()
    distillation_loss(logits, 4).backward()
    teacher = (logits.mean(dim=1, keepdim=True) / 4).softmax(dim=2)
    torch.testing.assert_close(logits.grad, 4 * ((logits / 4).softmax(dim=2) - teacher) / 6)


def test_consecutive_images_are_a_group_in_the_loss():
    first, second = torch.rand(2, 3, 8, 8) * torch.tensor([0.2, 1]).view(2, 1, 1, 1)

    def losses(*images):
        return built(group_size=2).losses(Batch(torch.stack(images), torch.zeros(4).long(), torch.Generator()))

    assert losses(first, first, second, second)["distillation"].item() == pytest.approx(0, abs=1e-5)
    mixed = losses(first, second, first, second)
    assert mixed["distillation"] > 1e-3
    torch.testing.assert_close(mixed["total"], mixed["classification"] + 5 * mixed["distillation"])


def test_a_batch_is_groups_of_one_class_which_repeat_images_only_if_they_must():
    labels = torch.tensor([0, 2] * 10 + [5] * 2)
    groups = built(group_size=4).choose_images(labels, 400, torch.Generator().manual_seed(0)).view(100, 4)
    for group in groups:
        (label,) = labels[group].unique()
        assert len(group.unique()) == (2 if label == 5 else 4)
    assert len(groups.unique()) == len(labels)
    assert (labels[groups[:, 0]] == 5).sum().item() == pytest.approx(33, abs=13)


def test_styles_are_removed_in_evaluation_too():
    model = built().eval().model
    for position in ("layer1", "layer2"):
        maps = model.before(torch.rand(2, 3, 16, 16), position)
        torch.testing.assert_close(maps.mean((2, 3)), torch.zeros(maps.shape[:2]))
        assert maps.std((2, 3)).median().item() == pytest.approx(1, abs=1e-3)


def completed(batch_size, side=224, **settings):
    context = Context("pacs", "classification", ResNet18, (side, side), batch_size)
    settings = XDED.complete({"group_size": None, "positions": []} | settings, context)
    return settings["group_size"], XDED.obstacle(settings, context)


def test_the_group_size_is_16_where_that_leaves_four_groups():
    assert [completed(size) for size in (128, 64, 32, 8)] == [(16, None), (16, None), (8, None), (2, None)]


def test_uneven_groups_and_single_pixels_are_refused():
    assert completed(32, group_size=5)[1] == "xded cannot cut a batch of 32 into groups of 5"
    assert completed(32, side=8)[1] == "xded would erase the 1 x 1 map at layer2"
