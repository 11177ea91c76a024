"""T3A, from Iwasawa and Matsuo, "Test-Time Classifier Adjustment Module for Model-Agnostic Domain Generalization"
(NeurIPS 2021).
"""

import torch
from pydantic import PositiveInt
from torch import Tensor
from torch.nn.functional import normalize

from sdgbench.models.backbone import Backbone
from sdgbench.orchestrator.readouts.base import Adapter
from sdgbench.orchestrator.readouts.tent import entropies


class T3A(Adapter):
    """Replaces the classifier by class prototypes, made of the test images that it is surest of.

    Args:
        batch_size: The test images in a batch.
        supports: The images that are kept of each class, which the paper calls M, or `none` for all.
    """

    name = "t3a"
    tasks = ("classification",)

    def __init__(
        self,
        model: Backbone,
        *,
        batch_size: PositiveInt = 32,
        supports: PositiveInt | None = 100,
    ) -> None:
        super().__init__(model)
        self.batch_size, self._kept = batch_size, supports
        rows = model.classifier.weight
        logits = model.classifier(rows)
        self._supports, self._classes, self._entropies = normalize(rows), logits.argmax(dim=1), entropies(logits)

    def predict(self, images: Tensor) -> Tensor:
        features, logits = self.model.outputs(images)
        with torch.autocast(images.device.type, enabled=False):
            features = features.to(self._supports.dtype)
            if (neck := getattr(self.model.net, "neck", None)) is not None:
                features = neck(features)
            self._remember(features, logits)
            prototypes = torch.zeros_like(self.model.classifier.weight).index_add_(0, self._classes, self._supports)
            return features @ normalize(prototypes).T

    def _remember(self, features: Tensor, logits: Tensor) -> None:
        supports = torch.cat([self._supports, normalize(features)])
        classes = torch.cat([self._classes, logits.argmax(dim=1)])
        entropy = torch.cat([self._entropies, entropies(logits)])
        order = entropy.argsort(stable=True)
        order = order[classes[order].argsort(stable=True)]
        if self._kept is not None:
            ranks = torch.arange(len(order), device=order.device) - torch.searchsorted(classes[order], classes[order])
            order = order[ranks < self._kept]
        self._supports, self._classes, self._entropies = supports[order], classes[order], entropy[order]
