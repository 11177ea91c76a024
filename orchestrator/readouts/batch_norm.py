"""Batch norm on the test batch's own statistics, as in Wang et al.'s "Tent" (ICLR 2021), where it is called "norm"."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from sdgbench.models.backbone import Backbone
from sdgbench.orchestrator.evaluation.scores import Task
from sdgbench.orchestrator.readouts.base import Adapter

BatchSize = Annotated[int, Field(ge=2)] | None

_BATCH = 200  # of Tent's published example
_MASKED_BATCH = 16  # there are logits for every pixel


def batch_norms(model: nn.Module) -> list[_BatchNorm]:
    return [module for module in model.modules() if isinstance(module, _BatchNorm)]


class BatchStatistics(Adapter):
    """Batch norm uses each test batch's mean and variance. Nothing is learned.

    Args:
        batch_size: The test images in a batch. `none` means 200, or 16 for segmentation.
    """

    name = "batch-norm"
    needs = ("batch norm",)

    def __init__(self, model: Backbone, *, batch_size: BatchSize = None) -> None:
        super().__init__(model)
        self.batch_size = batch_size or _BATCH
        for norm in batch_norms(model):
            # Without running statistics a batch norm uses the batch's, in any mode.
            norm.track_running_stats, norm.running_mean, norm.running_var = False, None, None

    @classmethod
    def complete(cls, settings: Mapping[str, Any], task: Task) -> dict[str, Any]:
        if settings.get("batch_size", _BATCH) is None:
            return {**settings, "batch_size": _MASKED_BATCH if task == "segmentation" else _BATCH}
        return dict(settings)

    def predict(self, images: Tensor) -> Tensor:
        logits: Tensor = self.model(images)
        return logits
