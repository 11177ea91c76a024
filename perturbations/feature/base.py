"""What every feature perturbation shares."""

from typing import ClassVar

import torch
from torch import Tensor, nn


class FeaturePerturbation(nn.Module):
    """Restyles feature maps in training mode, and is the identity in evaluation mode.

    A subclass's keyword-only arguments are its settings in sweep files. It draws from torch's global generator.
    """

    name: ClassVar[str]
    revision: ClassVar[int] = 1

    @property
    def smallest_map(self) -> tuple[int, int]:
        """The least height and width on which the perturbation is defined."""
        return 1, 1

    def perturb(self, x: Tensor) -> Tensor:
        """Return a perturbed copy of x, which has at least float32 precision."""
        raise NotImplementedError

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return x
        if x.ndim != 4:
            raise ValueError(f"{self} takes B x C x H x W maps, not shape {tuple(x.shape)}")
        height, width = self.smallest_map
        if x.shape[2] < height or x.shape[3] < width:
            raise ValueError(f"{self} needs a map of at least {height} x {width}, not {x.shape[2]} x {x.shape[3]}")
        # Variances of bf16 values lose most of their digits.
        with torch.autocast(x.device.type, enabled=False):
            perturbed = self.perturb(x.to(torch.promote_types(x.dtype, torch.float32)))
        if not isinstance(perturbed, Tensor):
            raise TypeError(f"{self.where()}: perturb must return a tensor, not {type(perturbed).__name__}")
        return perturbed.to(x.dtype)

    def where(self) -> str:
        """The file and line of `perturb`, for faults that show only after it has returned."""
        code = self.perturb.__code__
        return f"{code.co_filename}, line {code.co_firstlineno}"
