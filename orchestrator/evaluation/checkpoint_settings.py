"""What a user may say about a model that was trained elsewhere."""

from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from sdgbench.orchestrator.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Checkpoint:
    """What is left unset comes from the file if it says, and otherwise is as for a run that is trained here.

    Args:
        mean: The mean of each of the three colours, by which images in [0, 1] are normalised.
        std: The deviation of each of the three colours. It goes together with `mean`.
        classes: The names of the classes, in the order of the model's outputs. Empty means the benchmark's order.
        crop: `whole` resizes the whole image to a square, and `centre` crops its middle. `none` means the benchmark's
            way.
        resize: The shorter side before a centre crop, which it implies. `none` means 256/224 of `image_size`.
        interpolation: How images are resized.
        entry: Which model to read in a file that holds several, such as `state_dict_ema`: its key, or the start of its
            tensors' names.
    """

    name: ClassVar[str] = "checkpoint"
    revision: ClassVar[int] = 1

    mean: tuple[Annotated[float, Field(ge=0, le=1)], ...] = ()
    std: tuple[Annotated[float, Field(gt=0, le=1)], ...] = ()
    classes: tuple[str, ...] = ()
    crop: Literal["whole", "centre"] | None = None
    resize: Annotated[int, Field(ge=8, le=2048)] | None = None
    interpolation: Literal["bilinear", "bicubic"] = "bilinear"
    entry: str | None = None

    def __post_init__(self) -> None:
        if (len(self.mean), len(self.std)) not in ((0, 0), (3, 3)):
            raise InputError("checkpoint.mean and checkpoint.std go together, and each takes three numbers")
        if self.resize and self.crop == "whole":
            raise InputError("checkpoint.resize is for a centre crop, and checkpoint.crop is whole")
