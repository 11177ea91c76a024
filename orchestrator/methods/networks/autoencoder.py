"""M-ADA's Wasserstein auto-encoder and the discriminator of its codes."""

import math

from torch import Tensor, nn

_SIDE = 32
_PIXELS = 3 * _SIDE**2
_CODE = 20


def thumbnails(images: Tensor) -> Tensor:
    """What the auto-encoder reads: images of any size, pooled to 32 x 32 and flattened."""
    return nn.functional.adaptive_avg_pool2d(images, _SIDE).flatten(1)


class AutoEncoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(_PIXELS, 400), nn.ReLU(), nn.Linear(400, _CODE))
        self.decoder = nn.Sequential(nn.Linear(_CODE, 400), nn.ReLU(), nn.Linear(400, _PIXELS))  # gives logits

    def forward(self, images: Tensor) -> Tensor:
        """The reconstructed thumbnails, in [0, 1]."""
        logits: Tensor = self.decoder(self.encoder(thumbnails(images)))
        return logits.sigmoid()


class CodeDiscriminator(nn.Module):
    """The logit that a code was drawn from the prior, N(0, I), and not made by the encoder."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(_CODE, 128), nn.ReLU(), nn.Linear(128, 1))

    def forward(self, codes: Tensor, prior: Tensor) -> Tensor:
        """As in M-ADA's code, the log density of the `prior` sample is added, whichever codes are judged."""
        logits: Tensor = self.layers(codes)[:, 0]
        return logits - (prior.square() + math.log(2 * math.pi)).sum(dim=1) / 2
