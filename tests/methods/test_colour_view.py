"""The colour view of RSC and JiGen, and the benchmarks on which rivals take their authors' settings."""

import pytest
import torch
from torch import nn
from torchvision.transforms import v2

from sdgbench.models.backbone import IMAGENET
from sdgbench.models.convnet import ConvNet
from sdgbench.orchestrator.methods.base import Batch, Setup
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.registry.catalog import METHODS

ORANGE = torch.tensor([0.6, 0.4, 0.2]).view(1, 3, 1, 1).expand(1500, 3, 9, 9)


def seen_by_the_model(name, monkeypatch, flip=False, **settings):
    model, seen = ConvNet(4, IMAGENET), []
    before = model.before
    method = METHODS[name](Setup(model, nn.Identity(), flip), **settings)
    monkeypatch.setattr(model, "before", lambda images, *rest: seen.append(images) or before(images, *rest))
    method.losses(Batch(ORANGE, torch.arange(len(ORANGE)) % 4, torch.Generator().manual_seed(0)))
    return seen[0]


@pytest.fixture(scope="module")
def theirs():
    torch.manual_seed(0)
    view = v2.Compose([v2.ColorJitter(0.4, 0.4, 0.4, 0.4), v2.RandomGrayscale(0.1)])
    return torch.stack([view(image[:, :1, :1]) for image in ORANGE])[:, :, 0, 0]


@pytest.mark.parametrize("name", ["rsc", "rsc-asr", "jigen"])
def test_the_colour_view_is_distributed_as_torchvisions(name, theirs, monkeypatch):
    ours = seen_by_the_model(name, monkeypatch, colour_view=True)[:, :, 0, 0]
    torch.testing.assert_close(torch.std_mean(ours, dim=0), torch.std_mean(theirs, dim=0), atol=0.025, rtol=0)
    assert (ours.std(dim=1) < 1e-6).float().mean() == pytest.approx(0.1, abs=0.025)


def test_rsc_mirrors_the_jittered_images_and_has_no_colour_view_unasked(monkeypatch):
    images, mirrored = seen_by_the_model("rsc", monkeypatch, flip=True, colour_view=True).chunk(2)
    assert mirrored.equal(images.flip(3))
    assert seen_by_the_model("rsc", monkeypatch).equal(ORANGE)


@pytest.mark.parametrize(
    ("method", "setting", "value", "benchmarks"),
    [
        *((method, "colour_view", True, {"pacs"}) for method in ("rsc", "rsc-asr", "jigen")),
        *((method, "centred", True, {"pacs", "digits"}) for method in ("alt", "aba")),
        ("randaugment", "operation_set", "pden", {"digits"}),
    ],
)
def test_a_correction_applies_where_the_source_has_it_and_leaves_other_ids_alone(method, setting, value, benchmarks):
    for benchmark in ("pacs", "digits", "cifar10", "office-home"):
        sweep = {"benchmark": benchmark, "method": method, "backbone": "convnet"}
        part = make_plan([sweep]).runs[0].spec.method
        assert part.identity()[2].get(setting) == (value if benchmark in benchmarks else None)


@pytest.mark.parametrize("method", ["rsc", "jigen"])
def test_on_pacs_the_view_is_declared_and_a_row_without_it_is_an_adaptation(method):
    rows = {"With": {}, "Without": {"colour_view": False}}
    plan = make_plan([{"benchmark": "pacs", "method": method, "rows": rows}], seeds=1)
    assert "colour jitter of 0.4" in plan.layouts[0].description
    for run in plan.runs:
        assert METHODS[method].is_adaptation(run.spec.method.settings, "pacs") == (run.rows[0][1] == "Without")
