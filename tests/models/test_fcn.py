import pytest
import torch
from torch.nn.functional import conv2d, interpolate
from torchvision.models import resnet50

from sdgbench.models.backbone import IMAGENET
from sdgbench.models.fcn import FCN


@pytest.fixture(scope="module")
def reference():
    torch.manual_seed(0)
    return resnet50().eval().requires_grad_(False)


@pytest.fixture(scope="module")
def model(reference, tmp_path_factory):
    path = tmp_path_factory.mktemp("weights") / "resnet50.pth"
    torch.save(reference.state_dict(), path)
    return FCN(14, IMAGENET, weights=str(path)).eval().requires_grad_(False)


def test_it_is_the_loaded_resnet_with_a_convolution_and_bilinear_enlargement(model, reference):
    images = torch.rand(2, 3, 64, 96)
    mean, std = (torch.tensor(values).view(3, 1, 1) for values in IMAGENET)
    features = torch.nn.Sequential(*list(reference.children())[:-2])((images - mean) / std)
    coarse = conv2d(features, model.classifier.weight[:, :, None, None], model.classifier.bias)
    embedding, logits = model.outputs(images)
    torch.testing.assert_close(logits, interpolate(coarse, (64, 96), mode="bilinear"), rtol=1e-4, atol=1e-3)
    torch.testing.assert_close(embedding, features.mean((2, 3)))
    assert model.embedding_size == 2048


def test_every_way_through_gives_the_same_outputs(model):
    images = torch.rand(1, 3, 32, 64)
    embedding, logits = model.outputs(images)
    assert torch.equal(model(images), logits)
    assert torch.equal(model.embed(images), embedding)
    for position in model.strides:
        assert torch.equal(model.after(model.before(images, position), position), logits), position


def test_logits_have_the_size_of_any_image_and_stay_in_float32_under_bf16(model):
    with torch.autocast("cpu", torch.bfloat16):
        logits = model(torch.rand(1, 3, 13, 35).contiguous(memory_format=torch.channels_last))
    assert (logits.shape, logits.dtype) == ((1, 14, 13, 35), torch.float32)
