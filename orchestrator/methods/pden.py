"""PDEN, from Li et al., "Progressive Domain Expansion Network for Single Domain Generalization" (CVPR 2021)."""

from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any, ClassVar, Literal, cast

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor, nn

from sdgbench.orchestrator.methods.base import Batch, Context, Method, Setup
from sdgbench.orchestrator.methods.common.distributions import Around
from sdgbench.orchestrator.methods.common.inner import Auxiliary
from sdgbench.orchestrator.methods.common.pairs import SHARE_EPS, similarity_shares
from sdgbench.orchestrator.methods.networks.generators import (
    AdaINGenerator,
    CycleGenerator,
    Generated,
    Generator,
    STNGenerator,
)
from sdgbench.orchestrator.methods.phases import Phase
from sdgbench.orchestrator.methods.randaugment import RAND_AUGMENT, OperationSet

_DIVERSITY_CAP = 0.5
_PROJECTION = 128
_STAGE_PASSES = 6  # four views, and generators that cost about two more


class Domain(nn.Module):
    """One expanded domain: G_k and, unless G_k is a warp, its G_cyc."""

    def __init__(self, stn: bool) -> None:
        super().__init__()
        self.generator: Generator = STNGenerator() if stn else AdaINGenerator()
        self.cycle = None if stn else CycleGenerator()


class PDEN(Method):
    """After the recipe's steps, learns K generators in turn, each a new domain that the model learns to be blind to.

    It first pre-trains with the plain cross-entropy for the recipe's steps. Then come the stages, which begin with a
    fresh optimiser. Each adds a generator, which learns during the first half of its stage and is frozen during the
    second. The main network learns throughout.

    Where the paper and its released code differ, we follow the code. These choices are ours:

    - The stages start from the last step of pre-training, and tables show the last step of the run by default. In both
      places, PDEN's code keeps the checkpoint that is best on MNIST's test set.
    - Batch norm stays in training mode during the stages.
    - The STN reads its warp from a 32 px copy of the image, so that any image size works.
    - For segmentation, the contrastive losses use the mean of the last feature map.
    - With `accumulate`, a generator takes a step for each part of the batch.

    Args:
        generators: The number of stages, which the paper calls K.
        generator: `adain` is an autoencoder that restyles the image. `stn` is a learned affine warp, which has no cycle
            loss.
        w_adv: The weight of the generator's adversarial loss.
        w_cyc: The weight of the generator's cycle loss.
        w_div: The weight of the generator's diversity loss.
        generator_lr: The generator's learning rate, for Adam. It is halved for `stn`.
        stage_length: A stage's steps, as a share of the recipe's. On Digits, the default gives the code's 3,000.
        stage_batch: A stage's batch, as a share of the recipe's. On Digits, the default gives the code's 128.
        rand_augment: Whether images first get RandAugment, with three operations of magnitude 4. This is the row
            PDEN+RA.
        operation_set: RandAugment's operations, as in the method `randaugment`.
        schedule_span: With `run`, one schedule of the learning rate spans pre-training and all stages, so pre-training
            differs from ERM's run: on CIFAR, the cosine is only halfway down when it ends. With `separate`, the
            schedule runs once over pre-training and once over the stages. At a constant rate, both train alike.
    """

    name = "pden"
    revision = 2
    search_space: ClassVar = {"w_adv": Around(10), "w_div": Around(5)}
    overlapping_groups = ("color", "convolutional")
    replicates = True
    tasks = ("classification", "retrieval", "segmentation")
    presets: ClassVar = {
        "digits": {"stage_length": 0.6, "stage_batch": 0.5, "operation_set": "pden"},
        "cifar10": {"operation_set": "pden"},
        "cifar100": {"operation_set": "pden"},
        "medium": {"generators": 5, "stage_length": 0.18},
        "digits/medium": {"generators": 10},
        "small": {"generators": 3, "stage_length": 0.2, "stage_batch": 1},
        "digits/small": {"generators": 6, "stage_length": 0.0667},
        "smoke": {"generators": 2, "stage_length": 0.5},
    }
    known_for = ("digits",)
    deviation = "adds its expansion stages to the recipe's steps"

    def __init__(
        self,
        setup: Setup,
        *,
        generators: Annotated[int, Field(ge=1, le=100)] = 20,
        generator: Literal["adain", "stn"] = "adain",
        w_adv: NonNegativeFloat = 0.1,
        w_cyc: NonNegativeFloat = 20.0,
        w_div: NonNegativeFloat = 2.0,
        generator_lr: PositiveFloat = 1e-4,
        stage_length: Annotated[float, Field(gt=0, le=100)] = 0.05,
        stage_batch: Annotated[float, Field(gt=0, le=1)] = 1.0,
        rand_augment: bool = False,
        operation_set: OperationSet = "torchvision",
        schedule_span: Literal["run", "separate"] = "run",
    ) -> None:
        super().__init__(setup)
        self.projection = nn.Linear(setup.model.embedding_size, _PROJECTION)
        stn = generator == "stn"
        adam = partial(torch.optim.Adam, lr=generator_lr / 2 if stn else generator_lr)
        self.domains = nn.ModuleList(Auxiliary(Domain(stn), adam) for _ in range(generators))
        self.weights = {"classification": 1.0, "adversarial": w_adv, "cycle": w_cyc, "diversity": w_div}
        self.stage_steps = _stage_steps(stage_length, setup.steps)
        self.stage_batch = stage_batch
        self.rand_augment = rand_augment
        self.augment = RAND_AUGMENT[operation_set]

    @classmethod
    def simplify(cls, settings: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
        idle = {"w_cyc"} if settings["generator"] == "stn" else set()
        if not settings["rand_augment"]:
            idle.add("operation_set")
        return cls.name, {name: value for name, value in settings.items() if name not in idle}

    @classmethod
    def obstacle(cls, settings: Mapping[str, Any], context: Context) -> str | None:
        if context.task == "segmentation" and (settings["generator"] == "stn" or settings["rand_augment"]):
            return "the STN generator and RandAugment move pixels away from their labels in segmentation"
        return super().obstacle(settings, context)

    @classmethod
    def passes(cls, settings: Mapping[str, Any]) -> float:
        expansion = float(settings["generators"] * settings["stage_length"])
        return (1 + _STAGE_PASSES * expansion * float(settings["stage_batch"])) / (1 + expansion)

    @classmethod
    def training_phases(cls, settings: Mapping[str, Any], recipe_steps: int) -> list[Phase]:
        steps = _stage_steps(settings["stage_length"], recipe_steps)
        cost, separate = _STAGE_PASSES * settings.get("stage_batch", 1), settings.get("schedule_span") == "separate"
        return [Phase("pre-training", recipe_steps)] + [
            Phase(f"stage {k}", steps, is_stage=True, restarts_schedule=separate and k == 1, step_cost=cost)
            for k in range(1, settings["generators"] + 1)
        ]

    def restarts_optimiser(self, step: int) -> bool:
        """The authors pre-train in a script of its own, so the stages begin with a fresh optimiser."""
        return step == self.steps

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        expanding = self.step >= self.steps
        count = max(round(self.stage_batch * len(batch.images)), 2) if expanding else None
        images, labels = batch.images[:count], batch.labels[:count]
        if self.rand_augment:
            images = self.augment(images, 3, 4, batch.generator)
        if not expanding:
            loss = self.cross_entropy(self.model(images), labels)
            return {"total": loss, "classification": loss}

        stage, place = divmod(self.step - self.steps, self.stage_steps)
        learning = place < self.stage_steps // 2
        domain = self._domain(stage)
        source_z, source_loss = self._task_net(self.source_views(images, stage), labels)
        with torch.set_grad_enabled(learning):
            generated = domain.net.generator(images)
        z, generated_loss = self._task_net([generated.images], labels)

        losses = {"classification": source_loss + generated_loss, "infonce": infonce_loss(torch.cat([source_z, z]))}
        losses["total"] = losses["classification"] + losses["infonce"]  # Eq. 3
        if learning:
            partner = source_z[int(torch.randint(len(source_z), ()))].detach()
            own = {"classification": generated_loss, "adversarial": adversarial_loss(torch.stack([z[0], partner]))}
            own |= generator_losses(domain.net, images, generated)
            total = torch.stack([self.weights[name] * loss for name, loss in own.items()]).sum()  # Eq. 9
            domain.descend(total, keep_graph=True)
            losses |= {f"generator/{name}": loss.detach() for name, loss in own.items()}
        return losses

    @torch.no_grad()
    def source_views(self, images: Tensor, stage: int) -> list[Tensor]:
        """The images and, after the first stage, one earlier domain's version of them and a point between the two."""
        if stage == 0:
            return [images]
        earlier = self._domain(int(torch.randint(stage, ()))).net.generator
        old = earlier(images)
        return [images, old.images, earlier.between(images, old, torch.rand(len(images), device=images.device))]

    def picture(self, images: Tensor) -> Tensor:
        generator = self._domain((self.step - self.steps) // self.stage_steps).net.generator
        return torch.stack([images, *(generator(images).images for _ in range(4))])

    def _domain(self, stage: int) -> Auxiliary[Domain]:
        return cast(Auxiliary[Domain], self.domains[stage])

    def _task_net(self, views: list[Tensor], labels: Tensor) -> tuple[Tensor, Tensor]:
        """Views x B unit projections, and the views' cross-entropies summed."""
        hidden, logits = self.model.outputs(torch.cat(views))
        z = nn.functional.normalize(self.projection(hidden).float(), dim=1)
        loss = len(views) * self.cross_entropy(logits, torch.cat([labels] * len(views)))
        return z.unflatten(0, (len(views), -1)), loss


def generator_losses(domain: Domain, images: Tensor, generated: Generated) -> dict[str, Tensor]:
    """Those that do not involve the task net."""
    losses = {"diversity": diversity_loss(generated.style, domain.generator(images).style)}
    if domain.cycle is not None:
        losses["cycle"] = nn.functional.mse_loss(domain.cycle(generated.images), images)  # Eq. 5
    return losses


def diversity_loss(one: Tensor, other: Tensor) -> Tensor:
    """Eq. 8, for what two draws of the noise made of the same images."""
    return -(one - other).abs().flatten(1).mean(dim=1).clamp(max=_DIVERSITY_CAP).mean()


def infonce_loss(z: Tensor) -> Tensor:
    """L_NCE for views x B unit vectors. The positives are the other views of the same image."""
    return -(_positive_shares(z) + SHARE_EPS).log().mean()


def adversarial_loss(z: Tensor) -> Tensor:
    """Eq. 7, a bounded stand-in for maximising L_NCE."""
    return -(1 - _positive_shares(z) - SHARE_EPS).clamp(min=SHARE_EPS).log().mean()


def _positive_shares(z: Tensor) -> Tensor:
    """For each anchor, each positive's share of its similarities to all other vectors."""
    views, count = z.shape[:2]
    shares = similarity_shares(z.flatten(0, 1))
    return torch.cat([shares.roll(-shift * count, dims=1).diagonal() for shift in range(1, views)])


def _stage_steps(length: float, recipe_steps: int) -> int:
    """At least one step with the generator learning, and one with it frozen."""
    return max(round(length * recipe_steps), 2)
