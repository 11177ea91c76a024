"""What a feature perturbation must do, checked for each one in the catalog."""

import pytest
import torch

from sdgbench.orchestrator.registry.catalog import PERTURBATIONS

pytestmark = pytest.mark.parametrize("part", PERTURBATIONS.classes.values(), ids=PERTURBATIONS.classes)


def perturbed(part, x, seed):
    torch.manual_seed(seed)
    return part()(x)


def test_the_seed_decides_the_result(part):
    x = torch.randn(8, 3, 5, 6, generator=torch.Generator().manual_seed(0))
    original = x.clone()
    assert torch.equal(perturbed(part, x, 0), perturbed(part, x, 0))
    assert not torch.allclose(perturbed(part, x, 0), perturbed(part, x, 1))
    assert torch.equal(x, original)


def test_evaluation_changes_nothing_and_draws_nothing(part):
    x = torch.randn(4, 3, 5, 6)
    state = torch.get_rng_state()
    assert torch.equal(part().eval()(x), x)
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("shape", [(4, 3, 6, 5), (1, 3, 2, 2)])
@pytest.mark.parametrize("value", [0.0, 3.0])
def test_constant_channels_have_finite_gradients(part, shape, value):
    x = torch.full(shape, value, requires_grad=True)
    out = part()(x)
    (out * torch.randn(shape)).sum().backward()
    assert out.shape == shape
    assert out.isfinite().all()
    assert x.grad.isfinite().all()


def test_bf16_maps_are_perturbed_in_float32(part):
    x = (torch.randn(4, 3, 6, 6) + 50).bfloat16()
    with torch.autocast("cpu", torch.bfloat16):
        out = perturbed(part, x, 0)
    assert torch.equal(out, perturbed(part, x.float(), 0).bfloat16())


def test_the_memory_layout_changes_nothing(part):
    x = torch.randn(4, 3, 6, 5)
    torch.testing.assert_close(
        perturbed(part, x.contiguous(memory_format=torch.channels_last), 0), perturbed(part, x, 0), atol=1e-4, rtol=1e-4
    )
