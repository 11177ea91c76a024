"""What a user may say about a model that was trained elsewhere."""

from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from sdgbench.orchestrator.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Checkpoint:
    """What is left unset comes from the file if it says, and otherwise is as for a run that is trained here."""

    name: ClassVar[str] = "checkpoint"
    revision: ClassVar[int] = 1

    mean: tuple[Annotated[float, Field(ge=0, le=1)], ...] = ()  # of each colour, for images in [0, 1]
    std: tuple[Annotated[float, Field(gt=0, le=1)], ...] = ()
    classes: tuple[str, ...] = ()  # in the order of its outputs
    crop: Literal["whole", "centre"] | None = None
    resize: Annotated[int, Field(ge=8, le=2048)] | None = None  # the shorter side, before a centre crop
    interpolation: Literal["bilinear", "bicubic"] = "bilinear"
    entry: str | None = None  # of a file that holds several models, such as `state_dict_ema`

    def __post_init__(self) -> None:
        if (len(self.mean), len(self.std)) not in ((0, 0), (3, 3)):
            raise InputError("checkpoint.mean and checkpoint.std go together, and each takes three numbers")
        if self.resize and self.crop == "whole":
            raise InputError("checkpoint.resize is for a centre crop, and checkpoint.crop is whole")
