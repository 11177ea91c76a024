import json
import math
from pathlib import Path

import numpy as np
import pytest
import torch

from sdgbench.orchestrator.benchmarks.cifar import CIFAR10
from sdgbench.orchestrator.benchmarks.imagenet import A_LABELS, ImageNet
from sdgbench.orchestrator.data.images import ImageSet
from sdgbench.orchestrator.evaluation.accuracy import accuracy
from sdgbench.orchestrator.evaluation.corruption import mean_corruption_error
from sdgbench.orchestrator.evaluation.retrieval import cosine_distances, retrieval_scores
from tests.miniature import CORRUPTIONS


class Oracle:
    """A model whose sets are their own accuracies, or their own logits and labels."""

    def accuracy(self, images, among=None):
        return accuracy([images], among) if isinstance(images, tuple) else images


def test_accuracy_counts_images_not_batches_and_is_nan_for_broken_logits():
    logits, labels = torch.tensor([[2.0, 1], [0, 1], [3, 1], [0, 1]]), torch.tensor([0, 0, 0, 1])
    assert accuracy([(logits[:3], labels[:3]), (logits[3:], labels[3:])]) == 75
    assert math.isnan(accuracy([(logits * math.nan, labels)]))


def test_retrieval_equals_torchreid():
    case = json.loads(Path(__file__).with_name("retrieval.json").read_text())
    query, gallery = (
        ImageSet(np.array(case[f"{part}_ids"]), cameras=np.array(case[f"{part}_cameras"]))
        for part in ("query", "gallery")
    )
    expected = {"mAP": case["mAP"]} | {f"R{k}": case["cmc_rank_1_to_10"][k - 1] for k in (1, 5, 10)}
    scores = retrieval_scores(np.array(case["distance"]), query, gallery)
    assert scores == pytest.approx({name: 100 * share for name, share in expected.items()})


def test_retrieval_ranks_by_hand():
    # Nearest first: the person on the query's own camera, which is skipped; 4 others; a hit; 4 others; a hit.
    gallery = ImageSet(np.array([1, 0, 0, 2, 2, 1, 3, 3, 3, 3, 1]), cameras=np.array([1] * 5 + [2] * 6))
    query = ImageSet(np.array([1]), cameras=np.array([1]))
    angles = torch.arange(11) / 10
    far_but_aligned = torch.stack([angles.cos(), angles.sin()], dim=1) * torch.arange(11, 0, -1)[:, None]
    distances = cosine_distances(torch.tensor([[1.0, 0]]), far_but_aligned)
    assert retrieval_scores(distances, query, gallery) == pytest.approx({"mAP": 20, "R1": 0, "R5": 100, "R10": 100})
    assert math.isnan(retrieval_scores(distances * math.nan, query, gallery)["mAP"])


def test_mce_by_hand():
    perfect = {f"{name}/{severity}": 100.0 for name in CORRUPTIONS for severity in range(1, 6)}
    assert mean_corruption_error(perfect | {"spatter/1": 0.0}) == 0  # an extra corruption
    # Fog's mean error is 30% and brightness's 10%; AlexNet's are 81.9324% and 56.4592%.
    errors = {f"fog/{severity}": 100.0 - 10 * severity for severity in range(1, 6)} | {"brightness/5": 50.0}
    scores = ImageNet().score("imagenet-c", perfect | errors, Oracle())
    assert scores["mCE/imagenet-c"] == pytest.approx((36.6155 + 17.7119) / 15, abs=1e-4)
    # AlexNet's errors average 79.07%, so a model with that error everywhere is a little worse than 100.
    assert 100 < mean_corruption_error(dict.fromkeys(perfect, 100 - 79.07)) < 103


def test_imagenet_a_masks_the_logits_before_the_arg_max():
    assert (len(A_LABELS), sum(A_LABELS), A_LABELS[:4]) == (200, 102178, [6, 11, 13, 15])
    logits = torch.zeros(2, 1000)
    logits[:, 0], logits[:, 11], logits[:, 6] = 9, 2, 1  # class 0 is not among the 200
    sets = {"test": (logits, torch.tensor([11, 6]))}
    assert ImageNet().score("imagenet-a", sets, Oracle()) == {"accuracy/imagenet-a": 50}
    assert ImageNet().score("imagenet", sets, Oracle()) == {"accuracy/imagenet": 0}


def test_cifar_levels_are_means_over_19_corruptions():
    each = {f"{name}/{s}": 90.0 - 10 * s - number for number, name in enumerate(CORRUPTIONS) for s in range(1, 6)}
    scores = CIFAR10().score("corrupted", each, Oracle())
    cells = {column.name: scores[column.scores["clean"][0]] for column in CIFAR10().columns(["clean"])}
    assert list(cells.values()) == [71, 61, 51, 41, 31, 51]
    assert list(cells)[4:] == ["CIFAR10-C Level 5", "CIFAR10-C Avg"]
    assert (scores["accuracy/corrupted/standard_15"], scores["accuracy/corrupted/fog/2"]) == (53, 61)
    assert len(scores) == 95 + 7
