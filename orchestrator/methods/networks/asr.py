"""ASR-Norm, from Fan et al., "Adversarially Adaptive Normalization for Single Domain Generalization" (CVPR 2021)."""

import math
from typing import Any

import torch
from torch import Tensor, nn

_RESCALING_GATE = -5.0  # before the sigmoid
_LARGE_MAP = 16  # pixels


class ASRNorm(nn.Module):
    """Adaptive standardisation and rescaling, in place of a batch norm: each image's statistics decide both.

    Standardisation blends the image's own statistics with learned ones, whose share starts at `learned_share`.

    So that pretrained weights stay of use, statistics are measured in the units of the batch norm's running ones, and
    the decoders start by returning those. With a share near 1 the layer thus starts as the batch norm in evaluation
    mode, and with a share near 0 as instance norm.
    """

    origin: Tensor
    unit: Tensor

    def __init__(self, norm: nn.BatchNorm2d, learned_share: float) -> None:
        super().__init__()
        if norm.running_mean is None or norm.running_var is None or not norm.affine:
            raise ValueError("ASR-Norm replaces batch norms that have running statistics and an affine part")
        self.eps = norm.eps
        self.weight, self.bias = norm.weight, norm.bias
        self.register_buffer("origin", norm.running_mean.clone())
        self.register_buffer("unit", (norm.running_var + norm.eps).sqrt())

        channels = norm.num_features
        self.standardisation = _Bottleneck(channels, max(channels // 2, 1))
        self.rescaling = _Bottleneck(channels, max(channels // 16, 1))
        for decoder, start in ((self.standardisation.mean_decoder, 0.0), (self.standardisation.std_decoder, 1.0)):
            nn.init.zeros_(decoder.weight)
            nn.init.constant_(decoder.bias, start)
        gate = math.log(learned_share / (1 - learned_share))
        self.gates = nn.Parameter(torch.tensor([gate, gate, _RESCALING_GATE, _RESCALING_GATE]))

    def forward(self, features: Tensor) -> Tensor:
        # Variances of bf16 values lose most of their digits.
        with torch.autocast(features.device.type, enabled=False):
            x = features.to(self.weight.dtype)
            centred, statistics = _Centring.apply(x, self.origin, self.unit, self.eps)
            scale, shift = self._affine(statistics)
            out = _rescaled(centred, scale / self.unit, shift)
        return out.to(features.dtype)

    def _affine(self, statistics: Tensor) -> tuple[Tensor, Tensor]:
        """The B x C scale and shift that take the centred map to the output."""
        mean_share, std_share, beta_share, gamma_share = self.gates.sigmoid()
        mean, std = statistics.chunk(2)
        learned_mean, learned_std = self.standardisation(statistics)
        beta, gamma = self.rescaling(statistics)
        scale = (self.weight + gamma_share * gamma.sigmoid()) / std.lerp(learned_std.relu(), std_share)
        return scale, self.bias + beta_share * beta.tanh() + scale * mean_share * (mean - learned_mean)


def _rescaled(maps: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    """Each of the B x C maps times its scale, plus its shift."""
    if maps.is_cpu and maps.is_contiguous() and maps.shape[2:].numel() >= _LARGE_MAP:
        # Batch norm's kernel does that in one pass each way, given a mean of 0, and 1 as the variance plus eps.
        planes, zeros = maps.flatten(0, 1)[None], scale.new_zeros(scale.numel())
        return nn.functional.batch_norm(planes, zeros, zeros, scale.flatten(), shift.flatten(), eps=1).view_as(maps)
    return (maps * scale[..., None, None]).add_(shift[..., None, None])


class _Centring(torch.autograd.Function):
    """The centred maps, and 2B x C statistics: their means and then their deviations, in `unit`s from `origin`.

    Autograd's own backward pass would go over the maps twice as often.
    """

    @staticmethod
    def forward(context: Any, x: Tensor, origin: Tensor, unit: Tensor, eps: float) -> tuple[Tensor, Tensor]:
        mean = x.mean((2, 3))
        centred = x - mean[..., None, None]
        std = torch.linalg.vector_norm(centred, dim=(2, 3)).square_().div_(x[0, 0].numel()).add_(eps).sqrt_()
        statistics = torch.cat([mean - origin, std]).div_(unit)
        context.save_for_backward(centred, statistics, unit)
        return centred, statistics

    @staticmethod
    def backward(context: Any, of_centred: Tensor, of_statistics: Tensor) -> tuple[Tensor, None, None, None]:
        centred, statistics, unit = context.saved_tensors
        of_mean, of_std = (of_statistics / (unit * centred[0, 0].numel())).chunk(2)
        std = statistics[len(centred) :] * unit
        spreading = torch.addcmul(of_centred, centred, (of_std / std)[..., None, None])
        return spreading.add_((of_mean - of_centred.mean((2, 3)))[..., None, None]), None, None, None


class _Bottleneck(nn.Module):
    """Means and deviations share the encoder, and have a decoder each."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.encoder = nn.Linear(channels, width)
        self.mean_decoder = nn.Linear(width, channels)
        self.std_decoder = nn.Linear(width, channels)

    def forward(self, statistics: Tensor) -> tuple[Tensor, Tensor]:
        mean, std = self.encoder(statistics).relu().chunk(2)
        return self.mean_decoder(mean), self.std_decoder(std)


def replace_batch_norms(net: nn.Module, learned_share: float) -> None:
    """Put ASR-Norm in the place of every batch norm of maps."""
    for name, child in list(net.named_children()):
        if isinstance(child, nn.BatchNorm2d):
            norm = ASRNorm(child, learned_share)
            # timm's BatchNormAct2d holds its activation, which must stay.
            setattr(net, name, nn.Sequential(norm, *child.children()) if list(child.children()) else norm)
        else:
            replace_batch_norms(child, learned_share)
