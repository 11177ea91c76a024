"""CPerb, from "A Novel Cross-Perturbation for Single Domain Generalization" (arXiv 2308.00918), section III-A."""

import math
from collections.abc import Iterator, Mapping
from copy import deepcopy
from itertools import groupby
from typing import Annotated, Any, ClassVar, Literal, get_args

import torch
from pydantic import Field, NonNegativeFloat
from torch import Generator, Tensor

from sdgbench.models.backbone import Backbone, Position
from sdgbench.models.norms import per_route
from sdgbench.models.resnet import ResNet
from sdgbench.models.timm_backbone import Timm
from sdgbench.orchestrator.methods.base import Batch, Chance, Method, Setup
from sdgbench.orchestrator.methods.common import edge_views
from sdgbench.orchestrator.methods.common.distributions import Around
from sdgbench.orchestrator.methods.common.inner import evaluating
from sdgbench.orchestrator.methods.erm import ERM
from sdgbench.perturbations.image.blur import random_blur
from sdgbench.perturbations.image.colour import sometimes, strong_view
from sdgbench.perturbations.image.crop import random_flip
from sdgbench.perturbations.image.policies import rand_augment

Route = Literal["O", "F", "I", "IF", "E"]

_ROUTES: tuple[Route, ...] = "O", "F", "I", "IF"  # the paper's
_COLOUR_SETTINGS = ("jitter", "greyscale")
_RANDAUGMENT_SETTINGS = ("strong_operations", "strong_magnitude")
_WITH_RANDAUGMENT = ("randaugment", "both")
_BEYOND_COLOUR = {
    "colour-blur": "has a Gaussian blur in its strong view, which CPerb's paper does not name",
    "randaugment": "has RandAugment as its strong view, which CPerb's paper does not name",
    "both": "has RandAugment in its strong view, which CPerb's paper does not name",
}
_BLUR_CHANCE = 0.5
_THIRD_LAYER_STRIDE = 8


class CPerb(Method):
    """Trains on the original image (O) and on image (I), feature (F) and both (IF) perturbations, kept consistent.

    A route is one way through the network. O and F see the weak view, which has only the recipe's augmentation. I and
    IF see the strong view. In F and IF, the perturbation that the key `feature` names (by default `mixpatch`) changes
    the feature map at one position. The strong view is also flipped at random if the recipe has flips.

    The loss follows Algorithm 1: the mean cross-entropy over the routes, plus `lambda` times the sum of each route's
    Jensen-Shannon divergence from their mean prediction (Eq. 2). Nothing in it is detached.

    A route that is listed several times gets a fresh draw each time. The k-th I and the k-th IF see the same strong
    view, and so share the layers before the position, as O and every F do. The loss, the gradients and batch norm's
    running statistics equal those of separate passes in the order O, F, I, IF. Repeated I and IF routes count as
    passing view by view.

    The paper links no code, so wherever it is silent, the choice is ours.

    Args:
        routes: The routes to train. O is trained even if it is left out. E is not the paper's: it sees the edge map of
            `shape-biased`, and needs the extra `augmentations`.
        lambda: The weight of the consistency loss. `lambda: 0` and `consistency: false` are the same run.
        consistency: Whether the loss asks the routes to agree.
        position: Where the features are perturbed. `none` means the paper's "third layer", which is `layer2` in a
            ResNet, since we count the stem, and the like in a timm model. Other backbones use their own default.
        probability: The chance that an F or IF route is perturbed in a step.
        jitter: The strength of the strong view's random changes to brightness, contrast, saturation and hue.
        greyscale: The chance that the strong view turns an image grey.
        batch_norm: Whether batch norm takes its statistics from each route by itself, as in Algorithm 1's separate
            passes, or from all routes together.
        strong_view: What is done to the weak view. `colour` is jitter and greyscale, and `both` puts RandAugment before
            them. `colour-blur` first blurs half of the images, by a Gaussian with a deviation of 0.1 to 2 pixels. That
            blur is our own choice, and resembles some of CIFAR-C's corruptions.
        strong_operations: How many of torchvision's operations RandAugment applies in the strong view.
        strong_magnitude: The magnitude of those operations.
    """

    name = "cperb"
    replicates = True
    compiles = True
    presets: ClassVar = {  # docs/cperb.md has the rule and the evidence
        "cifar10": {"strong_view": "colour-blur"},
        "pacs/paper": {"strong_view": "both"},
        "pacs/medium": {"strong_view": "both"},
    }
    search_space: ClassVar = {"lambda": Around(5)}

    def __init__(
        self,
        setup: Setup,
        *,
        routes: Annotated[tuple[Route, ...], Field(min_length=1, max_length=32)] = _ROUTES,
        lambda_: NonNegativeFloat = 5.0,
        consistency: bool = True,
        position: Position = None,
        probability: Chance = 1.0,
        jitter: Annotated[float, Field(ge=0, le=0.5)] = 0.4,
        greyscale: Chance = 0.1,
        batch_norm: Literal["per-route", "joint"] = "per-route",
        strong_view: Literal["colour", "colour-blur", "randaugment", "both"] = "colour",
        strong_operations: Annotated[int, Field(ge=1, le=16)] = 2,
        strong_magnitude: Annotated[int, Field(ge=0, le=30)] = 9,
    ) -> None:
        super().__init__(setup)
        self.feature = setup.feature
        self.flip = setup.flip
        self.routes = routes
        self.lambda_ = lambda_ if consistency else 0.0
        self.position = position or self.default_position(type(setup.model))
        self.probability = probability
        self.jitter = jitter
        self.greyscale = greyscale
        self.batch_norm = batch_norm
        self.strong_view = strong_view
        self.rand_augment = strong_operations, strong_magnitude

    @classmethod
    def simplify(cls, settings: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
        simple = dict(settings)
        routes = simple["routes"] if "O" in simple["routes"] else ["O", *simple["routes"]]
        if len(routes) == 1:
            return ERM.name, {}
        simple["routes"] = sorted(routes, key=get_args(Route).index)
        if not simple.pop("consistency"):
            simple["lambda"] = 0.0
        idle = [] if {"F", "IF"} & set(routes) else ["position", "probability"]
        if not {"I", "IF"} & set(routes):
            idle += ["strong_view", *_COLOUR_SETTINGS, *_RANDAUGMENT_SETTINGS]
        elif simple.get("strong_view") == "randaugment":
            idle += _COLOUR_SETTINGS
        elif simple.get("strong_view") != "both":
            idle += _RANDAUGMENT_SETTINGS
        return cls.name, {name: value for name, value in simple.items() if name not in idle}

    @classmethod
    def default_position(cls, backbone: type[Backbone]) -> str:
        """The paper's "third layer": a ResNet's `layer2`, as its stem counts, and the like in timm's networks.

        docs/cperb.md has the evidence. Any other backbone, or a subclass that states a default, keeps its own.
        """
        stating = next(base for base in backbone.__mro__ if "default_position" in vars(base))
        if stating is ResNet and "layer2" in backbone.strides:
            return "layer2"
        ends = backbone.group_ends() if issubclass(backbone, Timm) else []
        return next((end for end in ends if backbone.strides[end] >= _THIRD_LAYER_STRIDE), backbone.default_position)

    @classmethod
    def default_feature(cls, settings: Mapping[str, Any]) -> str | None:
        # A subclass's constructor need not offer the routes.
        return "mixpatch" if {"F", "IF"} & set(settings.get("routes", _ROUTES)) else None

    @classmethod
    def passes(cls, settings: Mapping[str, Any]) -> float:
        """A third of the network is taken to lie before the position, where it is passed once for each view."""
        routes = settings.get("routes", _ROUTES)
        return float(1 + max(routes.count("I"), routes.count("IF")) + routes.count("E") + 2 * len(routes)) / 3

    @classmethod
    def check_installed(cls, settings: Mapping[str, Any]) -> None:
        if "E" in settings.get("routes", ()):
            edge_views.check_installed()

    @classmethod
    def resembled_groups(cls, settings: Mapping[str, Any]) -> tuple[str, ...]:
        routes = settings.get("routes", _ROUTES)
        groups = ["color", "contrast"] if {"I", "IF"} & set(routes) else []
        if "E" in routes:
            groups.append("edges")
        if settings.get("strong_view") in _WITH_RANDAUGMENT:
            groups.append("geometric")
        elif settings.get("strong_view") == "colour-blur":
            groups.append("blur")
        return tuple(groups)

    @classmethod
    def describe_deviation(cls, settings: Mapping[str, Any]) -> str:
        view = _BEYOND_COLOUR.get(str(settings.get("strong_view")))
        return ", and ".join(filter(None, [cls.deviation, view]))

    def prepared(self, steps: Iterator[list[Batch]], cores: int) -> Iterator[list[Batch]]:
        return edge_views.with_edges_ahead(steps, self.routes.count("E"), cores, self.model.mean.is_cuda)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        views = self.views(batch)
        logits = self._joint_logits(views) if self.batch_norm == "joint" else self._logits(views)
        classification = self.cross_entropy(logits.flatten(0, 1), batch.labels.repeat(len(logits)))  # Eq. 3
        if not self.lambda_:
            return {"total": classification, "classification": classification}
        consistency = consistency_loss(logits)
        total = classification + self.lambda_ * consistency  # Eq. 4
        return {"total": total, "classification": classification, "consistency": consistency}

    def views(self, batch: Batch) -> list[tuple[Tensor, list[bool]]]:
        """Each view of the batch and, for each route that sees it, whether its features are perturbed."""
        count = self.routes.count
        edges = edge_views.edge_views(batch, count("E")) if count("E") else []
        views = [(batch.images, [False] * count("O") + [True] * count("F"))]
        for k in range(max(count("I"), count("IF"))):
            strong = self._strong(batch.images, batch.generator)
            views.append((strong, [False] * (k < count("I")) + [True] * (k < count("IF"))))
        return views + [(view, [False]) for view in edges]

    def route_samples(self, batch: Batch) -> dict[str, Tensor]:
        """Each view and, where its features are perturbed, three channels of its map before and after."""
        samples, views, edges = {}, self.views(batch), self.routes.count("E")
        usual = views[: len(views) - edges]
        for (images, routes), (plain, perturbed) in zip(usual, [("O", "F"), ("I", "IF")], strict=False):
            samples[f"{plain}: image"] = images
            if any(routes):
                with evaluating(self.model):
                    maps = self.model.as_map(self.model.before(images, self.position))
                # A copy, since a user's perturbation may keep count or state.
                pair = {plain: maps, perturbed: deepcopy(self.feature)(maps.clone())}
                shown = torch.arange(3) % maps.shape[1]
                low, high = maps[:, shown].amin((2, 3), keepdim=True), maps[:, shown].amax((2, 3), keepdim=True)
                for route, each in pair.items():
                    samples[f"{route}: map"] = (each[:, shown] - low) / (high - low).clamp(min=1e-6)
        return samples | ({"E: image": views[-1][0]} if edges else {})

    def _strong(self, images: Tensor, generator: Generator) -> Tensor:
        if self.strong_view in _WITH_RANDAUGMENT:
            images = rand_augment(images, *self.rand_augment, generator)
        elif self.strong_view == "colour-blur":
            images = sometimes(random_blur(images, generator), images, _BLUR_CHANCE, generator)
        if self.strong_view != "randaugment":
            return strong_view(images, self.jitter, self.greyscale, self.flip, generator)
        return random_flip(images, generator) if self.flip else images

    def _logits(self, views: list[tuple[Tensor, list[bool]]]) -> Tensor:
        """Routes x B x classes, with batch norm over each route by itself."""
        if not self.model.is_ordinary:
            return self._separate_logits(views)
        with per_route(self.model, tuple(len(routes) for _, routes in views)):
            shared = self.fast(_before)(self.model, torch.cat([images for images, _ in views]), self.position)
        pairs = zip(shared.chunk(len(views)), views, strict=True)
        routed = [self._route(features, perturbed) for features, (_, routes) in pairs for perturbed in routes]
        # A user's perturbation may change the size of the map.
        batches = [list(alike) for _, alike in groupby(routed, lambda features: features.shape)]
        return torch.cat([self._batched_logits(batch) for batch in batches])

    def _batched_logits(self, routed: list[Tensor]) -> Tensor:
        with per_route(self.model, (1,) * len(routed)):
            return torch.stack(self.fast(_after)(self.model, torch.cat(routed), self.position).chunk(len(routed)))

    def _separate_logits(self, views: list[tuple[Tensor, list[bool]]]) -> Tensor:
        logits = []
        for images, routes in views:
            shared = self.model.before(images, self.position, passes=len(routes))
            logits += [self.model.after(self._route(shared, perturbed), self.position) for perturbed in routes]
        return torch.stack(logits)

    def _joint_logits(self, views: list[tuple[Tensor, list[bool]]]) -> Tensor:
        """Routes x B x classes, with batch norm over all routes together."""
        inputs = [(images, perturbed) for images, routes in views for perturbed in routes]
        maps = self.fast(_before)(self.model, torch.cat([images for images, _ in inputs]), self.position)
        routed = [
            self._route(each, perturbed) for each, (_, perturbed) in zip(maps.chunk(len(inputs)), inputs, strict=True)
        ]
        return torch.stack(self.fast(_after)(self.model, torch.cat(routed), self.position).chunk(len(inputs)))

    def _route(self, features: Tensor, perturbed: bool) -> Tensor:
        if perturbed and (self.probability == 1 or torch.rand(()) < self.probability):
            # Other routes read the same features, and a user's perturbation may work in place.
            features = self.model.restyle(features.clone(), self.feature)
        return features


def _before(model: Backbone, images: Tensor, position: str) -> Tensor:
    return model.before(images, position)


def _after(model: Backbone, features: Tensor, position: str) -> Tensor:
    return model.after(features, position)


def consistency_loss(logits: Tensor) -> Tensor:
    """Eq. 1-3 for routes x B x classes: each route's Jensen-Shannon divergence from the mean prediction, summed.

    Computed from logarithms, so that a probability which rounds to 0 leaves the gradient finite.
    """
    route = logits.log_softmax(dim=2)
    mean = route.logsumexp(dim=0) - math.log(len(route))
    middle = torch.logaddexp(route, mean) - math.log(2)
    divergence = (mean.exp() * (mean - middle) + route.exp() * (route - middle)).sum(dim=2) / 2
    return divergence.mean(dim=1).sum()
