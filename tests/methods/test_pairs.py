"""CCSA and d-SNE."""

import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy

from sdgbench.models.convnet import ConvNet
from sdgbench.orchestrator.methods.base import Batch, Setup
from sdgbench.orchestrator.methods.ccsa import CCSA, semantic_alignment
from sdgbench.orchestrator.methods.d_sne import DSNE, neighbourhood_loss

POINTS = torch.tensor([[0.0], [1], [3], [3.5]])
LABELS = torch.tensor([0, 0, 0, 1])


def test_ccsa_equals_a_case_worked_by_hand():
    # Within the class the distances are 1, 3 and 2. Across, they are 3.5, 2.5 and 0.5, and two fall short of 3.
    expected = (1 + 9 + 4) / 3 / 2 + (0 + 0.5**2 + 2.5**2) / 3 / 2
    assert semantic_alignment(POINTS, LABELS, margin=3).item() == pytest.approx(expected)


def test_d_sne_equals_a_case_worked_by_hand():
    # The last point is alone in its class, so it is no anchor.
    expected = ((9 - 3.5**2) + (4 - 2.5**2) + (9 - 0.5**2)) / 3
    assert neighbourhood_loss(POINTS, LABELS).item() == pytest.approx(expected)


@pytest.mark.parametrize(("labels", "expected"), [([0, 0], 0), ([0, 1], 0.5)])
def test_equal_embeddings_and_absent_pairs_leave_gradients_finite(labels, expected):
    points, labels = torch.ones(2, 3, requires_grad=True), torch.tensor(labels)
    losses = torch.stack([semantic_alignment(points, labels, 1), neighbourhood_loss(points, labels)])
    losses.sum().backward()
    assert losses.tolist() == pytest.approx([expected, 0], abs=1e-5)
    assert points.grad.isfinite().all()


@pytest.mark.parametrize(("cls", "expected"), [(CCSA, 0.08 / 2 + (1 - 0.08**0.5) ** 2 / 4 + 1 / 4), (DSNE, 0.04)])
def test_the_pair_loss_is_taken_on_unit_embeddings_and_added_to_cross_entropy(cls, expected, monkeypatch):
    model, logits, labels = ConvNet(2, ((0,) * 3, (1,) * 3)), torch.eye(3, 2), torch.tensor([0, 0, 1])
    # At unit length the first and last coincide, and the second is at a squared distance of 0.08 from both.
    monkeypatch.setattr(model, "outputs", lambda _: (torch.tensor([[3.0, 4], [8, 6], [30, 40]]), logits))
    losses = cls(Setup(model, nn.Identity(), False), pair_weight=2).losses(Batch(None, labels, None))
    assert (losses["total"] - cross_entropy(logits, labels)).item() == pytest.approx(2 * expected, abs=1e-3)
