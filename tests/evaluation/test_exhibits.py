import numpy as np
import pytest
import torch

from sdgbench.models.backbone import IMAGENET
from sdgbench.models.convnet import ConvNet
from sdgbench.models.resnet import ResNet18
from sdgbench.orchestrator.evaluation.channels import channel_statistics
from sdgbench.orchestrator.evaluation.gradcam import cam_position, grad_cam
from sdgbench.perturbations.image.fourier import low_pass


@pytest.mark.parametrize("radius", [4, 5, 12])
def test_the_low_pass_keeps_the_bins_strictly_inside_its_radius(radius):
    images = torch.rand(2, 3, 32, 32, dtype=torch.float64)
    inside = np.hypot(*(np.indices((32, 32)) - 16)) < radius
    expected = np.fft.ifft2(np.fft.ifftshift(np.fft.fftshift(np.fft.fft2(images), (2, 3)) * inside, (2, 3))).real
    np.testing.assert_allclose(low_pass(images, radius), expected, atol=1e-12)


def test_grad_cam_at_the_last_map_is_the_class_activation_map():
    torch.manual_seed(0)
    model, images, labels = ConvNet(5, IMAGENET).eval(), torch.rand(2, 3, 16, 16), torch.tensor([3, 1])
    model.classifier.weight.data += 0.05
    cam = torch.einsum("bc,bchw->bhw", model.classifier.weight[labels], model.before(images, "layer3")).relu()
    torch.testing.assert_close(grad_cam(model, images, labels, "layer3"), cam / cam.amax((1, 2), keepdim=True))
    assert [cam_position(ResNet18, side) for side in (224, 64)] == ["layer4", "layer3"]


def test_channel_statistics_are_of_the_first_convolution():
    model, images = ResNet18(7, IMAGENET, weights=None).eval(), torch.rand(4, 3, 32, 32)
    found = channel_statistics(model, images, True, torch.Generator().manual_seed(0))
    maps = model.net.conv1((images - model.mean) / model.std)
    torch.testing.assert_close(found["O"], torch.stack([maps.mean((2, 3)), maps.var((2, 3), correction=0)]))
    assert found["MixPatch"].shape == (2, 8, 64)
    assert not any(torch.allclose(found[name], found["O"]) for name in ("I", "F", "IF", "DSU"))
