"""The settings that all rows of a table share, so that they can be compared."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.support.wording import plural

Share = Annotated[float, Field(ge=0, lt=1)]
Chance = Annotated[float, Field(ge=0, le=1)]
Length = Annotated[PositiveInt | None, "length"]  # stating one setting of this type clears the others


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The length of training, the optimiser and the weak view.

    The settings from `crop_area` on make up the weak view, which is the augmentation that every method starts from.
    Each benchmark replaces some of the defaults. A share of the run is rounded down to whole steps.

    An image is resized whole, without regard to its aspect ratio. If the recipe crops, the crops come from a copy that
    is an eighth larger than the input. On ImageNet and under DomainBed's protocol they come from the original.

    Args:
        batch_size: The number of images in a step. Several sources get equal shares of it, rounded down.
        batch_per_source: Whether `batch_size` counts each source's images, and not all together.
        accumulate: The number of equal parts in which a batch goes through the network, for a batch that does not fit
            on the GPU. Batch norm and the perturbations that mix images see one part at a time, so it is a different
            run.
        replicas: The number of processes, each with its own GPU, that take an equal slice of every batch. Each makes
            its own random draws. The first scores the model and saves checkpoints, so batch norm's running statistics
            are its own. The few-shot run of `shots` always has one.
        epochs: The length of training, in passes over the source. An epoch drops its last, partial batch. With several
            sources it has as many images as all together, so a small one is repeated. Stating it clears `steps`.
        steps: The length of training, in steps. Stating it clears `epochs`.
        train_images: The size of a fixed sample of each source to train on, or `none` for all of it.
        sampler: How a batch's images are drawn. `class-balanced` draws every class equally often, in an epoch of the
            usual length. `pooled` shuffles several sources as one set, where the others give each source an equal share
            of a batch.
        optimiser: The optimiser.
        lr: The learning rate.
        head_lr_factor: What the classifier's learning rate is multiplied by.
        layer_decay: A layer's learning rate, as a share of the next one's. A layer is a block of `timm` or `vit`, and
            elsewhere what lies between two positions.
        momentum: SGD's momentum.
        nesterov: Whether SGD uses Nesterov momentum.
        adam_betas: The two betas of Adam and AdamW.
        adam_eps: The epsilon of Adam and AdamW.
        weight_decay: The weight decay. `adamw` spares biases, norms and what a timm model exempts.
        clip_norm: The most that the norm of all gradients together may be, or `none` for no clipping.
        schedule: How the learning rate falls during the run.
        drops: The shares of the run after which the schedule `step` divides the learning rate by 10.
        lr_warmup: The share of the schedule over which the learning rate rises in a line.
        classifier_only: The share of the run, before the schedule, in which only the classifier learns. Batch norm's
            statistics still move, unless they are frozen.
        label_smoothing: The cross-entropy's label smoothing.
        freeze_batch_norm: Whether batch norm keeps its running statistics. Its scale and shift are still trained.
        dropout: The dropout of the vector that the classifier reads. A run with dropout is not compiled.
        precision: The precision of training. `auto` is bf16 where that is faster, as on a GPU, but float32 under
            DomainBed's protocol.
        image_size: The height of the images. The width is the same, except in `reid` and `synthia`.
        crop_area: The least share of the area that a random resized crop keeps. With 1, nothing is cropped.
        padding: The most pixels by which an image is shifted at random.
        translation: The chance that an image is enlarged by an eighth and cropped at random, as in Dassl. It needs
            `crop_area: 1`.
        flip: Whether images are mirrored at random.
        brightness: How far the brightness varies at random.
        contrast: How far the contrast varies at random.
        saturation: How far the saturation varies at random.
        hue: How far the hue varies at random.
        grey_chance: The chance that an image turns grey.
        augmented: The groups of augmented validation whose altered copies stand in for training images: all, or the
            first or second half. The first has arithmetic, artistic, blur, color and contrast, and the second has
            convolutional, edges, geometric, segmentation and weather. A model cannot be judged on groups that it
            trained on. So with `all`, the rule `augmented-val` trains two more runs for each candidate, one on each
            half, and scores each on the other half.
    """

    name: ClassVar[str] = "recipe"
    revision: ClassVar[int] = 1  # the training loop's

    batch_size: Annotated[int, Field(ge=2)]
    batch_per_source: bool = False
    accumulate: PositiveInt = 1
    replicas: Annotated[int, Field(ge=1, le=256)] = 1
    epochs: Length = None
    steps: Length = None
    train_images: PositiveInt | None = None
    sampler: Literal["shuffled", "class-balanced", "with-replacement", "pooled"] = "shuffled"

    optimiser: Literal["sgd", "adam", "adamw"] = "sgd"
    lr: PositiveFloat
    head_lr_factor: PositiveFloat = 1
    layer_decay: Annotated[float, Field(gt=0, le=1)] = 1
    momentum: Share = 0.9
    nesterov: bool = False
    adam_betas: Annotated[tuple[Share, ...], Field(min_length=2, max_length=2)] = (0.9, 0.999)
    adam_eps: PositiveFloat = 1e-8
    weight_decay: NonNegativeFloat = 5e-4
    clip_norm: PositiveFloat | None = None
    schedule: Literal["step", "cosine", "constant"]
    drops: tuple[Share, ...] = (0.8,)
    lr_warmup: Share = 0
    classifier_only: Share = 0
    label_smoothing: Share = 0
    freeze_batch_norm: bool = False
    dropout: Share = 0
    precision: Literal["auto", "bf16", "float32"] = "auto"

    image_size: Annotated[int, Field(ge=8, le=1024)]
    crop_area: Annotated[float, Field(gt=0, le=1)] = 1
    padding: Annotated[int, Field(ge=0, le=64)] = 0
    translation: Chance = 0
    flip: bool
    brightness: Share = 0
    contrast: Share = 0
    saturation: Share = 0
    hue: Annotated[float, Field(ge=0, le=0.5)] = 0
    grey_chance: Chance = 0
    augmented: Literal["none", "all", "first", "second"] = "none"

    def __post_init__(self) -> None:
        if self.epochs is None and self.steps is None:
            raise InputError("one of epochs and steps must be set")
        if self.batch_size % self.accumulate or self.batch_size < 2 * self.accumulate:
            raise InputError(
                f"accumulate {self.accumulate} must cut batch_size {self.batch_size} into equal parts of 2 or more"
            )
        if self.batch_size % (parts := self.replicas * self.accumulate) or self.batch_size < 2 * parts:
            times = f" times accumulate {self.accumulate}" * (self.accumulate > 1)
            raise InputError(
                f"recipe.replicas {self.replicas}{times} must cut batch_size {self.batch_size} into equal parts of 2 "
                "or more"
            )
        if self.translation and self.crop_area < 1:
            raise InputError(
                "recipe.translation takes the place of the random resized crop, so set crop_area: 1 or "
                "recipe.translation: 0"
            )
        if self.nesterov and not self.momentum:
            raise InputError("nesterov needs a momentum above 0")

    @classmethod
    def simplify(cls, settings: dict[str, Any]) -> dict[str, Any]:
        """The settings that have an effect. Raises if they contradict each other."""
        cls(**settings)
        idle = set() if settings["schedule"] == "step" else {"drops"}
        idle |= {"adam_betas", "adam_eps"} if settings["optimiser"] == "sgd" else {"momentum", "nesterov"}
        return {name: value for name, value in settings.items() if name not in idle}

    def for_sources(self, count: int) -> "Recipe":
        """With the size of the whole batch, in which each source has the same share."""
        if count == 1:
            return self
        if self.sampler == "pooled":
            return replace(self, batch_size=self.batch_size * (count if self.batch_per_source else 1))
        share, parts = self.batch_size // (1 if self.batch_per_source else count), self.accumulate * self.replicas
        if not share:
            raise InputError(f"batch_size {self.batch_size} has no room for an image of each of {count} sources")
        if share % parts:
            fitting = -(-share // parts) * parts * (1 if self.batch_per_source else count)
            raise InputError(
                f"batch_size {self.batch_size} gives each of {count} sources {plural(share, 'image')}, "
                "which accumulate and "
                f"recipe.replicas cannot cut into {parts} equal parts. {fitting} would do."
            )
        return replace(self, batch_size=share * count)

    def total_steps(self, train_images: int) -> int:
        """An epoch drops its last, partial batch."""
        if train_images < self.batch_size and not (self.steps and self.sampler == "with-replacement"):
            raise InputError(
                f"batch_size {self.batch_size} is more than the source's {plural(train_images, 'training image')}. "
                "Lower it, as with --set batch_size=8."
            )
        return self.steps or (self.epochs or 0) * (train_images // self.batch_size)


@dataclass(frozen=True, kw_only=True)
class Scoring:
    """How runs are evaluated. It cannot change training, so it is no part of a run's id.

    A classifier's run logs `balanced-accuracy/<domain>`, `macro-f1/<domain>` and `calibration-error/<domain>` at each
    evaluation, whatever its table shows. The last is the expected calibration error in points, over 15 equally wide
    bins of confidence. A target of many sets, such as CIFAR-C, gets the first two only when a table asks for them.

    Args:
        eval_images: The size of a fixed sample of each test set, or `none` for all of it.
        evaluations: How many times a run is scored, at even spaces. The last time is after the last step. A stored run
            that lacks the points of a number that you state is trained again. A scale's own number never causes that.
        every: Also scores after the first step, and then every so many steps, as in DomainBed. Stating `evaluations`
            later clears it.
        stage: Shows the model after this stage of a method such as PDEN, and not after the last. Every stage is read
            from the same run.
        metric: The score that tables show in place of accuracy, and that selection uses. `balanced-accuracy` is the
            mean recall of the classes that a test set has. `macro-f1` is the mean F1 of the classes that it has or that
            are predicted on it.
    """

    name: ClassVar[str] = "scoring"
    revision: ClassVar[int] = 1

    eval_images: PositiveInt | None = None
    evaluations: PositiveInt = 1
    every: PositiveInt | None = None
    stage: PositiveInt | None = None
    metric: Literal["accuracy", "balanced-accuracy", "macro-f1"] = "accuracy"


@dataclass(frozen=True, kw_only=True)
class FineTuning:
    """Few-shot adaptation: a second run that trains the first one's weights on a few target images.

    It serves Digits, where it trains as ERM on SVHN's training images.

    Args:
        shots: The images of each class to fine-tune on. With 0, there is no second run.
        tuning_steps: The length of the fine-tuning.
        tuning_lr: The learning rate of the fine-tuning.
    """

    name: ClassVar[str] = "fine-tuning"
    revision: ClassVar[int] = 1

    shots: NonNegativeInt = 0
    tuning_steps: PositiveInt = 200
    tuning_lr: PositiveFloat = 1e-4

    def applied_to(self, recipe: Recipe, classes: int) -> Recipe:
        return replace(
            recipe,
            batch_size=min(recipe.batch_size // recipe.accumulate // recipe.replicas, self.shots * classes),
            accumulate=1,
            replicas=1,
            epochs=None,
            steps=self.tuning_steps,
            train_images=None,
            lr=self.tuning_lr,
        )
