import math
import warnings

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from sdgbench.orchestrator.evaluation.accuracy import predict

SCORES = "accuracy", "balanced_accuracy", "macro_f1", "calibration_error"


def batched(logits, labels, size=7):
    return zip(logits.split(size), labels.split(size), strict=True)


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), min_size=1, max_size=40))
def test_scores_are_scikit_learns_even_where_classes_are_absent(pairs):
    true, predicted = torch.tensor(pairs).T
    found = predict(batched(torch.eye(6)[predicted], true))
    with warnings.catch_warnings(action="ignore"):
        assert found.accuracy() == pytest.approx(100 * metrics.accuracy_score(true, predicted))
        assert found.balanced_accuracy() == pytest.approx(100 * metrics.balanced_accuracy_score(true, predicted))
        assert found.macro_f1() == pytest.approx(100 * metrics.f1_score(true, predicted, average="macro"))


def test_calibration_error_weighs_each_bins_gap_by_its_images():
    # Four images at 0.9, of which three are right, and one at 0.55 that is right.
    chances = torch.tensor([[0.9, 0.1]] * 4 + [[0.45, 0.55]])
    found = predict(batched(chances.log(), torch.tensor([0, 0, 0, 1, 1]), 2))
    assert found.calibration_error() == pytest.approx(100 * (4 / 5 * 0.15 + 1 / 5 * 0.45), abs=1e-4)


def test_confidence_is_among_the_allowed_classes():
    found = predict([(torch.tensor([[0.5, 0.1, 0.4]]).log(), torch.tensor([2]))], among=[1, 2])
    assert (found.predicted.tolist(), found.confidences.tolist()) == ([2], [pytest.approx(0.8)])


@pytest.mark.parametrize("spoilt", [math.nan, math.inf, -math.inf])
def test_one_logit_that_is_not_finite_spoils_every_score(spoilt):
    logits = torch.eye(3).repeat(4, 1)
    logits[8, 1] = spoilt
    found = predict(batched(logits, torch.arange(3).repeat(4)))
    assert all(math.isnan(getattr(found, score)()) for score in SCORES)
