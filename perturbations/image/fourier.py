"""Changes to the spectrum: a low-pass filter, and ACVC's three corruptions.

For those, each image has its own severity, from 1 to 5, in a B x 1 x 1 x 1 tensor.
"""

import torch
from torch import Tensor


def low_pass(images: Tensor, radius: float) -> Tensor:
    """Only the frequencies strictly below `radius` cycles per image, unclipped (Wang et al., CVPR 2020)."""
    filtered: Tensor = torch.fft.ifft2(torch.fft.fft2(images) * (_squared_frequencies(images) < radius**2))
    return filtered.real


def high_pass(images: Tensor, severity: Tensor) -> Tensor:
    """Without the frequencies below a hundredth of the image's height for each step of severity."""
    kept = _squared_frequencies(images) >= (severity * images.shape[2] // 100) ** 2
    filtered: Tensor = torch.fft.ifft2(torch.fft.fft2(images) * kept)
    return filtered.abs().clamp_(0, 1)


def constant_amplitude(images: Tensor, severity: Tensor) -> Tensor:
    phase = torch.fft.fft2(images).angle()
    return _wrapped(torch.ones_like(phase) * (1 - 0.05 * severity), phase)


def scaled_phase(images: Tensor, severity: Tensor) -> Tensor:
    spectrum = torch.fft.fft2(images)
    return _wrapped(spectrum.abs(), spectrum.angle() * (1 - 0.1 * severity))


def _squared_frequencies(images: Tensor) -> Tensor:
    height, width = images.shape[2:]
    rows, columns = (torch.arange(size, device=images.device) for size in (height, width))
    return torch.minimum(rows, height - rows)[:, None] ** 2 + torch.minimum(columns, width - columns) ** 2


def _wrapped(amplitude: Tensor, phase: Tensor) -> Tensor:
    """The image, cast to 8 bits without clipping as in the authors' code.

    Negative values thus turn bright. Clipped, an image of constant amplitude would be all but black.
    """
    images: Tensor = torch.fft.ifft2(torch.polar(amplitude, phase)).real
    return (255 * images).trunc() % 256 / 255
