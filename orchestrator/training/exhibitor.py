"""Making a run's exhibits."""

import io
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from models.backbone import Backbone
from orchestrator.data.cache import Cache
from orchestrator.evaluation.accuracy import accuracy
from orchestrator.evaluation.channels import channel_statistics
from orchestrator.evaluation.exhibits import LOW_PASS_RADII, Exhibit
from orchestrator.evaluation.gradcam import cam_position, grad_cam
from orchestrator.evaluation.scores import Evaluation
from orchestrator.evaluation.segmentation import confusion
from orchestrator.planning.plan import PlannedRun
from orchestrator.training import streams
from orchestrator.training.batches import evaluation_batches
from orchestrator.training.device import Device
from orchestrator.training.events import Exhibited
from orchestrator.training.inputs import Dataset, Framed
from perturbations.image.fourier import low_pass

Curves = Mapping[str, list[list[float]]]  # by exhibit: a step and its values, for each point


@dataclass(frozen=True)
class Exhibitor:
    """Leaves the model in evaluation mode."""

    run: PlannedRun
    model: Backbone
    dataset: Dataset
    cache: Cache
    device: Device

    def curve_point(self, exhibit: Exhibit) -> list[float]:
        """Accuracy on the low frequencies alone, for each radius."""
        self.model.eval()
        with torch.no_grad(), self.device.autocast():
            return [
                accuracy(
                    (self.model(low_pass(images, radius)), labels) for images, labels in self._batches(*exhibit.sets)
                )
                for radius in LOW_PASS_RADII
            ]

    def final(self, curves: Curves) -> Iterator[Exhibited]:
        self.model.eval()
        for exhibit in self.run.exhibits:
            streams.seed_globally(self.run.spec.seed, "exhibits")
            found = {"points": curves[exhibit.name]} if exhibit.is_curve else self._arrays(exhibit)
            arrays: dict[str, Any] = {k: v.cpu().numpy() if isinstance(v, Tensor) else v for k, v in found.items()}
            np.savez_compressed(file := io.BytesIO(), allow_pickle=False, **arrays)
            yield Exhibited(exhibit.name, file.getvalue())

    def _arrays(self, exhibit: Exhibit) -> Mapping[str, object]:
        if exhibit.kind == "features":
            return self._features(exhibit.sets)
        batches = self._batches(*exhibit.sets)
        if exhibit.kind == "confusion":
            # With the precision of the scores, so that the diagonal adds up to the stored accuracy.
            with torch.no_grad(), self.device.autocast():
                return {"counts": confusion((self.model(images), labels) for images, labels in batches)}
        images, labels = next(batches)
        if exhibit.kind == "statistics":
            spec = self.run.spec
            generator = streams.generator(spec.seed, "exhibits", 0)
            return channel_statistics(self.model, images, spec.recipe.settings["flip"], generator)
        position = cam_position(self.model, min(images.shape[2:]))
        heat = grad_cam(self.model, images[:1], labels[:1], position)
        return {"image": images[0].permute(1, 2, 0), "label": labels[0], "heat": heat[0], "position": position}

    def _features(self, sets: tuple[Evaluation, ...]) -> Mapping[str, object]:
        """One t-SNE for all the sets, so that their places can be compared."""
        from sklearn.manifold import TSNE

        with torch.no_grad():
            parts = [
                (self.model.embed(images), labels, torch.full_like(labels, number))
                for number, each in enumerate(sets)
                for images, labels in self._batches(each)
            ]
        embeddings, labels, origins = (torch.cat(column).cpu() for column in zip(*parts, strict=True))
        tsne = TSNE(perplexity=min(30, (len(labels) - 1) / 3), init="random", random_state=0)
        return {"places": tsne.fit_transform(embeddings.numpy()), "labels": labels, "origins": origins}

    def _batches(self, evaluation: Evaluation) -> Iterator[tuple[Tensor, Tensor]]:
        sets, framing = self.dataset.testing(self.run.spec, evaluation)
        return evaluation_batches(Framed(sets["test"], framing), self.cache, self.device)
