"""L2D's two networks: the style-complement generator, and the Gaussian neck before the classifier."""

import torch
from torch import Tensor, nn

_KERNELS = (5, 9, 13, 17)
SMALLEST_SIDE = max(_KERNELS) + 1  # instance norm needs more than one position


class StyleComplement(nn.Module):
    """Mixes five random restylings of normalised images of one shape. Its convolutions are never trained."""

    def __init__(self, shape: tuple[int, int]) -> None:
        super().__init__()
        self.noise_gain = nn.Parameter(torch.zeros(()))
        sizes = [(3, shape[0] - kernel + 1, shape[1] - kernel + 1) for kernel in _KERNELS]
        self.scales = nn.ParameterList(1 + 0.1 * torch.randn(size) for size in sizes)
        self.shifts = nn.ParameterList(0.1 * torch.randn(size) for size in sizes)
        self.fixed = _Convolutions()
        self.redrawn = _Convolutions()

    def forward(self, images: Tensor, redraw: bool) -> Tensor:
        """Images in [0, 1]. With `redraw`, the convolutions and the branches' weights are new; else they are fixed."""
        convolutions = self.redrawn.redraw() if redraw else self.fixed
        images = images + 0.01 * self.noise_gain * torch.randn_like(images)
        branches = [nn.functional.dropout(convolutions.colour(images), 0.2, training=redraw)]
        for down, up, scale, shift in zip(convolutions.down, convolutions.up, self.scales, self.shifts, strict=True):
            branches.append(up(scale * nn.functional.instance_norm(down(images).float()) + shift))
        weights = torch.randn(len(branches)) if redraw else torch.ones(len(branches))
        shares = (weights / weights.sum()).to(images.device, non_blocking=True).view(-1, 1, 1, 1, 1)
        return (shares * torch.stack(branches).float().tanh()).sum(dim=0).sigmoid()


class _Convolutions(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.colour = nn.Conv2d(3, 3, 1)
        self.down = nn.ModuleList(nn.Conv2d(3, 3, kernel) for kernel in _KERNELS)
        self.up = nn.ModuleList(nn.ConvTranspose2d(3, 3, kernel) for kernel in _KERNELS)
        self.requires_grad_(False)

    def redraw(self) -> "_Convolutions":
        for module in self.modules():
            if isinstance(module, nn.Conv2d | nn.ConvTranspose2d):
                module.reset_parameters()
        return self


class GaussianNeck(nn.Module):
    """Maps an embedding to a Gaussian: to a draw from it in training, and to its mean in evaluation."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.mean = nn.Sequential(nn.Linear(size, size), nn.LeakyReLU())
        self.log_variance = nn.Sequential(nn.Linear(size, size), nn.ReLU())

    def forward(self, embeddings: Tensor) -> Tensor:
        return self.draw(embeddings)[0]

    def draw(self, embeddings: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The output, the mean and the log variance. L2D scales the noise by 0.2."""
        mean, log_variance = self.mean(embeddings), self.log_variance(embeddings)
        drawn = mean + 0.2 * (log_variance / 2).exp() * torch.randn_like(mean) if self.training else mean
        return drawn, mean, log_variance
