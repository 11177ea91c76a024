import math
from dataclasses import replace

import pytest
import safetensors.torch
import timm
import torch

from sdgbench.orchestrator.data.cache import Cache
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.registry.catalog import backbone_of, build_backbone
from sdgbench.orchestrator.training.job import WorkerConfig
from sdgbench.orchestrator.training.loop import evaluate, train
from tests.support import in_process


def plan(model, scale="small", **settings):
    sweep = {"benchmark": "pacs", "method": "cperb", "backbone": {"name": "timm", "model": model}} | settings
    return make_plan(sweep, scale=scale, seeds=1)


def spec(model, **settings):
    return plan(model, **settings).runs[0].spec


def test_every_spelling_of_a_model_and_its_own_weights_is_one_run():
    full = "test_resnet.r160_in1k"
    specs = [spec(name) for name in (full, "test_resnet", f"timm/{full}", f"hf-hub:timm/{full}", " Test_ResNet")]
    specs.append(spec(full, weights=f"timm/{full}", position="layer2"))
    assert len({each.id for each in specs}) == 1
    assert specs[0].backbone.settings["weights"] == f"timm/{full}"


def test_the_normalisation_is_that_of_the_weights_unless_it_is_stated(tmp_path):
    def means(**settings):
        planned = spec("test_vit", **settings)
        return build_backbone(planned, 2, ((0,) * 3, (1,) * 3), None).mean.flatten().tolist()

    file = tmp_path / "mine.safetensors"
    safetensors.torch.save_file({"x": torch.ones(1)}, file, {"mean": "[0.1, 0.2, 0.3]", "std": "[1, 1, 1]"})
    assert means() == [0.5] * 3
    assert means(weights="timm/resnet18.a1_in1k") == pytest.approx([0.485, 0.456, 0.406])
    assert means(weights=str(file)) == pytest.approx([0.1, 0.2, 0.3])
    assert means(weights=str(file), **{"timm.mean": [0, 0, 0.25]}) == [0, 0, 0.25]


def test_a_transformer_gets_its_own_recipe_which_gives_way_and_is_named_in_the_caption():
    def told(model, **settings):
        found = spec(model, **settings).recipe.settings
        return found["optimiser"], found["lr"], found["classifier_only"]

    assert told("test_resnet") == ("sgd", 0.004, 0)
    assert told("test_vit") == told("test_convnext") == ("adamw", 2e-5, 0.1)
    assert told("test_vit", weights="none") == ("adamw", 5e-4, 0)
    assert told("test_vit", lr=1e-4) == ("adamw", 1e-4, 0.1)
    assert "model test_vit.r160_in1k, image_size 64, optimiser adamw, lr 2e-05" in repr(plan("test_vit").layouts[0])


def test_sgd_inherits_nothing_that_was_chosen_for_adam():
    with pytest.raises(InputError, match=r"lr 2e-05 is meant for adamw.*State `lr` too"):
        plan("test_convnext", optimiser="sgd")
    with pytest.raises(InputError, match="is meant for adam,"):
        make_plan({"benchmark": "digits", "method": "erm", "optimiser": "sgd"})
    ours, resnets = (
        spec(model, optimiser="sgd", lr=0.01).recipe.settings for model in ("test_convnext", "test_resnet")
    )
    assert (ours["lr"], ours["weight_decay"], ours["head_lr_factor"]) == (0.01, 5e-4, resnets["head_lr_factor"])


def test_clip_is_refused_with_another_activation_than_its_weights_had():
    openai, quick = "vit_base_patch32_clip_224.openai", "vit_base_patch32_clip_quickgelu_224.openai"
    laion = "vit_base_patch32_clip_224.laion2b"
    for model, weights, right in [(openai, {}, quick), (laion, {"weights": f"timm/{openai}"}, quick)]:
        with pytest.raises(InputError, match=f"trained with QuickGELU.*Set timm.model to {right}"):
            plan(model, **weights)
    with pytest.raises(InputError, match=f"trained with GELU.*Set timm.model to {laion}"):
        plan(quick, weights=f"timm/{laion}")
    assert spec(quick).backbone.settings["weights"] == f"timm/{openai}"
    assert spec(openai, weights="none").backbone.settings["model"] == openai


def test_only_perturbed_tokens_are_an_adaptation():
    def marked(model, **settings):
        return plan(model, **settings).layouts[0].cells[0].adaptation

    assert [marked("test_vit"), marked("test_vit", routes=["O", "I"]), marked("test_convnext")] == [True, False, False]


@pytest.mark.slow
def test_dinov2_and_clip_get_their_sizes_and_normalisation():
    assert spec("vit_small_patch14_dinov2").recipe.settings["image_size"] == 70
    assert spec("pvt_v2_b0").recipe.settings["image_size"] == 64  # its patches of 7 px overlap
    clip = spec("vit_base_patch16_clip_quickgelu_224.openai")
    assert clip.backbone.settings["mean"] == [0.48145466, 0.4578275, 0.40821073]
    assert list(backbone_of(clip).strides)[-1] == "blocks.10"


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        ("convnext_tyni", {}, "has no model 'convnext_tyni'. Did you mean convnext_tiny"),
        ("test_vit.in22k", {}, "test_vit has no weights 'in22k'. It has: r160_in1k"),
        ("test_vit", {"image_size": 70}, "Make each side a multiple of 16"),
        ("test_vit", {"position": "layer1"}, "position of test_vit.r160_in1k"),
        ("test_vit", {"method": "advprop"}, "advprop needs batch norm, which test_vit.r160_in1k lacks"),
        ("test_convnext", {"method": "rsc"}, "rsc needs a pooled map"),
        ("test_resnet", {"position": "layer4", "split": "p9-equal"}, "the map at layer4 is 2 x 2"),
        ("test_resnet", {"backbone": "timm"}, "timm needs the setting model"),
    ],
)
def test_what_cannot_be_is_refused_at_planning(model, settings, message):
    with pytest.raises(InputError, match=message):
        plan(model, **settings)


def test_list_shows_a_models_positions(tmp_path):
    shown = in_process("list", "backbones", "--model", "test_resnet", cwd=tmp_path).stdout
    assert "layer1       40 x 40 (default)" in shown
    assert "layer2       20 x 20 (CPerb's default)" in shown
    assert "timm/test_resnet.r160_in1k" in shown


def demo_run(model, method):
    tiny = {"benchmark": "demo", "method": method, "weights": "none", "image_size": 64, "batch_size": 4, "steps": 2}
    return replace(plan(model, "smoke", lr=1e-4, eval_images=2, **tiny).runs[0], keep_weights=True)


def test_stored_weights_load_into_the_plain_model_and_score_the_same(cache):
    run, worker = demo_run("test_vit", "cperb"), WorkerConfig(None, Cache(cache))
    started, *_, finished = train(run, worker)
    assert started.environment["version.timm"] == timm.__version__
    plain = eval(backbone_of(run.spec).plain_model.format(classes=10))
    plain.load_state_dict(safetensors.torch.load(finished.weights))
    scores = list(evaluate(run, worker, finished.weights))[-1].metrics
    assert scores
    assert scores.items() <= finished.metrics.items()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "method"),
    [("test_vit", name) for name in ("asa", "jigen", "l2d", "unimatch", "xded")]
    + [("test_efficientnet", name) for name in ("advprop", "padain", "rsc-asr")]
    + [("test_resnet", "crossnorm")],
)
def test_methods_that_reach_into_the_network_train(cache, model, method):
    *_, finished = train(demo_run(model, method), WorkerConfig(None, Cache(cache)))
    assert math.isfinite(finished.metrics["loss/total"])
