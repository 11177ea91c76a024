"""M-ADA, from Qiao, Zhao and Peng, "Learning to Learn Single Domain Generalization" (CVPR 2020)."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, ClassVar

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor
from torch.func import functional_call
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import binary_cross_entropy_with_logits, softplus

from sdgbench.orchestrator.methods.base import Batch, Setup, Source
from sdgbench.orchestrator.methods.common.ascent import GROUP, AdversarialAugmentation, Interval, Phases, phase_starts
from sdgbench.orchestrator.methods.common.disk_tensors import DiskTensorList
from sdgbench.orchestrator.methods.common.distributions import Around
from sdgbench.orchestrator.methods.common.inner import Auxiliary, gradients
from sdgbench.orchestrator.methods.networks.autoencoder import AutoEncoder, CodeDiscriminator, thumbnails
from sdgbench.orchestrator.methods.phases import Phase
from sdgbench.perturbations.image.upload import upload

_PRIOR_WEIGHT = 100
_AUTOENCODER_BATCH = 32
_STEP_PASSES = 4  # two, and two more for the second derivative


class MADA(AdversarialAugmentation):
    """Meta-learns on adversarial images that an auto-encoder pushes out of the known domains.

    The auto-encoder reads 32 px copies of the images. The generated images are kept in a temporary file, whose disk
    `TMPDIR` chooses.

    Args:
        relaxation_weight: The weight in the ascent of the distance between the auto-encoder's reconstructions of an
            image and of its perturbed version.
        meta_lr: The size of the trial step on the source, after which the generated images are scored.
        autoencoder_epochs: The epochs for which each phase trains a new auto-encoder.
        domain_images: The most images that the first phase makes, or `none` for as many as the source has.
    """

    name = "m-ada"
    search_space: ClassVar = {"distance_weight": Around(10), "relaxation_weight": Around(10)}
    presets: ClassVar = {
        "digits": {"interval": 0.01},
        "small": {"domain_images": 256, "autoencoder_epochs": 5, "inner_steps": 5, "inner_lr": 5 / 32},
        "digits/small": {"domain_images": 2000, "interval": 1 / 15},
        "smoke": {"phases": 2, "interval": 0.25, "domain_images": 8, "autoencoder_epochs": 1, "inner_steps": 2},
    }
    known_for = ("digits",)
    deviation = "adds a batch of generated images to each step"

    def __init__(
        self,
        setup: Setup,
        *,
        phases: Phases = 3,
        interval: Interval = 0.1,
        inner_steps: PositiveInt = 25,
        inner_lr: PositiveFloat = 1 / 32,
        distance_weight: NonNegativeFloat = 1.0,
        relaxation_weight: NonNegativeFloat = 2000.0,
        meta_lr: NonNegativeFloat = 1e-4,
        autoencoder_epochs: PositiveInt = 20,
        domain_images: PositiveInt | None = None,
    ) -> None:
        super().__init__(setup, phases, interval, inner_steps, inner_lr, distance_weight)
        self.flip = setup.flip
        self.relaxation_weight = relaxation_weight
        self.meta_lr = meta_lr
        self.autoencoder_epochs = autoencoder_epochs
        self.domain_images = domain_images
        self.domains: list[Tensor] = []  # each generated domain's places among the stored images
        self._images = DiskTensorList(torch.float16)  # not 8 bits, since they are not clipped
        self._labels = DiskTensorList(torch.int32)

    @classmethod
    def passes(cls, settings: Mapping[str, Any]) -> float:
        return _STEP_PASSES + sum(_ascent_passes(settings))

    @classmethod
    def training_phases(cls, settings: Mapping[str, Any], recipe_steps: int) -> list[Phase]:
        """One step makes a whole domain, which would otherwise pass for the speed of all steps."""
        costs: dict[int, float] = defaultdict(lambda: 1.0)
        starts = phase_starts(settings["phases"], settings["interval"], recipe_steps)
        for start, passes in zip(starts, _ascent_passes(settings), strict=True):
            costs[start] += recipe_steps * passes / _STEP_PASSES
        phases, done = [], 0
        for start, cost in costs.items():
            phases += [Phase("training", start - done), Phase("new domain", 1, step_cost=cost)]
            done = start + 1
        return [phase for phase in [*phases, Phase("training", recipe_steps - done)] if phase.steps]

    def begin_step(self, step: int, source: Source) -> None:
        super().begin_step(step, source)
        for _ in range(self.phase_starts.count(step)):
            self._add_domain(source)

    def get_extra_state(self) -> dict[str, Any]:
        return {"domains": self.domains, "images": self._images.rows(), "labels": self._labels.rows()}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.domains = state["domains"]
        self._images.refill(state["images"])
        self._labels.refill(state["labels"])

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        if not self.domains:
            loss = self.cross_entropy(self.model(batch.images), batch.labels)
            return {"total": loss, "classification": loss}

        with sdpa_kernel(SDPBackend.MATH):  # fused attention has no second derivative
            meta_train = self.cross_entropy(self.model(batch.images), batch.labels)
        weights = {name: weight for name, weight in self.model.named_parameters() if weight.requires_grad}
        slopes = gradients(meta_train, list(weights.values()), differentiable=True)
        stepped = {name: weights[name] - self.meta_lr * slope for name, slope in zip(weights, slopes, strict=True)}

        images, labels = self.generated(
            torch.randint(len(self._images), (len(batch.images),), generator=batch.generator)
        )
        if self.flip:
            images, labels = _mirrored(images, labels, batch.generator)
        meta_test = self.cross_entropy(functional_call(self.model, stepped, (images,)), labels)
        return {"total": (meta_train + meta_test) / 2, "classification": meta_train, "meta_test": meta_test}

    def generated(self, places: Tensor) -> tuple[Tensor, Tensor]:
        """Generated images and their labels, on the device."""
        images, labels = (
            upload(stored.read(places.tolist()), self.model.mean.device) for stored in (self._images, self._labels)
        )
        return images.float(), labels.long()

    def _add_domain(self, source: Source) -> None:
        """Domain k has 1/k of the first's size. 1/k of it starts from the source, the rest from earlier domains."""
        sample = torch.randperm(len(source))[: self.domain_images]
        load, newest = (self.generated, self.domains[-1]) if self.domains else (source.load, sample)
        autoencoder = fit_autoencoder(load, newest, self.autoencoder_epochs, self.model.mean.device)

        number, earlier = len(self.domains) + 1, len(self._images)
        size = max(len(sample) // number, 1)
        fresh = max(size // number, 1)
        self._perturb(source.load, sample[:fresh], autoencoder)
        if size > fresh:
            self._perturb(self.generated, torch.randperm(earlier)[: size - fresh], autoencoder)
        self.domains.append(torch.arange(earlier, len(self._images)))

    def _perturb(
        self, load: Callable[[Tensor], tuple[Tensor, Tensor]], chosen: Tensor, autoencoder: AutoEncoder
    ) -> None:
        for group in chosen.split(GROUP):
            images, labels = load(group)
            relaxation = partial(self._relaxation, autoencoder, autoencoder(images))
            self._images.extend(self.ascend(self.model, images, labels, relaxation))
            self._labels.extend(labels)

    def _relaxation(self, autoencoder: AutoEncoder, start: Tensor, images: Tensor, logits: Tensor) -> Tensor:
        reconstructed: Tensor = autoencoder(images)
        return self.relaxation_weight * (reconstructed - start).square().mean(dim=1)


def fit_autoencoder(
    load: Callable[[Tensor], tuple[Tensor, Tensor]], chosen: Tensor, epochs: int, device: torch.device
) -> AutoEncoder:
    """A new Wasserstein auto-encoder, trained on the chosen images and then frozen."""
    adam = partial(torch.optim.Adam, lr=1e-3, fused=True)
    autoencoder = Auxiliary(AutoEncoder().to(device), adam)
    discriminator = Auxiliary(CodeDiscriminator().to(device), adam)
    stored = DiskTensorList(torch.float16)  # so that large images are read once, and not in every epoch
    for group in chosen.split(GROUP):
        stored.extend(thumbnails(load(group)[0]))

    for _ in range(epochs):
        for group in torch.randperm(len(stored)).split(_AUTOENCODER_BATCH):
            pixels = upload(stored.read(group.tolist()), device).float()
            codes = autoencoder.net.encoder(pixels)
            prior = torch.randn_like(codes)
            # The cross-entropy of a logit x is softplus(-x) for "from the prior", and softplus(x) for "encoded".
            errors = softplus(-discriminator.net(prior, prior)) + softplus(discriminator.net(codes.detach(), prior))
            discriminator.descend(_PRIOR_WEIGHT * errors.mean())
            # Generated images leave [0, 1], where this loss has no lower bound.
            target = pixels.clamp(0, 1)
            error = binary_cross_entropy_with_logits(autoencoder.net.decoder(codes), target, reduction="sum")
            autoencoder.descend(error + _PRIOR_WEIGHT * softplus(-discriminator.net(codes, prior)).mean())
    return autoencoder.net.requires_grad_(False)


def _ascent_passes(settings: Mapping[str, Any]) -> list[float]:
    """Each phase's passes per training image, in a run of about 20 epochs."""
    return [settings["inner_steps"] / phase / 20 for phase in range(1, settings["phases"] + 1)]


def _mirrored(images: Tensor, labels: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """About half of the images mirrored, with their masks if the labels are masks."""
    chosen = (torch.rand(len(images), 1, 1, generator=generator) < 0.5).to(images.device, non_blocking=True)
    if labels.dim() > 1:
        labels = torch.where(chosen, labels.flip(2), labels)
    return torch.where(chosen[:, None], images.flip(3), images), labels
