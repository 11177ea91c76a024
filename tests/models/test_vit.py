from functools import partial

import pytest
import safetensors.torch
import timm
import torch

from sdgbench.models.backbone import IMAGENET
from sdgbench.models.vit import ViT
from sdgbench.models.weights import WeightsError

pytestmark = pytest.mark.slow  # at its full size


@pytest.fixture(scope="module")
def plain():
    torch.manual_seed(0)
    net = timm.create_model("vit_base_patch16_224", num_classes=7, norm_layer=partial(torch.nn.LayerNorm, eps=1e-12))
    return net.eval().requires_grad_(False)


@pytest.fixture(scope="module")
def model(plain, tmp_path_factory):
    path = tmp_path_factory.mktemp("vit") / "timm.safetensors"
    safetensors.torch.save_file(plain.state_dict(), path)
    model = ViT(7, IMAGENET, weights=str(path))
    path.unlink()  # 340 MB
    model.classifier.load_state_dict(plain.head.state_dict())
    return model.eval().requires_grad_(False)


def test_a_timm_checkpoint_gives_timms_logits_whatever_the_benchmarks_normalisation(model, plain):
    images = torch.rand(1, 3, 224, 224)
    torch.testing.assert_close(model(images), plain(2 * images - 1))


def test_stored_weights_load_in_timms_own_model(model):
    with torch.device("meta"):
        theirs = timm.create_model("vit_base_patch16_224", num_classes=7)
    theirs.load_state_dict(model.net.state_dict(), strict=True, assign=True)


def test_other_sizes_give_timms_logits(model):
    images = torch.rand(2, 3, 40, 96)
    torch.testing.assert_close(model(images), model.net(2 * images - 1))


def test_a_perturbation_sees_each_patch_where_it_lies_in_the_image(model):
    images = torch.rand(1, 3, 32, 48).repeat(2, 1, 1, 1)
    images[1, :, 16:, :16] = 0
    seen = []
    model.restyle(model.before(images, "embed"), lambda maps: seen.append(maps) or maps)
    assert seen[0].shape == (2, 768, 2, 3)
    changed = (seen[0][0] - seen[0][1]).abs().amax(dim=0) > 1e-3
    assert changed.tolist() == [[False, False, False], [True, False, False]]


def test_a_perturbation_reaches_every_patch_and_never_the_class_token(model):
    images, entering = torch.rand(2, 3, 32, 48), []
    with model.net.blocks[3].register_forward_pre_hook(lambda _, inputs: entering.append(inputs[0])):
        model.net(2 * images - 1)
        model.after(model.restyle(model.before(images, "block3"), lambda maps: maps + 1), "block3")
    clean, perturbed = entering
    torch.testing.assert_close(perturbed[:, 0], clean[:, 0])
    torch.testing.assert_close(perturbed[:, 1:], clean[:, 1:] + 1)


def test_an_incomplete_hugging_face_checkpoint_is_an_error(tmp_path):
    torch.save({"vit.encoder.layer.0.attention.attention.query.bias": torch.zeros(768)}, tmp_path / "part.bin")
    with pytest.raises(WeightsError, match="do not fit"):
        ViT(7, IMAGENET, weights=str(tmp_path / "part.bin"))
