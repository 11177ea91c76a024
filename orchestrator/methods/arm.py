"""ARM, from Zhang et al., "Adaptive Risk Minimization: Learning to Adapt to Domain Shift" (NeurIPS 2021)."""

from collections.abc import Mapping
from copy import deepcopy
from functools import partial
from typing import Any

from pydantic import PositiveInt
from torch import Tensor, nn

from sdgbench.models.layers import LiveBatchNorm
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.methods.base import Batch, Context, Setup
from sdgbench.orchestrator.methods.common.distributions import Distribution
from sdgbench.orchestrator.methods.common.domains import DomainMethod

_TEST_BATCH = 64


class ARM(DomainMethod):
    """Gives each image a further channel: what a small network makes, on average, of a group of its domain's images.

    It predicts from a whole test batch of 64 shuffled images, so its rows have the mark ¶.

    Args:
        support_size: The test images in a group. `none` means as many as a training batch has of each source.
        trains_context: Whether the small network is trained. Through a bug, it was not in DomainBed's published table.
    """

    name = "arm"

    def __init__(self, setup: Setup, *, support_size: PositiveInt | None = None, trains_context: bool = True) -> None:
        super().__init__(setup)
        first = next((m for m in self.model.net.modules() if isinstance(m, nn.Conv2d) and m.in_channels == 3), None)
        if first is None:
            raise InputError(f"{self.name} adds a channel to the first convolution, and {self.model.name} has none")
        channel = ContextChannel(first, self.sources, support_size or _TEST_BATCH)
        channel.context.requires_grad_(trains_context)
        self.model.net.add_module("context_channel", channel)
        self.model.attached.append(nn.Identity())  # batch norm cannot be folded into a convolution that gains a channel
        first.register_forward_hook(partial(_with_channel, channel))
        self.model.shuffled_test_batch = _TEST_BATCH

    @classmethod
    def complete(cls, settings: Mapping[str, Any], context: Context) -> dict[str, Any]:
        return {**settings, "support_size": settings["support_size"] or max(context.batch_size // context.sources, 1)}

    @classmethod
    def domainbed_defaults(cls, is_mnist: bool) -> Mapping[str, object]:
        return {} if is_mnist else {"recipe.batch_size": 8}

    @classmethod
    def domainbed_space(cls, is_mnist: bool) -> Mapping[str, Distribution | None]:
        return {} if is_mnist else {"recipe.batch_size": None}

    @classmethod
    def reads_test_batches(cls, settings: Mapping[str, Any]) -> bool:
        return True

    @classmethod
    def passes(cls, settings: Mapping[str, Any]) -> float:
        return 3  # the context network keeps the image's resolution

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        images, labels = (self.by_source(each, batch).flatten(0, 1) for each in (batch.images, batch.labels))
        loss = self.cross_entropy(self.model(images), labels)
        return {"total": loss, "classification": loss}


class ContextChannel(nn.Module):
    """What the further channel adds to the first convolution's output."""

    def __init__(self, first: nn.Conv2d, sources: int, support_size: int) -> None:
        super().__init__()
        self.sources, self.support_size = sources, support_size
        hidden = [
            layer for size in (3, 64) for layer in (nn.Conv2d(size, 64, 5, padding=2), LiveBatchNorm(64), nn.ReLU())
        ]
        self.context = nn.Sequential(*hidden, nn.Conv2d(64, 1, 5, padding=2))
        self.convolution = deepcopy(first)
        self.convolution.in_channels, self.convolution.bias = 1, None
        self.convolution.weight = nn.Parameter(first.weight.detach()[:, :1].clone())

    def forward(self, images: Tensor) -> Tensor:
        size = max(len(images) // self.sources, 1) if self.training else self.support_size
        size = len(images) if len(images) % size else size
        means = self.context(images).unflatten(0, (-1, size)).mean(dim=1)
        added: Tensor = self.convolution(means)
        return added[:, None].expand(-1, size, -1, -1, -1).flatten(0, 1)


def _with_channel(channel: ContextChannel, _: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> Tensor:
    added: Tensor = channel(inputs[0])
    return output + added
