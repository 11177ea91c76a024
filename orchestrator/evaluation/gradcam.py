"""Grad-CAM, from Selvaraju et al., "Grad-CAM: Visual Explanations from Deep Networks via Gradient-based
Localization" (ICCV 2017)."""

import torch
from torch import Tensor

from sdgbench.models.backbone import Backbone

_LEAST_SIDE = 4


def cam_position(model: Backbone, side: int) -> str:
    """The last position whose map is large enough to point at anything."""
    positions = list(model.strides)
    return next((p for p in reversed(positions) if model.map_size(p, side) >= _LEAST_SIDE), positions[0])


def grad_cam(model: Backbone, images: Tensor, labels: Tensor, position: str) -> Tensor:
    """B x h x w: where the map at `position` speaks for each image's label. Each map's largest value is 1, or 0."""
    with torch.no_grad():
        features = model.before(images, position)
    maps = model.as_map(features).clone().requires_grad_()
    logits = model.after(model.restyle(features, lambda _: maps.clone()), position)
    (slopes,) = torch.autograd.grad(logits.gather(1, labels[:, None]).sum(), maps)
    heat = (slopes.mean((2, 3), keepdim=True) * maps.detach()).sum(dim=1).relu()
    return heat / heat.amax((1, 2), keepdim=True).clamp(min=torch.finfo(heat.dtype).tiny)
