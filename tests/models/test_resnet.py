import pytest
import safetensors.torch
import torch
import torchvision

from sdgbench.models.backbone import IMAGENET
from sdgbench.models.resnet import ResNet18, ResNet50
from sdgbench.models.weights import WeightsError


@pytest.mark.parametrize(
    ("part", "build", "name"),
    [
        (ResNet18, torchvision.models.resnet18, "weights.pth"),
        (ResNet18, torchvision.models.resnet18, "weights.safetensors"),
        (ResNet50, torchvision.models.resnet50, "weights.safetensors"),
    ],
)
def test_local_weights_give_torchvisions_network(tmp_path, part, build, name):
    theirs = build().eval()
    save = torch.save if name.endswith("pth") else safetensors.torch.save_file
    # torchvision's first checkpoints have no batch counters.
    save({key: value for key, value in theirs.state_dict().items() if "num_batches" not in key}, tmp_path / name)
    ours = part(7, IMAGENET, weights=str(tmp_path / name)).eval()
    theirs.fc = ours.net.fc
    images = torch.rand(2, 3, 40, 40)
    normalised = torchvision.transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])(images)
    torch.testing.assert_close(ours(images), theirs(normalised))


def test_weights_that_are_missing_or_do_not_fit_are_an_error(tmp_path):
    path = tmp_path / "weights.pth"
    with pytest.raises(WeightsError, match="cannot read"):
        ResNet18(7, IMAGENET, weights=str(path))
    state = torchvision.models.resnet18().state_dict()
    del state["layer4.1.conv2.weight"]
    torch.save(state, path)
    with pytest.raises(WeightsError, match=r"layer4\.1\.conv2\.weight"):
        ResNet18(7, IMAGENET, weights=str(path))
    # A ResNet-34 holds every tensor of a ResNet-18, and more.
    torch.save(torchvision.models.resnet34().state_dict(), path)
    with pytest.raises(WeightsError, match="do not fit"):
        ResNet18(7, IMAGENET, weights=str(path))


def test_a_seed_gives_torchvisions_start_and_uses_no_other_random_numbers():
    torch.manual_seed(0)
    theirs, their_next = torchvision.models.resnet18(num_classes=7), torch.rand(4)
    torch.manual_seed(0)
    ours, our_next = ResNet18(7, IMAGENET, weights=None), torch.rand(4)
    torch.testing.assert_close(ours.net.state_dict(), theirs.state_dict(), rtol=0, atol=0)
    assert torch.equal(our_next, their_next)
