import argparse
import os

import huggingface_hub
import numpy as np
import pytest
import torch
from PIL import Image

from sdgbench.models.backbone import IMAGENET
from sdgbench.models.osnet import OSNet
from sdgbench.models.resnet import ResNet18, ResNet50
from sdgbench.models.vit import ViT
from sdgbench.models.weights import WeightsError, load_all_but_head, locate, read


class Recipe:
    """Not a tensor, so unpickling it could run any code."""


@pytest.mark.parametrize("prefix", ["", "module.", "_orig_mod.", "module._orig_mod.", "_orig_mod.module."])
@pytest.mark.parametrize("wrapped", [None, "state_dict", "model", "model_state_dict"])
def test_wrappers_and_prefixes_are_removed(tmp_path, prefix, wrapped):
    state = {f"{prefix}stem.module.weight": torch.ones(2)}
    torch.save({wrapped: state, "epoch": 3} if wrapped else state, tmp_path / "saved.pth")
    torch.testing.assert_close(read(str(tmp_path / "saved.pth"), "unused"), {"stem.module.weight": torch.ones(2)})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            {"state_dict": {"weight": torch.ones(2)}, "recipe": Recipe()},
            r"holds tests\S+Recipe, and loading that could run code",
        ),
        ({"teacher": {"weight": torch.ones(2)}}, "expected named tensors.*it has teacher"),
        (torch.ones(2), "expected named tensors"),
    ],
)
def test_a_file_of_anything_but_named_tensors_is_refused(tmp_path, content, message):
    torch.save(content, tmp_path / "saved.pth")
    with pytest.raises(WeightsError, match=message):
        read(str(tmp_path / "saved.pth"), "unused")


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize(
    ("name", "extras"),
    [
        ("model_best.pth.tar", {"args": argparse.Namespace(lr=0.1, mean=np.ones(3)), "version": 2}),
        ("model.pth.tar-60", {"rank1": np.float32(0.9), "mAP": np.float64(0.8), "epoch": 60}),
    ],
)
def test_checkpoints_of_timm_and_torchreid_are_read(tmp_path, name, extras, zipped):
    state = {"weight": torch.arange(3.0)}
    torch.save({"state_dict": state, **extras}, tmp_path / name, _use_new_zipfile_serialization=zipped)
    torch.testing.assert_close(read(str(tmp_path / name), "unused"), state)


def test_a_checkpoint_runs_no_code_and_its_refusal_does_not_advise_it(tmp_path):
    class Folder:
        def __reduce__(self):
            return os.makedirs, (str(tmp_path / "made"),)

    torch.save({"state_dict": {}, "args": argparse.Namespace(out=Folder())}, tmp_path / "saved.pth")
    with pytest.raises(WeightsError, match="Save the tensors alone") as refusal:
        read(str(tmp_path / "saved.pth"), "unused")
    assert "weights_only" not in str(refusal.value)
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("prefix", ["encoder_q.", "backbone."])
def test_weights_that_do_not_fit_show_the_keys_of_both_sides(prefix):
    net = torch.nn.ModuleDict({"stem": torch.nn.Linear(2, 3), "fc": torch.nn.Linear(3, 2)})
    state = {f"{prefix}stem.weight": torch.ones(3, 2), "stem.bias": torch.ones(4)}
    with pytest.raises(WeightsError) as refusal:
        load_all_but_head(net, state, "fc", "mine.pth")
    for fact in ("Missing from the file: stem.weight.", f"in the file: {prefix}stem.weight.", "is [4] and not [3]"):
        assert fact in str(refusal.value)


@pytest.mark.parametrize("prefix", ["backbone.", "model.encoder_q.", "resnet."])
def test_a_start_is_found_under_any_prefix_unless_there_are_two(prefix):
    net = torch.nn.ModuleDict({"stem": torch.nn.Linear(2, 3), "fc": torch.nn.Linear(3, 2)})
    own = {"stem.weight": torch.ones(3, 2), "stem.bias": torch.ones(3), "fc.0.weight": torch.ones(9, 3)}
    state = {prefix + key: value for key, value in own.items()} | {"queue": torch.ones(5)}
    load_all_but_head(net, state, "fc", "mine.pth")
    assert net["stem"].weight.equal(own["stem.weight"])
    with pytest.raises(WeightsError, match=r"several networks, under .*teacher"):
        load_all_but_head(net, state | {f"teacher.{key}": 2 * value for key, value in own.items()}, "fc", "mine.pth")


def test_pinned_weights_are_taken_at_their_commit_and_not_from_the_main_branch(tmp_path, monkeypatch):
    folder, pinned = tmp_path / "models--microsoft--resnet-18", "65a5785d9156231087c481e0c7dd33a5ff6f7e3e"
    (folder / "refs").mkdir(parents=True)
    (folder / "refs/main").write_text(later := "1" * 40)
    for commit in (later, pinned):
        (folder / "snapshots" / commit).mkdir(parents=True)
    (folder / "snapshots" / later / "model.safetensors").touch()
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *request, revision, cache_dir: f"new/{revision}")
    assert str(locate("microsoft/resnet-18", "model.safetensors")) == f"new/{pinned}"
    (file := folder / "snapshots" / pinned / "model.safetensors").touch()
    assert locate("microsoft/resnet-18", "model.safetensors") == file


def test_a_missing_file_is_an_error(tmp_path):
    with pytest.raises(WeightsError, match=r"absent\.pth: there is no such file"):
        locate(str(tmp_path / "absent.pth"), "unused")


@pytest.mark.parametrize(
    ("part", "name", "file"),
    [(OSNet, "kaiyangzhou/osnet", "osnet_x1_0_imagenet.pth"), (ResNet50, "timm/resnet50.tv_in1k", "model.safetensors")],
)
def test_a_refused_download_is_an_error_and_nothing_else_is_tried(monkeypatch, part, name, file):
    asked = []

    def refuse(*request, revision, cache_dir):
        asked.append(request)
        raise OSError("403 Forbidden")

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *request, revision: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", refuse)
    with pytest.raises(WeightsError, match=f"{name}.*{file}.*403 Forbidden"):
        part(7, IMAGENET)
    assert asked == [(name, file)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("part", "name", "head"),
    [
        (ResNet18, "microsoft/resnet-18", "classifier.1"),
        (ResNet50, "microsoft/resnet-50", "classifier.1"),
        (ResNet50, "timm/resnet50.a1_in1k", "fc"),
        (ViT, "google/vit-base-patch16-224", "classifier"),
    ],
)
def test_the_hub_weights_recognise_pacs_photos(real_data, part, name, head):
    model, state = part(1000, IMAGENET, weights=name).eval(), read(name, part.hub_file)
    model.classifier.load_state_dict({"weight": state[f"{head}.weight"], "bias": state[f"{head}.bias"]})
    paths = sorted((real_data / "pacs/images/photo/dog").iterdir())[::10]
    dogs = np.stack([Image.open(path).convert("RGB").resize((224, 224)) for path in paths])
    with torch.no_grad():
        predicted = model(torch.from_numpy(dogs).permute(0, 3, 1, 2) / 255).argmax(dim=1)
    assert ((predicted >= 151) & (predicted <= 275)).float().mean() > 0.8  # ImageNet's dogs and their wild kin
