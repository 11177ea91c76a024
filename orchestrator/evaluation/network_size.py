"""A network's parameters and FLOPs. They are stored with its run, so that a report builds no network."""

import warnings

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from sdgbench.models.backbone import Backbone
from sdgbench.orchestrator.evaluation.scores import FLOPS, PARAMETERS

_BATCH = 2  # a layer may take statistics over the batch


def network_size(model: Backbone, shape: tuple[int, int]) -> dict[str, float]:
    """The FLOPs are those of predicting one image of that shape. Leaves the model in evaluation mode."""
    size = {PARAMETERS: float(sum(each.numel() for each in model.net.parameters()))}
    images = torch.full((_BATCH, 3, *shape), 0.5, device=model.mean.device, requires_grad=True)
    try:
        # The counter does not see into fused attention, which torch uses by default, and where no gradient is needed.
        with torch.enable_grad(), sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
            model.eval()(images.clone())
    except Exception as error:  # a plugin's layer must not cost a run that has finished
        warnings.warn(f"torch cannot count this network's FLOPs: {error}", stacklevel=1)
        return size
    return size | {FLOPS: counter.get_total_flops() / _BATCH}
