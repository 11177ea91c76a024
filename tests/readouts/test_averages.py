"""The averages, against torch's own and against means that are taken by hand."""

import copy
from statistics import fmean
from types import SimpleNamespace

import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from torch import nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn, update_bn

from sdgbench.orchestrator.readouts.ema import EMA
from sdgbench.orchestrator.readouts.sma import SMA
from sdgbench.orchestrator.readouts.swad import SWAD

CURVE = [2, 0.5, 0.4, 0.35, 0.30, 0.32, 0.31, 0.33, 0.36, 0.45, *[0.5] * 6]
IMAGES = torch.randn(3, 8, 3, generator=torch.Generator().manual_seed(0))


def run_of(steps, losses=()):
    left = iter(losses)
    return SimpleNamespace(
        steps=steps, copy=copy.deepcopy, validation_loss=lambda *_: next(left), training_images=lambda _: IMAGES
    )


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.ReLU(), nn.Linear(4, 2))


def training(net, steps):
    optimiser = torch.optim.SGD(net.parameters(), 0.1)
    for step in range(1, steps + 1):
        optimiser.zero_grad()
        net(torch.randn(8, 3)).square().mean().backward()
        optimiser.step()
        yield step


def floats(net):
    return {key: value.clone() for key, value in net.state_dict().items() if value.is_floating_point()}


@pytest.mark.parametrize(("settings", "decay"), [({"decay": 0.9}, 0.9), ({}, 0.75)])
def test_ema_equals_torchs_averaged_model(settings, decay):
    net, ours = network(), EMA(run_of(20), **settings)
    theirs = AveragedModel(net, multi_avg_fn=get_ema_multi_avg_fn(decay), use_buffers=True)
    for step in training(net, 20):
        ours.observe(step, net)
        theirs.update_parameters(net)
        torch.testing.assert_close(floats(ours.model(net)), floats(theirs.module), rtol=0, atol=0)


def test_sma_is_the_trained_model_until_its_start_and_then_the_plain_mean():
    net, sma, seen = network(), SMA(run_of(10), start=0.4), []
    for step in training(net, 10):
        sma.observe(step, net)
        seen.append(floats(net))
        mean = {key: torch.stack([each[key] for each in seen[3:] or seen[-1:]]).mean(0) for key in seen[0]}
        torch.testing.assert_close(floats(sma.model(net)), mean)


def swad_shares(losses, length=1, resumed_after=None, **settings):
    """The share of each step's weights in the average, and the most copies of the weights that were held."""
    steps = len(losses) if length == 1 else (len(losses) - 1) * length
    net, run, held = nn.Linear(steps, 1, bias=False), run_of(steps, losses), 0
    settings["segments"] = steps // length
    swad = SWAD(run, **settings)
    for step in range(1, steps + 1):
        net.weight.data[0] = torch.eye(steps)[step - 1]
        swad.observe(step, net)
        held = max(held, len(swad.state_dict()["waiting"]) + 2)
        if step == resumed_after:
            state, swad = copy.deepcopy(swad.state_dict()), SWAD(run, **settings)
            swad.load_state_dict(state)
    return swad.model(net).weight[0].tolist(), swad.findings(), held


def test_swad_picks_the_segments_4_to_8_of_the_test_curve():
    # Segment 0 is step 1, segment 1 is steps 2 and 3, and segment i is the three steps up to 3 i.
    shares, findings, _ = swad_shares(CURVE, length=3)
    assert shares == pytest.approx([1 / 15 if 10 <= step <= 24 else 0 for step in range(1, 46)])
    assert findings == {"window/first_step": 10, "window/last_step": 24}


def papers_segments(losses, start_patience, end_patience, tolerance):
    """With the whole curve in view."""
    for start in range(len(losses) - start_patience + 1):
        if losses[start] == min(first := losses[start : start + start_patience]):
            fails = [min(losses[j : j + end_patience]) > tolerance * fmean(first) for j in range(start, len(losses))]
            return range(start, start + [*fails, True].index(True))
    return [len(losses) - 1]


@given(
    st.lists(st.sampled_from([0.2, 0.3, 0.35, 0.5, 0.9, 2.0]), min_size=1, max_size=20),
    st.integers(1, 4),
    st.integers(1, 6),
    st.integers(1, 20),
)
@example([2.0, 0.9, 0.5, 0.3], 3, 6, 3)  # no start is found
@example([0.3, 0.3, 0.3, 0.9, 0.9, 0.3, 0.9], 3, 3, 4)  # it recovers once, and then training ends
def test_swad_decides_as_it_goes_what_the_whole_curve_would_give(losses, start, end, resumed_after):
    chosen = papers_segments(losses, start, end, 1.3)
    shares, _, held = swad_shares(losses, resumed_after=resumed_after, start_patience=start, end_patience=end)
    assert shares == pytest.approx([(i in chosen) / len(chosen) for i in range(len(losses))], abs=1e-6)
    assert held <= max(start, end) + 2


@pytest.mark.parametrize("frozen", [False, True])
def test_swad_recomputes_batch_norms_statistics_as_torch_does_unless_they_were_frozen(frozen):
    net = network().train(not frozen)
    averages = [SWAD(run_of(6, [1] * 6), statistics=how) for how in ("recomputed", "averaged")]
    for step in training(net, 6):
        for swad in averages:
            swad.observe(step, net)
    recomputed, expected = (swad.model(net) for swad in averages)
    if not frozen:
        assert not torch.allclose(recomputed[1].running_var, expected[1].running_var)
        update_bn(IMAGES, expected)
    torch.testing.assert_close(floats(recomputed), floats(expected))
