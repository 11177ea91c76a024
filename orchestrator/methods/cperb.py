"""CPerb, from "A Novel Cross-Perturbation for Single Domain Generalization" (arXiv 2308.00918), section III-A."""

import math
from collections.abc import Mapping
from copy import deepcopy
from typing import Annotated, Any, Literal, get_args

import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor

from orchestrator.methods.base import Batch, Chance, Method, Setup
from orchestrator.methods.erm import ERM
from orchestrator.methods.inner import evaluating
from perturbations.image.colour import strong_view

Route = Literal["O", "F", "I", "IF"]


class CPerb(Method):
    """Trains on the original image (O) and on image (I), feature (F) and both (IF) perturbations, kept consistent.

    A route that is listed several times gets a fresh draw each time. The k-th I and the k-th IF see the same strong
    view, as in Algorithm 1, and so share the stages before the perturbation; O and every F do too.
    """

    name = "cperb"

    def __init__(
        self,
        setup: Setup,
        *,
        routes: Annotated[tuple[Route, ...], Field(min_length=1, max_length=32)] = ("O", "F", "I", "IF"),
        lambda_: NonNegativeFloat = 5.0,
        consistency: bool = True,
        position: str | None = None,
        probability: Chance = 1.0,
        jitter: Annotated[float, Field(ge=0, le=0.5)] = 0.4,
        greyscale: Chance = 0.1,
        batch_norm: Literal["per-route", "joint"] = "per-route",
    ) -> None:
        super().__init__(setup)
        self.feature = setup.feature
        self.flip = setup.flip
        self.routes = routes
        self.lambda_ = lambda_ if consistency else 0.0
        self.position = position or setup.model.default_position
        self.probability = probability
        self.jitter = jitter
        self.greyscale = greyscale
        self.batch_norm = batch_norm

    @classmethod
    def simplify(cls, settings: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
        simple = dict(settings)
        routes = simple["routes"] if "O" in simple["routes"] else ["O", *simple["routes"]]
        if len(routes) == 1:
            return ERM.name, {}
        simple["routes"] = sorted(routes, key=get_args(Route).index)
        if not simple.pop("consistency"):
            simple["lambda"] = 0.0
        if not {"F", "IF"} & set(routes):
            del simple["position"], simple["probability"]
        if not {"I", "IF"} & set(routes):
            del simple["jitter"], simple["greyscale"]
        return cls.name, simple

    @classmethod
    def default_feature(cls, settings: Mapping[str, Any]) -> str | None:
        return "mixpatch" if {"F", "IF"} & set(settings["routes"]) else None

    @classmethod
    def passes(cls, settings: Mapping[str, Any]) -> int:
        return len(settings["routes"])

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
        views = [(batch.images, [False] * count("O") + [True] * count("F"))]
        for k in range(max(count("I"), count("IF"))):
            strong = strong_view(batch.images, self.jitter, self.greyscale, self.flip, batch.generator)
            views.append((strong, [False] * (k < count("I")) + [True] * (k < count("IF"))))
        return views

    def route_samples(self, batch: Batch) -> dict[str, Tensor]:
        """Each view and, where its features are perturbed, three channels of its map before and after."""
        samples = {}
        for (images, routes), (plain, perturbed) in zip(self.views(batch), [("O", "F"), ("I", "IF")], strict=False):
            samples[f"{plain}: image"] = images
            if any(routes):
                with evaluating(self.model):
                    maps = self.model.as_map(self.model.before(images, self.position))
                # A copy, since a user's perturbation may keep count or state.
                pair = torch.stack([maps, deepcopy(self.feature)(maps.clone())])[:, :, torch.arange(3) % maps.shape[1]]
                low, high = pair.amin((0, 3, 4), keepdim=True), pair.amax((0, 3, 4), keepdim=True)
                samples[f"{plain}: map"], samples[f"{perturbed}: map"] = (pair - low) / (high - low).clamp(min=1e-6)
        return samples

    def _logits(self, views: list[tuple[Tensor, list[bool]]]) -> Tensor:
        """Routes x B x classes, with batch norm over each route by itself."""
        logits = []
        for images, routes in views:
            shared = self.model.before(images, self.position, passes=len(routes))
            logits += [self.model.after(self._route(shared, perturbed), self.position) for perturbed in routes]
        return torch.stack(logits)

    def _joint_logits(self, views: list[tuple[Tensor, list[bool]]]) -> Tensor:
        """Routes x B x classes, with batch norm over all routes together."""
        inputs = [(images, perturbed) for images, routes in views for perturbed in routes]
        maps = self.model.before(torch.cat([images for images, _ in inputs]), self.position).chunk(len(inputs))
        routed = [self._route(features, perturbed) for features, (_, perturbed) in zip(maps, inputs, strict=True)]
        return torch.stack(self.model.after(torch.cat(routed), self.position).chunk(len(inputs)))

    def _route(self, features: Tensor, perturbed: bool) -> Tensor:
        if perturbed and (self.probability == 1 or torch.rand(()) < self.probability):
            features = self.model.restyle(features, self.feature)
        return features


def consistency_loss(logits: Tensor) -> Tensor:
    """Eq. 1-3 for routes x B x classes: each route's Jensen-Shannon divergence from the mean prediction, summed.

    Computed from logarithms, so that a probability which rounds to 0 leaves the gradient finite.
    """
    route = logits.log_softmax(dim=2)
    mean = route.logsumexp(dim=0) - math.log(len(route))
    middle = torch.logaddexp(route, mean) - math.log(2)
    divergence = (mean.exp() * (mean - middle) + route.exp() * (route - middle)).sum(dim=2) / 2
    return divergence.mean(dim=1).sum()
