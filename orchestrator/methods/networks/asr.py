"""ASR-Norm, from Fan et al., "Adversarially Adaptive Normalization for Single Domain Generalization" (CVPR 2021)."""

import math

import torch
from torch import Tensor, nn

_RESCALING_GATE = -5.0  # before the sigmoid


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
            mean = x.mean((2, 3))
            centred = x - mean[..., None, None]
            std = (centred.square().mean((2, 3)) + self.eps).sqrt()
            scale, shift = self._affine((mean - self.origin) / self.unit, std / self.unit)
            out = torch.addcmul(shift[..., None, None], centred, (scale / self.unit)[..., None, None])
        return out.to(features.dtype)

    def _affine(self, mean: Tensor, std: Tensor) -> tuple[Tensor, Tensor]:
        """The B x C scale and shift that take the centred map to the output."""
        mean_share, std_share, beta_share, gamma_share = self.gates.sigmoid()
        learned_mean, learned_std = self.standardisation(mean, std)
        beta, gamma = self.rescaling(mean, std)
        scale = (self.weight + gamma_share * gamma.sigmoid()) / std.lerp(learned_std.relu(), std_share)
        return scale, self.bias + beta_share * beta.tanh() + scale * mean_share * (mean - learned_mean)


class _Bottleneck(nn.Module):
    """Means and deviations share the encoder, and have a decoder each."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.encoder = nn.Linear(channels, width)
        self.mean_decoder = nn.Linear(width, channels)
        self.std_decoder = nn.Linear(width, channels)

    def forward(self, mean: Tensor, std: Tensor) -> tuple[Tensor, Tensor]:
        return self.mean_decoder(self.encoder(mean).relu()), self.std_decoder(self.encoder(std).relu())


def replace_batch_norms(net: nn.Module, learned_share: float) -> None:
    """Put ASR-Norm in the place of every batch norm of maps."""
    for name, child in list(net.named_children()):
        if isinstance(child, nn.BatchNorm2d):
            norm = ASRNorm(child, learned_share)
            # timm's BatchNormAct2d holds its activation, which must stay.
            setattr(net, name, nn.Sequential(norm, *child.children()) if list(child.children()) else norm)
        else:
            replace_batch_norms(child, learned_share)
