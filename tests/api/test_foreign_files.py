"""`score` and rows of checkpoints, on what timm, transformers, Lightning, torch and SWAD save."""

import copy
import json
import re

import numpy as np
import pytest
import safetensors.torch
import timm
import torch
import torchvision
from PIL import Image
from timm.models._hub import save_for_hf
from torch import nn
from torch.optim.swa_utils import AveragedModel
from torchvision.models.resnet import BasicBlock

import sdgbench
from sdgbench import InputError
from sdgbench.models.model_folder import configuration_beside
from sdgbench.models.trained_weights import Saved

NAMES = ["green", "red", "blue"]  # in the order of the models' outputs
COLOURS = {"red": (220, 30, 30), "green": (30, 220, 30), "blue": (30, 30, 220)}


@pytest.fixture(scope="module")
def birds(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("birds"), np.random.RandomState(0)
    for path in (folder / domain / name for domain in ("day", "night") for name in COLOURS):
        path.mkdir(parents=True)
        for number in range(5):
            pixels = (COLOURS[path.name] + random.normal(0, 5, (36, 36, 3))).clip(0, 255)
            Image.fromarray(pixels.astype(np.uint8)).save(path / f"{number}.png")
    return {"name": "folder", "path": folder}


def fitted(net, head, size, mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225)):
    """Its classifier names the nearest of the three colours' features."""
    colours = (torch.tensor([COLOURS[name] for name in NAMES]) / 255 - torch.tensor(mean)) / torch.tensor(std)
    seen = []
    with torch.no_grad(), head.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])):
        net.eval()(colours[:, :, None, None].expand(3, 3, size, size))
        head.weight.copy_(seen[0])
        head.bias.copy_(-seen[0].square().sum(dim=1) / 2)
    return net


@pytest.fixture(scope="module")
def resnet():
    """A narrow one, which takes the place of ResNet-18."""
    torch.manual_seed(0)
    body = torchvision.models.ResNet(BasicBlock, [1] * 4)
    body.inplanes = 64
    for number in range(1, 5):
        setattr(body, f"layer{number}", body._make_layer(BasicBlock, 16, 1))

    def narrow(name, num_classes):
        fresh = copy.deepcopy(body)
        fresh.fc = nn.Linear(16, num_classes)
        return fresh

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torchvision.models, "get_model", narrow)
        net = narrow("resnet18", 3)
        yield fitted(net, net.fc, 16)


def scored(content, birds, tmp_path, **overrides):
    torch.save(content, file := tmp_path / "theirs.ckpt")
    stated = {"image_size": 16, "checkpoint.classes": NAMES} | overrides
    return sdgbench.score(file, benchmark=birds, source="day", backbone="resnet18", overrides=stated)["accuracy/night"]


def under(prefix, state):
    return {prefix + key: value for key, value in state.items()}


def test_timms_folder_brings_its_network_classes_and_size(birds, tmp_path):
    torch.manual_seed(0)
    net = timm.create_model("test_vit", num_classes=3, img_size=32)
    net.pretrained_cfg |= {"input_size": (3, 32, 32)}
    save_for_hf(
        fitted(net, net.head, 32, [0.5] * 3, [0.5] * 3), tmp_path, {"label_names": NAMES}, safe_serialization=True
    )
    named = {"name": "timm", "model": "test_vit"}
    for path, backbone in [(tmp_path, None), (tmp_path / "model.safetensors", named)]:
        assert sdgbench.score(path, benchmark=birds, source="day", backbone=backbone)["accuracy/night"] == 100
    (run,) = sdgbench.plan({"benchmark": birds, "rows": {"Theirs": {"checkpoint": {"day": tmp_path}}}}).planned.runs
    stated = run.spec.checkpoint.settings
    assert (run.spec.recipe.settings["image_size"], stated["order"]) == (32, [2, 0, 1])
    assert (stated["resize"], stated["interpolation"]) == (int(32 / net.pretrained_cfg["crop_pct"]), "bicubic")
    with pytest.raises(InputError, match="pos_embed is"):
        sdgbench.score(tmp_path, benchmark=birds, source="day", overrides={"image_size": 64})
    with pytest.raises(InputError, match=r"has no model\.safetensors"):
        sdgbench.score(birds["path"], benchmark=birds, source="day")


def as_transformers(key):
    key = re.sub(r"^(conv|bn)1", r"resnet.embedder.embedder.\1", key)
    key = re.sub(r"^layer(\d)", lambda match: f"resnet.encoder.stages.{int(match[1]) - 1}.layers", key)
    key = re.sub(r"(conv|bn)(\d)", lambda match: f"layer.{int(match[2]) - 1}.{match[1]}", key)
    key = key.replace("downsample.0", "shortcut.conv").replace("downsample.1", "shortcut.bn")
    return key.replace(".conv.", ".convolution.").replace(".bn.", ".normalization.").replace("fc.", "classifier.1.")


def test_a_resnet_of_transformers_is_scored_from_its_folder(resnet, birds, tmp_path):
    state = {as_transformers(key): value for key, value in resnet.state_dict().items()}
    assert "resnet.encoder.stages.0.layers.0.layer.1.normalization.bias" in state
    safetensors.torch.save_file(state, file := tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text(json.dumps({"id2label": dict(enumerate(NAMES))}))
    (tmp_path / "preprocessor_config.json").write_text(json.dumps({"size": 16, "crop_pct": 0.8, "resample": 3}))
    assert sdgbench.score(tmp_path, benchmark=birds, source="day", backbone="resnet18")["accuracy/night"] == 100
    assert configuration_beside(file)[:4] == (NAMES, (16, 16), 20, "bicubic")
    (tmp_path / "config.json").write_text(json.dumps({"id2label": {0: "LABEL_0", 1: "LABEL_1"}}))
    assert configuration_beside(file).classes is None
    imagenet = ["tench, Tinca tinca", "goldfish, Carassius auratus", *map(str, range(998))]
    (tmp_path / "config.json").write_text(json.dumps({"id2label": dict(enumerate(imagenet))}))
    assert configuration_beside(file).classes is None
    assert scored({"state_dict": under("model.", state)}, birds, tmp_path) == 100


def test_tensors_outside_the_network_are_ignored_and_named(resnet, birds, tmp_path):
    state = resnet.state_dict()
    assert scored(under("resnet.", state), birds, tmp_path) == 100
    cases = {
        "criterion.weight": {"state_dict": under("model.", state) | {"criterion.weight": torch.ones(3)}},
        "loss_fn.weight": state | {"loss_fn.weight": torch.ones(3)},
        "n_averaged": AveragedModel(resnet).state_dict(),
    }
    for name, content in cases.items():
        with pytest.warns(UserWarning, match=f"ignored: {name}.$"):
            assert scored(content, birds, tmp_path) == 100


def test_what_may_take_part_in_a_prediction_is_never_ignored(resnet, birds, tmp_path):
    state = resnet.state_dict()
    split = {key.replace("fc.", "classifier.") if "fc." in key else f"backbone.{key}": v for key, v in state.items()}
    two = under("model.", state) | under("teacher.", state | {"bn1.bias": torch.ones(64)})
    cases = {
        "Unexpected in the file: layer1.1.conv1.weight": under("a.", state | {"layer1.1.conv1.weight": torch.ones(1)}),
        "Unexpected in the file: bottleneck.weight": split | {"bottleneck.weight": torch.ones(16)},
        "Unexpected in the file: neck.weight": state | {"neck.weight": torch.ones(16)},
        "two linear layers in a row": under("backbone.", state) | {"classifier.weight": torch.ones(3, 3)},
        "several networks, under model, teacher": two,
    }
    for message, content in cases.items():
        with pytest.raises(InputError, match=message):
            scored(content, birds, tmp_path)
    assert scored(two, birds, tmp_path, **{"checkpoint.entry": "model"}) == 100


def test_swads_checkpoint_is_a_row_and_is_never_scored_on_its_training_domains(resnet, tiny_pacs, store, tmp_path):
    state = resnet.state_dict() | {"fc.weight": torch.ones(7, 16), "fc.bias": torch.ones(7)}
    arguments = {"dataset": "PACS", "test_envs": [[0], [1], [2], [3]], "out_root": tmp_path}
    torch.save({"args": arguments, "test_envs": [3], "model_dict": state}, file := tmp_path / "TE3_5000.pth")
    sweep = {"benchmark": "pacs", "source": "art_painting+cartoon+photo", "image_size": 16, "seeds": 1}
    sweep |= {"rows": {"SWAD": {"checkpoint": file}}}
    done = sdgbench.run(sweep, data=tiny_pacs, store=store.folder, executor="local", cpus_per_trial=1)
    assert set(done.cells["state"]) == {"measured"}
    with pytest.raises(InputError, match=r"targets art_painting, cartoon\..* source as art_painting\+cartoon\+photo"):
        sdgbench.score(file, benchmark="pacs", source="photo", data=tiny_pacs)


@pytest.mark.parametrize("held_out", [[[0], [1]], ["sketch"], [7], [True], None, "3"])
def test_metadata_that_is_not_understood_makes_no_claim(held_out, tmp_path):
    saved = Saved(tmp_path, {}, {"args": {"dataset": "PACS", "test_envs": held_out}})
    assert saved.trained_domains("pacs", ["art_painting", "cartoon", "photo", "sketch"]) == []


def test_a_lone_checkpoint_of_another_source_is_refused_with_its_own(resnet, birds, tmp_path):
    torch.save(resnet.state_dict(), file := tmp_path / "night.pt")
    with pytest.raises(InputError, match=r"night\.pt was trained on night, .* only the source day"):
        sdgbench.plan({"benchmark": birds, "source": "day", "rows": {"Theirs": {"checkpoint": {"night": file}}}})
