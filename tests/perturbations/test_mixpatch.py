from itertools import pairwise, product

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from sdgbench import MixPatch

# Table V's schemes, with their rows and columns of patches.
SPLITS = {
    "p2-lr-equal": (1, 2),
    "p2-ud-equal": (2, 1),
    "p2-lr-random": (1, 2),
    "p2-ud-random": (2, 1),
    "p4-equal": (2, 2),
    "p4-random": (2, 2),
    "p9-equal": (3, 3),
    "p9-random": (3, 3),
}
EPS = 1e-6


def deviation(values):
    mean = sum(values) / len(values)
    return (sum((value - mean) ** 2 for value in values) / len(values) + EPS) ** 0.5


def literal_mixpatch(f, draw, scope, detach):
    """Eq. 5-10, a number at a time."""
    batch, channels, height, width = f.shape
    boxes = [
        list(product(range(top, bottom), range(left, right)))
        for top, bottom in pairwise([0, *draw.row_cuts, height])
        for left, right in pairwise([0, *draw.column_cuts, width])
    ]
    everywhere = list(product(range(batch), range(len(boxes))))
    own = [[(b, p) for p in range(len(boxes))] for b in range(batch)]
    out = {}
    for i in range(channels):
        mu, sigma, mu_bar, sigma_bar = {}, {}, {}, {}
        for b, p in everywhere:  # Eq. 5 and 6
            values = [f[b, i, h, w].detach() if detach else f[b, i, h, w] for h, w in boxes[p]]
            mu[b, p], sigma[b, p] = sum(values) / len(values), deviation(values)
        for g, patches in enumerate([everywhere] if scope == "batch" else own):  # Eq. 7
            order = range(len(patches)) if draw.order is None else draw.order[g, i].tolist()
            for patch, k in zip(patches, order, strict=True):
                mu_bar[patch], sigma_bar[patch] = mu[patches[k]], sigma[patches[k]]
        spreads = {}
        for patches in own if scope == "image" else [everywhere]:  # Eq. 8
            both = tuple(deviation([bar[k] for k in patches]) for bar in (mu_bar, sigma_bar))
            spreads |= dict.fromkeys(patches, both)
        for b, p in everywhere:
            spread_mu, spread_sigma = spreads[b, p]
            mu_tilde = mu_bar[b, p] + draw.mean_noise[b, i, p] * spread_mu  # Eq. 9
            sigma_tilde = sigma_bar[b, p] + draw.std_noise[b, i, p] * spread_sigma
            for h, w in boxes[p]:
                out[b, i, h, w] = sigma_tilde * (f[b, i, h, w] - mu[b, p]) / sigma[b, p] + mu_tilde  # Eq. 10
    return torch.stack([out[place] for place in sorted(out)]).view(f.shape)


@pytest.mark.parametrize(
    ("split", "shuffle", "detach", "scope"),
    [
        *product(SPLITS, [True, False], [False], ["image", "batch"]),
        *product(["p2-ud-random", "p9-equal"], [True, False], [False], ["batch-variance"]),
        *product(["p4-random"], [True], [True], ["image", "batch", "batch-variance"]),
    ],
)
def test_output_and_gradient_equal_the_equations(split, shuffle, detach, scope):
    torch.manual_seed(0)
    f = torch.randn(3, 2, 7, 5, dtype=torch.float64, requires_grad=True)
    weights = torch.randn_like(f)
    module = MixPatch(split=split, shuffle=shuffle, scope=scope, detach=detach)
    torch.manual_seed(1)
    ours = module(f)
    torch.manual_seed(1)
    draw = module.draw(f)
    assert (draw.order is not None) == shuffle
    literal = literal_mixpatch(f, draw, scope, detach)
    torch.testing.assert_close(ours, literal)
    torch.testing.assert_close(*(torch.autograd.grad((out * weights).sum(), f)[0] for out in (ours, literal)))


@given(split=st.sampled_from(list(SPLITS)), spare_rows=st.integers(0, 30), spare_columns=st.integers(0, 30))
def test_every_size_that_holds_the_patches_works(split, spare_rows, spare_columns):
    rows, columns = SPLITS[split]
    f = torch.randn(1, 2, rows + spare_rows, columns + spare_columns)
    module = MixPatch(split=split)
    draw = module.draw(f)
    for cuts, parts, size in [(draw.row_cuts, rows, f.shape[2]), (draw.column_cuts, columns, f.shape[3])]:
        assert len(cuts) == parts - 1
        assert all(start < end for start, end in pairwise([0, *cuts, size]))
    out = module(f)
    assert out.shape == f.shape
    assert out.isfinite().all()


@pytest.mark.parametrize(
    ("split", "expected"),
    [
        ("p2-ud-equal", [{15}]),
        ("p9-equal", [{10}, {20}]),
        ("p2-ud-random", [set(range(10, 21))]),
        ("p9-random", [set(range(6, 13)), set(range(18, 25))]),
    ],
)
def test_cuts_cover_the_papers_ranges(split, expected):
    torch.manual_seed(0)
    module, f = MixPatch(split=split), torch.zeros(1, 1, 30, 30)
    assert [set(cuts) for cuts in zip(*(module.draw(f).row_cuts for _ in range(300)), strict=True)] == expected


def test_each_image_and_channel_has_its_own_permutation_and_noise():
    torch.manual_seed(0)
    draw = MixPatch(scope="image").draw(torch.zeros(60, 60, 4, 4))
    swapped = draw.order[..., 0].float()
    assert swapped.mean() == pytest.approx(0.5, abs=0.03)
    assert swapped.std(dim=0).min() > 0.3
    assert swapped.std(dim=1).min() > 0.3
    noises = torch.cat([draw.mean_noise, draw.std_noise], dim=2).flatten(0, 1)
    torch.testing.assert_close(noises.T.cov(), torch.eye(4), atol=0.08, rtol=0)


def test_only_the_batch_scopes_let_images_affect_each_other():
    f = torch.randn(2, 8, 4, 4, requires_grad=True)
    for scope, affected in {"image": False, "batch": True, "batch-variance": True}.items():
        (gradient,) = torch.autograd.grad(MixPatch(scope=scope)(f)[0].square().sum(), f)
        assert bool(gradient[1].any()) == affected


def test_bad_arguments_are_refused():
    with pytest.raises(ValueError, match="p2-ud-random"):
        MixPatch(split="p3")
    with pytest.raises(ValueError, match="at least 3 x 3, not 2 x 2"):
        MixPatch(split="p9-equal")(torch.zeros(1, 1, 2, 2))
    with pytest.raises(ValueError, match="B x C x H x W"):
        MixPatch()(torch.zeros(4, 4, 4))
