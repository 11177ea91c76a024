import pytest
import safetensors.torch
import torch
import torchvision
from torch.utils.flop_counter import FlopCounterMode

from models.backbone import IMAGENET
from models.resnet import ResNet18
from models.weights import WeightsError
from orchestrator.planning.catalog import BACKBONES
from orchestrator.planning.settings import declared

every_backbone = pytest.mark.parametrize("part", BACKBONES.classes.values(), ids=BACKBONES.classes)


def untrained(part):
    return part(7, IMAGENET, **({"weights": None} if "weights" in declared(part) else {})).eval()


@every_backbone
@pytest.mark.parametrize("size", [33, 64])
def test_a_cut_at_any_position_gives_the_declared_map_and_the_same_logits(part, size):
    model, images = untrained(part), torch.rand(2, 3, size, size)
    assert list(model.stages()) == list(part.strides)
    for position in part.strides:
        features = model.before(images, position)
        assert features.shape[2:] == (part.map_size(position, size),) * 2
        assert torch.equal(model.after(features, position), model(images))


@every_backbone
def test_the_declared_cost_is_the_counted_one(part):
    with FlopCounterMode(display=False) as counter:
        untrained(part)(torch.rand(1, 3, 64, 64))
    assert part.macs_per_pixel == pytest.approx(counter.get_total_flops() / 2 / 64**2, rel=0.01)


@pytest.mark.parametrize("name", ["weights.pth", "weights.safetensors"])
def test_local_weights_give_torchvisions_network(tmp_path, name):
    theirs = torchvision.models.resnet18().eval()
    save = torch.save if name.endswith("pth") else safetensors.torch.save_file
    # torchvision's first checkpoints have no batch counters.
    save({key: value for key, value in theirs.state_dict().items() if "num_batches" not in key}, tmp_path / name)
    ours = ResNet18(7, IMAGENET, weights=str(tmp_path / name)).eval()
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


@pytest.mark.slow
def test_the_hub_weights_recognise_pacs_photos(real_data):
    from models import weights
    from orchestrator.benchmarks.pacs import PACS

    model = ResNet18(1000, IMAGENET).eval()
    state = weights.read("microsoft/resnet-18")
    model.net.fc.load_state_dict({"weight": state["classifier.1.weight"], "bias": state["classifier.1.bias"]})
    photos = PACS().read(real_data).sets["photo/val"]
    dogs = [torch.tensor(photos.decode(i, 224)) for i, label in enumerate(photos.labels) if label == 0]
    predicted = model(torch.stack(dogs) / 255).argmax(dim=1)
    assert ((predicted >= 151) & (predicted <= 275)).float().mean() > 0.8  # ImageNet's dogs and their wild kin
