import math

import pytest
import torch

from sdgbench.orchestrator.evaluation.segmentation import confusion, mean_iou

# Two images. Of five classes, 3 is only predicted and 4 is nowhere.
TRUE = torch.tensor([[[0, 0, 1], [1, 1, 1]], [[2, 2, 2], [1, 0, 2]]])
PREDICTED = torch.tensor([[[0, 1, 1], [1, 1, 0]], [[2, 2, 3], [2, 0, 2]]])


def batches():
    logits = torch.nn.functional.one_hot(PREDICTED, 5).permute(0, 3, 1, 2).float()
    return list(zip(logits.split(1), TRUE.split(1), strict=True))


def test_one_matrix_counts_the_pixels_of_all_batches():
    assert confusion(batches()).tolist() == [[2, 1, 0, 0, 0], [1, 3, 1, 0, 0], [0, 0, 3, 1, 0], [0] * 5, [0] * 5]


def test_the_mean_is_over_classes_that_are_present_or_predicted():
    assert mean_iou(confusion(batches())) == pytest.approx(100 * (2 / 4 + 3 / 6 + 3 / 5 + 0 / 1) / 4)


def test_ignored_pixels_are_no_false_positives_but_predicting_their_class_is_a_miss():
    assert mean_iou(confusion(batches()), ignored=0) == pytest.approx(100 * (3 / 5 + 3 / 5 + 0 / 1) / 3)


@pytest.mark.parametrize("value", [math.nan, math.inf, -math.inf])
@pytest.mark.parametrize("ignored", [None, 0])
def test_one_logit_that_is_not_finite_leaves_no_score(value, ignored):
    spoilt = batches()
    spoilt[0][0][0, 4, 1, 1] = value
    assert math.isnan(mean_iou(confusion(spoilt), ignored))
