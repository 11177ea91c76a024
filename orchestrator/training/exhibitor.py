"""Making a run's exhibits. Each leaves the model in evaluation mode."""

import io
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from orchestrator.evaluation.accuracy import accuracy
from orchestrator.evaluation.channels import channel_statistics
from orchestrator.evaluation.exhibits import LOW_PASS_RADII, Exhibit
from orchestrator.evaluation.gradcam import cam_position, grad_cam
from orchestrator.evaluation.scores import Evaluation
from orchestrator.evaluation.segmentation import confusion
from orchestrator.training import streams
from orchestrator.training.events import Exhibited
from orchestrator.training.scorer import Scorer, testing
from perturbations.image.fourier import low_pass


def curve_point(exhibit: Exhibit, scorer: Scorer) -> list[float]:
    """Accuracy on the low frequencies alone, for each radius."""
    with testing(scorer.model, scorer.device):
        return [
            accuracy(
                (scorer.model(low_pass(images, radius)), labels) for images, labels in _batches(scorer, exhibit.sets[0])
            )
            for radius in LOW_PASS_RADII
        ]


def exhibited(exhibits: Sequence[Exhibit], scorer: Scorer, curves: Mapping[str, object]) -> Iterator[Exhibited]:
    """After the last step. `curves` has the points that were taken until then."""
    scorer.model.eval()
    for exhibit in exhibits:
        streams.seed_globally(scorer.spec.seed, "exhibits")
        found = {"points": curves[exhibit.name]} if exhibit.is_curve else _arrays(exhibit, scorer)
        arrays: dict[str, Any] = {k: v.cpu().numpy() if isinstance(v, Tensor) else v for k, v in found.items()}
        np.savez_compressed(file := io.BytesIO(), **arrays)
        yield Exhibited(exhibit.name, file.getvalue())


def _arrays(exhibit: Exhibit, scorer: Scorer) -> Mapping[str, object]:
    model, spec, batches = scorer.model, scorer.spec, _batches(scorer, exhibit.sets[0])
    if exhibit.kind == "features":
        return _features(exhibit.sets, scorer)
    if exhibit.kind == "confusion":
        with testing(model, scorer.device):
            return {"counts": confusion((model(images), labels) for images, labels in batches)}
    images, labels = next(batches)
    if exhibit.kind == "statistics":
        return channel_statistics(
            model, images, spec.recipe.settings["flip"], streams.generator(spec.seed, "exhibits", 0)
        )
    position = cam_position(model, min(images.shape[2:]))
    heat = grad_cam(model, images[:1], labels[:1], position)
    return {"image": images[0].permute(1, 2, 0), "label": labels[0], "heat": heat[0], "position": position}


def _features(sets: Sequence[Evaluation], scorer: Scorer) -> Mapping[str, object]:
    """One t-SNE for all the sets, so that their places can be compared."""
    from sklearn.manifold import TSNE

    with testing(scorer.model, scorer.device):
        parts = [
            (scorer.model.embed(images).float(), labels, torch.full_like(labels, number))
            for number, each in enumerate(sets)
            for images, labels in _batches(scorer, each)
        ]
    embeddings, labels, origins = (torch.cat(column).cpu() for column in zip(*parts, strict=True))
    tsne = TSNE(perplexity=min(30, (len(labels) - 1) / 3), init="random", random_state=0)
    return {"places": tsne.fit_transform(embeddings.numpy()), "labels": labels, "origins": origins}


def _batches(scorer: Scorer, evaluation: Evaluation) -> Iterator[tuple[Tensor, Tensor]]:
    sets, tested = scorer.tested(evaluation)
    return tested.batches(sets["test"])
