"""reference.json holds outputs and gradients of the authors' own code; each case names its repository."""

import json
from pathlib import Path

import pytest
import torch

from sdgbench.perturbations.feature.cpss import CPSS
from sdgbench.perturbations.feature.dsu import DSU
from sdgbench.perturbations.feature.efdmix import EFDMix
from sdgbench.perturbations.feature.mixstyle import MixStyle

REFERENCE = json.loads(Path(__file__).with_name("reference.json").read_text())


def double(values):
    return torch.tensor(values, dtype=torch.float64)


def assert_matches(case, perturb):
    x = double(REFERENCE["features"]["x"]).requires_grad_()
    out = perturb(x)
    (out * double(REFERENCE["features"]["w"])).sum().backward()
    torch.testing.assert_close(out, double(case["output"]), atol=1e-8, rtol=0)
    torch.testing.assert_close(x.grad, double(case["grad"]), atol=1e-8, rtol=0)


@pytest.mark.parametrize("part", [MixStyle, EFDMix])
def test_mixing_equals_the_authors_code(part):
    case = REFERENCE[part.name]
    assert_matches(
        case, lambda x: part().mix(x, double(case["lambda"]).view(-1, 1, 1), torch.tensor(case["permutation"]))
    )


def test_dsu_equals_the_authors_code():
    case = REFERENCE["dsu"]
    noises = [double(case[name])[..., None] for name in ("noise_mean", "noise_std")]
    assert_matches(case, lambda x: DSU().restyle(x, *noises))


def test_mixing_shares_follow_beta():
    class Shares(MixStyle):
        def mix(self, x, own, partner):
            return own[..., None]

    torch.manual_seed(0)
    shares = Shares()(torch.zeros(5000, 1, 1, 1))
    assert shares.mean() == pytest.approx(0.5, abs=0.02)
    assert shares.var() == pytest.approx(1 / (4 * (2 * 0.1 + 1)), abs=0.01)


def test_cpss_gives_each_quarter_the_style_it_receives():
    torch.manual_seed(0)
    x = torch.randn(2, 3, 5, 7, dtype=torch.float64)
    order = [5, 0, 7, 2, 1, 4, 3, 6]

    def quarters(t):
        return [image[:, r, c] for image in t for r in (slice(2), slice(2, 5)) for c in (slice(3), slice(3, 7))]

    for k, after in enumerate(quarters(CPSS().swap(x, torch.tensor(order)))):
        own_std, own_mean = torch.std_mean(quarters(x)[k], (1, 2), keepdim=True)
        std, mean = torch.std_mean(quarters(x)[order[k]], (1, 2), keepdim=True)
        torch.testing.assert_close(after, (quarters(x)[k] - own_mean) / own_std * std + mean, atol=1e-4, rtol=0)
