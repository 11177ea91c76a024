"""Inner optimisation: networks that a method trains beside the model, and passes that must leave the model as it is."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor, nn

from sdgbench.models.backbone import Backbone
from sdgbench.models.norms import folded
from sdgbench.orchestrator.recipe import Recipe
from sdgbench.orchestrator.support import heartbeat

Net = TypeVar("Net", bound=nn.Module)


class Auxiliary(nn.Module, Generic[Net]):
    """A network with its own optimiser. Its losses move nothing else, and no other loss moves it."""

    def __init__(self, net: Net, optimiser: Callable[[list[nn.Parameter]], torch.optim.Optimizer]) -> None:
        super().__init__()
        self.net = net
        self.optimiser = optimiser(self._trained())

    def descend(self, loss: Tensor, keep_graph: bool = False) -> None:
        """One step down `loss`. With `keep_graph`, the model's own loss may use the same forward pass."""
        with torch.autocast(loss.device.type, enabled=False):
            loss.backward(inputs=self._trained(), retain_graph=keep_graph)
            self.optimiser.step()
        heartbeat.beat()
        self.optimiser.zero_grad()
        # Autocast would go on using its bf16 copies of the old weights.
        torch.clear_autocast_cache()

    def get_extra_state(self) -> dict[str, Any]:
        return self.optimiser.state_dict()

    def set_extra_state(self, state: dict[str, Any]) -> None:
        restore(self.optimiser, state)

    def _trained(self) -> list[nn.Parameter]:
        return [parameter for parameter in self.net.parameters() if parameter.requires_grad]


def like_recipe(recipe: Recipe | None) -> Callable[[list[nn.Parameter]], torch.optim.Optimizer]:
    """An optimiser of the recipe's kind, at its rate and without its schedule."""
    if recipe is None:
        return torch.optim.Adam
    if recipe.optimiser == "sgd":
        return partial(torch.optim.SGD, lr=recipe.lr, momentum=recipe.momentum, weight_decay=recipe.weight_decay)
    first, second = recipe.adam_betas
    adam = torch.optim.AdamW if recipe.optimiser == "adamw" else torch.optim.Adam
    return partial(adam, lr=recipe.lr, betas=(first, second), eps=recipe.adam_eps, weight_decay=recipe.weight_decay)


def restore(optimiser: torch.optim.Optimizer, state: dict[str, Any]) -> None:
    """Moments are laid out in memory as their parameters are, which differs between devices and matters when fused."""
    optimiser.load_state_dict(state)
    for parameter, moments in optimiser.state.items():
        for name, moment in moments.items():
            if isinstance(moment, Tensor) and parameter.dim() and moment.shape == parameter.shape:
                moments[name] = torch.empty_like(parameter).copy_(moment)


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """Evaluation mode for a while, so that passes leave the running statistics alone."""
    training = module.training
    module.eval()
    try:
        yield
    finally:
        module.train(training)


@contextmanager
def held_fixed(model: Backbone, bf16: bool) -> Iterator[None]:
    """As `evaluating`, for many passes in which no weight changes or needs a gradient. `bf16` is their autocast."""
    dtype = torch.bfloat16 if bf16 else next(model.parameters()).dtype
    with evaluating(model), folded(model, dtype) if model.is_ordinary else nullcontext():
        yield


def gradients(loss: Tensor, inputs: Sequence[Tensor], differentiable: bool = False) -> tuple[Tensor, ...]:
    """The gradient of `loss` for each input, or zeros if it has no part in it. No `.grad` changes."""
    heartbeat.beat()
    with torch.autocast(loss.device.type, enabled=False):
        return torch.autograd.grad(loss, inputs, create_graph=differentiable, materialize_grads=True)


def slope(objective: Callable[[Tensor], Tensor], images: Tensor) -> Tensor:
    """The gradient, for each image, of an objective that has a value per image.

    The values are summed, since a mean would make an image's gradient depend on how many came with it.
    """
    images = images.detach().requires_grad_()
    return gradients(objective(images).sum(), [images])[0]
