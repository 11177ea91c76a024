"""Feature maps cut into a grid of patches, whose styles (mean and deviation) can be replaced."""

from collections.abc import Sequence

import torch
from torch import Tensor


def equal_cuts(size: int, parts: int) -> list[int]:
    """The borders between `parts` equal stretches of `size`, rounded down."""
    return [size * i // parts for i in range(1, parts)]


class Patches:
    """The patches of x between the cuts, in reading order. `mean` and `std` are B x C x P.

    Without cuts, the whole map is one patch. `correction` is 0 for the biased variance and 1 for the unbiased.
    With `detach`, no gradient flows through the statistics.
    """

    def __init__(
        self,
        x: Tensor,
        row_cuts: Sequence[int] = (),
        column_cuts: Sequence[int] = (),
        *,
        eps: float = 1e-6,
        correction: int,
        detach: bool = False,
    ) -> None:
        bands = x.split(_lengths(row_cuts, x.shape[2]), dim=2)
        patches = [patch for band in bands for patch in band.split(_lengths(column_cuts, x.shape[3]), dim=3)]
        means = [_mean(patch.detach() if detach else patch) for patch in patches]
        self._columns = len(column_cuts) + 1
        # Subtracting would negate a whole map in the backward pass.
        self._centred = [patch + (-mean)[..., None, None] for patch, mean in zip(patches, means, strict=True)]
        # A single pixel has no spread; the unbiased formula would divide 0 by 0.
        variances = [c.square().sum((2, 3)) / max(c.shape[2] * c.shape[3] - correction, 1) for c in self._centred]
        self.mean = torch.stack(means, dim=2)
        self.std = (torch.stack(variances, dim=2) + eps).sqrt()
        if detach:
            self.std = self.std.detach()

    def restyle(self, mean: Tensor, std: Tensor) -> Tensor:
        """AdaIN: the map with each patch moved to the given B x C x P mean and deviation."""
        scale = std / self.std
        patches = [
            torch.addcmul(mean[:, :, p, None, None], centred, scale[:, :, p, None, None])
            for p, centred in enumerate(self._centred)
        ]
        bands = [_join(patches[p : p + self._columns], dim=3) for p in range(0, len(patches), self._columns)]
        return _join(bands, dim=2)


def _mean(patch: Tensor) -> Tensor:
    """As `mean`, whose backward pass would divide a whole map."""
    return patch.sum((2, 3)) / (patch.shape[2] * patch.shape[3])


def _lengths(cuts: Sequence[int], size: int) -> list[int]:
    return [end - start for start, end in zip([0, *cuts], [*cuts, size], strict=True)]


def _join(parts: list[Tensor], dim: int) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts, dim)
