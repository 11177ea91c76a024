"""ViT's normalisation, and what checkpoints say about it."""

import json
from functools import partial

import pytest
import safetensors.torch
import timm
import torch
from torchvision.transforms.v2.functional import normalize

from sdgbench.models.vit import ViT
from sdgbench.models.weights import WeightsError
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.report.export import export_weights
from tests.support import record_launch

MEAN, STD, HALF = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225], [0.5] * 3
BENCHMARKS = (0, 0, 0), (1, 1, 1)


@pytest.fixture(autouse=True)
def narrow(monkeypatch):
    monkeypatch.setattr(timm, "create_model", partial(timm.create_model, embed_dim=12))


@pytest.fixture
def saved(tmp_path):
    def save(name, metadata=None, beside=None):
        file = tmp_path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        state = timm.create_model("vit_base_patch16_224").state_dict()
        if file.suffix == ".safetensors":
            safetensors.torch.save_file(state, file, metadata)
        else:
            torch.save(state, file)
        for other, content in (beside or {}).items():
            file.with_name(other).write_text(json.dumps(content))
        return str(file)

    return save


@pytest.mark.parametrize(
    ("name", "said", "evidence"),
    [
        ("models--facebook--dino-vitb16/snapshots/0a/model.safetensors", {}, "'dino' in its name"),
        ("models--timm--vit_base_patch16_224.mae/snapshots/0a/model.safetensors", {}, "'mae' in its name"),
        ("deit-base-patch16-224/pytorch_model.bin", {}, "'deit' in its name"),
        ("dino_vitbase16_pretrain.pth", {}, "'dino' in its name"),
        ("a.safetensors", {"metadata": {"mean": json.dumps(MEAN), "std": json.dumps(STD)}}, "its metadata"),
        ("model.safetensors", {"beside": {"config.json": {"pretrained_cfg": {"mean": MEAN, "std": STD}}}}, "config"),
        ("model.safetensors", {"beside": {"preprocessor_config.json": {"image_mean": MEAN, "image_std": STD}}}, "con"),
    ],
)
def test_weights_that_expect_imagenets_statistics_never_get_a_half(saved, name, said, evidence):
    file, images = saved(name, **said), torch.rand(2, 3, 32, 32)
    with pytest.raises(WeightsError, match=f"according to (the )?{evidence}.*--set vit.input_normalisation=imagenet"):
        ViT(7, BENCHMARKS, weights=file)
    model = ViT(7, BENCHMARKS, weights=file, input_normalisation="imagenet").eval()
    torch.testing.assert_close(model(images), model.net(normalize(images, MEAN, STD)))


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("models--google--vit-base-patch16-224/snapshots/0a/model.safetensors", {}),
        ("dino/maestro.pth", {"beside": {"config.json": {"mean": MEAN, "std": STD}}}),
        ("dino.safetensors", {"metadata": {"mean": json.dumps(HALF), "std": json.dumps(HALF)}}),
        ("model.safetensors", {"beside": {"config.json": {"hidden_size": 768}}}),
    ],
)
def test_other_weights_keep_a_half(saved, name, said):
    model, images = ViT(7, BENCHMARKS, weights=saved(name, **said)).eval(), torch.rand(2, 3, 32, 32)
    torch.testing.assert_close(model(images), model.net(2 * images - 1))


@pytest.mark.parametrize(
    ("content", "error"),
    [
        ({"mean": [0.1] * 3, "std": STD}, "only half and imagenet"),
        ({"mean": "x", "std": STD}, "cannot read"),
        ([], "cannot read"),
    ],
)
def test_a_configuration_that_cannot_be_followed_is_refused(saved, content, error):
    with pytest.raises(WeightsError, match=error):
        ViT(7, BENCHMARKS, weights=saved("model.safetensors", beside={"config.json": content}))


def test_planning_takes_the_normalisation_from_the_weights_or_asks_for_it(saved):
    def planned(weights, **stated):
        sweep = {"benchmark": "demo", "method": "erm", "backbone": "vit", "weights": weights} | stated
        return make_plan([sweep]).runs[0].spec.backbone.settings["input_normalisation"]

    folder = saved("model.safetensors", beside={"config.json": {"pretrained_cfg": {"mean": MEAN, "std": STD}}})
    assert planned(folder) == planned("facebook/dino-vitb16") == "imagenet"
    assert planned("google/vit-base-patch16-224-in21k") == planned(None) == "half"
    for unknown in (saved("mine.pth"), "someone/vit"):
        with pytest.raises(InputError, match=r"nothing says how .* State vit\.input_normalisation"):
            planned(unknown)
        assert planned(unknown, input_normalisation="half") == "half"


def test_captions_say_the_choice_and_only_the_new_one_is_in_the_id():
    for choice, hashed in [("half", False), ("imagenet", True)]:
        plan = make_plan(["table-09"], seeds=1, overrides=[f"vit.input_normalisation={choice}"])
        assert f"input_normalisation {choice}" in plan.layouts[0].description
        assert ("input_normalisation" in plan.runs[0].spec.backbone.identity()[2]) == hashed


def test_export_states_the_normalisation_that_was_trained_with(store, tmp_path):
    sweep = {"benchmark": "demo", "method": "erm", "backbone": "vit", "input_normalisation": "imagenet"}
    plan = make_plan([sweep])
    record_launch(store, plan, lambda run: 1)
    (file := store.weights(plan.runs[0].spec.id)).parent.mkdir(exist_ok=True)
    safetensors.torch.save_file(ViT(10, BENCHMARKS, weights=None).net.state_dict(), file)
    out = tmp_path / "exported.safetensors"
    said = export_weights(store, plan.runs[0].spec.id, out)
    assert (json.loads(said["mean"]), json.loads(said["std"])) == (MEAN, STD)
    with pytest.raises(WeightsError, match="according to its metadata"):
        ViT(10, BENCHMARKS, weights=str(out))
