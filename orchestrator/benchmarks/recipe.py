"""The settings that all rows of a table share, so that they can be compared."""

from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from orchestrator.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The optimiser (SGD), the length of training and the weak view."""

    name: ClassVar[str] = "recipe"
    revision: ClassVar[int] = 1  # the training loop's

    image_size: Annotated[int, Field(ge=8, le=1024)]
    batch_size: Annotated[int, Field(ge=2)]
    epochs: PositiveInt | None = None  # stating one of `epochs` and `steps` clears the other
    steps: PositiveInt | None = None
    lr: PositiveFloat
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.9
    weight_decay: NonNegativeFloat = 5e-4
    schedule: Literal["step", "cosine", "constant"]
    crop_area: Annotated[float, Field(gt=0, le=1)]
    flip: bool

    def total_steps(self, train_images: int) -> int:
        """An epoch drops its last, partial batch."""
        if train_images < self.batch_size:
            raise InputError(f"batch_size {self.batch_size} is more than the source's {train_images} training images")
        if self.steps is not None:
            return self.steps
        if self.epochs is None:
            raise InputError("one of epochs and steps must be set")
        return self.epochs * (train_images // self.batch_size)


@dataclass(frozen=True, kw_only=True)
class Scoring:
    """How runs are evaluated. It cannot change training, so it is no part of a run's id."""

    name: ClassVar[str] = "scoring"
    revision: ClassVar[int] = 1

    eval_images: PositiveInt | None = None  # a fixed sample of each domain; None for all of it
    evaluations: PositiveInt = 1  # evenly spaced; the last follows the last step
