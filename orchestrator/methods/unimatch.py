"""UniMatch, from Yang, Qi, Feng, Zhang and Shi, "Revisiting Weak-to-Strong Consistency in Semi-Supervised Semantic
Segmentation" (CVPR 2023), adapted to supervised classification."""

from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar

import torch
from torch import Generator, Tensor
from torch.nn.functional import cross_entropy, dropout2d

from sdgbench.orchestrator.methods.base import Batch, Chance, Method, Setup, Share
from sdgbench.orchestrator.methods.common.distributions import Uniform
from sdgbench.perturbations.image.blur import random_blur
from sdgbench.perturbations.image.colour import random_greyscale, random_jitter, sometimes


class UniMatch(Method):
    """Confident predictions for the weak view supervise two strong views and a view with dropped channels.

    Our choices: the weak view is both the labelled and the unlabelled one, channels are dropped at the backbone's last
    position, and the strong views have no CutMix, which needs a label for each pixel.

    Args:
        confidence: The least probability at which a prediction for the weak view supervises the other views.
        channel_dropout: The chance that a channel is dropped.
    """

    name = "unimatch"
    search_space: ClassVar = {"confidence": Uniform(0.5, 0.99), "channel_dropout": Uniform(0.1, 0.7)}
    overlapping_groups = ("color", "contrast")
    replicates = True
    presets: ClassVar = {"smoke": {"confidence": 0}}  # an untrained network is never confident
    known_for = ()

    def __init__(self, setup: Setup, *, confidence: Chance = 0.95, channel_dropout: Share = 0.5) -> None:
        super().__init__(setup)
        self.confidence = confidence
        self.channel_dropout = channel_dropout

    @classmethod
    def passes(cls, settings: Mapping[str, Any]) -> float:
        return 3

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        position = list(self.model.strides)[-1]
        features = self.model.before(batch.images, position)
        dropped_features = self.model.restyle(features, partial(dropout2d, p=self.channel_dropout))
        weak, dropped = self.model.after(torch.cat([features, dropped_features]), position).chunk(2)
        strong = self.model(strong_view(batch.images.repeat(2, 1, 1, 1), batch.generator))

        confidence, guesses = weak.detach().softmax(dim=1).max(dim=1)
        confident = (confidence >= self.confidence).float()
        # Images that are left out still count in the means.
        image = (cross_entropy(strong, guesses.repeat(2), reduction="none") * confident.repeat(2)).mean()
        feature = (cross_entropy(dropped, guesses, reduction="none") * confident).mean()
        classification = self.cross_entropy(weak, batch.labels)
        return {
            "total": (classification + image / 2 + feature / 2) / 2,
            "classification": classification,
            "image": image,
            "feature": feature,
            "confident": confident.mean(),
        }


def strong_view(images: Tensor, generator: Generator) -> Tensor:
    images = sometimes(random_jitter(images, (0.5, 0.5, 0.5, 0.25), generator), images, 0.8, generator)
    images = random_greyscale(images, 0.2, generator)
    return sometimes(random_blur(images, generator), images, 0.5, generator)
