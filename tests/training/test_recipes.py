import copy

import pytest
import safetensors.torch
import timm
import torch
from hypothesis import given
from hypothesis import strategies as st
from timm.optim import param_groups_layer_decay
from torch import nn
from torch.optim.lr_scheduler import CosineAnnealingLR, LinearLR, SequentialLR

from sdgbench.models.backbone import IMAGENET
from sdgbench.models.convnet import ConvNet
from sdgbench.models.timm_backbone import Timm
from sdgbench.orchestrator.data.cache import Cache
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.methods.common.inner import evaluating
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.recipe import Recipe
from sdgbench.orchestrator.training.device import Device
from sdgbench.orchestrator.training.inputs import worker_dataset
from sdgbench.orchestrator.training.job import WorkerConfig
from sdgbench.orchestrator.training.optimiser import Optimiser, regularised
from sdgbench.orchestrator.training.trainer import Trainer, serialised

EVERYTHING = ["optimiser=adamw", "recipe.lr_warmup=0.4", "recipe.classifier_only=0.25", "recipe.clip_norm=0.1"]
EVERYTHING += ["recipe.layer_decay=0.5", "recipe.dropout=0.3", "recipe.freeze_batch_norm=true"]


def recipe(**settings):
    usual = {"batch_size": 2, "steps": 1, "lr": 0.01, "schedule": "cosine", "image_size": 16, "flip": False}
    return Recipe(**usual | settings)


def spec(*overrides):
    return make_plan(["demo"], overrides=["steps=4", "batch_size=4", *overrides], only=["row=CPerb"]).runs[0].spec


def trainer(cache, *overrides):
    worker, planned = WorkerConfig(None, Cache(cache)), spec(*overrides)
    return Trainer(planned, worker_dataset(planned, worker), worker, Device.named("cpu"))


def changed_by_a_step(training):
    before = copy.deepcopy(training.method.model.net.state_dict())
    training.step()
    return {key for key, value in training.method.model.net.state_dict().items() if not value.equal(before[key])}


def test_adamw_with_warm_up_clipping_and_layer_decay_steps_as_timms_groups_and_torchs_schedulers_do():
    torch.manual_seed(0)
    ours = Timm.member({"model": "test_vit"}, (32, 32))(3, IMAGENET, model="test_vit", weights=None).double()
    theirs = timm.create_model("test_vit", num_classes=3, img_size=32).double()
    theirs.load_state_dict(ours.net.state_dict())
    stated = {"weight_decay": 0.3, "layer_decay": 0.7, "lr_warmup": 0.3, "clip_norm": 0.5, "adam_eps": 1e-5}
    stated = recipe(optimiser="adamw", adam_betas=(0.8, 0.9), **stated)
    optimiser = Optimiser(ours.parameters(), ours.classifier, stated, 10, model=ours)

    groups = param_groups_layer_decay(theirs, 0.3, theirs.no_weight_decay(), layer_decay=0.7)
    adamw = torch.optim.AdamW([g | {"lr": 0.01 * g["lr_scale"]} for g in groups], betas=(0.8, 0.9), eps=1e-5)
    schedule = SequentialLR(adamw, [LinearLR(adamw, 1 / 3, total_iters=2), CosineAnnealingLR(adamw, 7)], [3])
    for step in range(10):
        for one, other in zip(ours.parameters(), theirs.parameters(), strict=True):
            one.grad = torch.randn_like(one) * 10.0 ** -(step % 5)  # clipped in some steps only
            other.grad = one.grad.clone()
        optimiser.step(step)
        nn.utils.clip_grad_norm_(theirs.parameters(), 0.5)
        adamw.step()
        schedule.step()
    torch.testing.assert_close(ours.net.state_dict(), theirs.state_dict(), atol=1e-10, rtol=0)


def test_without_blocks_the_rate_decays_from_position_to_position():
    model = ConvNet(3, IMAGENET).double()
    before = copy.deepcopy(model)
    stated = recipe(lr=1, momentum=0, weight_decay=0, layer_decay=0.5, head_lr_factor=3)
    for parameter in model.parameters():
        parameter.grad = torch.ones_like(parameter)
    Optimiser(model.parameters(), model.classifier, stated, 1, model=model).step(0)

    def rates(model, before):
        parts = [[stage[0] for stage in each.stages().values()] + [each.classifier] for each in (model, before)]
        return [(next(b.parameters()) - next(a.parameters())).mean().item() for a, b in zip(*parts, strict=True)]

    assert rates(model, before) == pytest.approx([1 / 8, 1 / 4, 1 / 2, 3])


def test_the_schedule_and_its_warm_up_follow_the_classifiers_start():
    head = nn.Linear(1, 1)
    optimiser = Optimiser(head.parameters(), head, recipe(lr=1, classifier_only=0.25, lr_warmup=0.5), 8)
    assert [optimiser.rate(step) for step in range(8)] == pytest.approx([1, 1, 1 / 3, 2 / 3, 1, 1, 0.75, 0.25])


@given(st.floats(0, 1, exclude_max=True), st.floats(0, 1, exclude_max=True), st.lists(st.integers(1, 9), min_size=1))
def test_every_step_has_a_rate_and_the_last_trains_everything(start, warm_up, lengths):
    net = nn.Sequential(nn.Linear(1, 1), nn.Linear(1, 1))
    optimiser = Optimiser(net.parameters(), net[1], recipe(lr=1, classifier_only=start, lr_warmup=warm_up), *lengths)
    assert all(0 < optimiser.rate(step) <= 1 for step in range(sum(lengths)))
    assert len(optimiser.moved(sum(lengths) - 1)) == 4


@pytest.mark.parametrize("name", ["sgd", "adamw"])
def test_at_first_only_the_classifier_moves_and_frozen_statistics_never_do(cache, name):
    training = trainer(cache, *EVERYTHING, f"optimiser={name}")
    net, classifier = training.method.model.net, training.method.model.classifier
    head = {key for key, value in net.named_parameters() if value in set(classifier.parameters())}
    assert changed_by_a_step(training) == head
    assert changed_by_a_step(training) == dict(net.named_parameters()).keys()
    assert dict(net.named_buffers())


def test_frozen_batch_norm_outlasts_a_methods_switch_of_mode_and_ends_with_the_step():
    model, images = ConvNet(3, IMAGENET), torch.rand(4, 3, 16, 16)
    expected = copy.deepcopy(model).eval()(images)
    with regularised(model, recipe(freeze_batch_norm=True)):
        with evaluating(model):
            pass
        assert model(images).equal(expected)
    assert not model(images).equal(expected)


def test_dropout_acts_on_what_the_classifier_reads_and_only_in_training():
    model = ConvNet(3, IMAGENET)
    nn.init.ones_(model.classifier.weight)
    nn.init.zeros_(model.classifier.bias)
    size = model.embedding_size
    ones = torch.ones(4000, size)
    torch.manual_seed(0)
    with regularised(model, recipe(dropout=0.2)), torch.no_grad():
        logits = model.classify(ones)[:, 0]
        assert (model.eval().classify(ones) == size).all()
    assert (logits.mean(), logits.var()) == pytest.approx((size, size * 0.2 / 0.8), rel=0.1)
    assert (model.train().classify(ones) == size).all()


def test_a_run_with_every_setting_resumes_exactly_and_each_setting_counts(cache):
    def weights(training, steps):
        for _ in range(steps):
            training.step()
        return serialised(training.method.model.net)

    whole = trainer(cache, *EVERYTHING)
    weights(whole, 1)
    resumed = trainer(cache, *EVERYTHING)
    resumed.load_state_dict(copy.deepcopy(whole.state_dict()))
    expected = weights(whole, 3)
    assert weights(resumed, 3) == expected
    assert all(tensor.isfinite().all() for tensor in safetensors.torch.load(expected).values())
    for left_out, neutral in [("recipe.dropout=0.3", "recipe.dropout=0"), (EVERYTHING[4], "recipe.layer_decay=1")]:
        assert weights(trainer(cache, *EVERYTHING, neutral), 4) != expected, left_out


def test_a_setting_is_in_the_id_only_where_it_has_an_effect():
    assert len({spec(setting).id for setting in ["steps=4", *EVERYTHING]}) == 1 + len(EVERYTHING)
    assert spec("recipe.lr_warmup=0", "recipe.adam_eps=1e-3").id == spec().id
    assert spec("optimiser=adam", "recipe.adam_betas=0.9+0.999").id == spec("optimiser=adam").id
    assert spec("optimiser=adam", "recipe.adam_betas=0.9+0.95").id != spec("optimiser=adam").id


@pytest.mark.parametrize("setting", ["lr_warmup=500", "adam_betas=0.9", "layer_decay=0", "clip_norm=0", "dropout=1"])
def test_a_value_out_of_range_is_refused(setting):
    with pytest.raises(InputError, match=f"{setting.partition('=')[0]} cannot be"):
        spec(f"recipe.{setting}")
