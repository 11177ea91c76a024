"""What a recipe may ask of any backbone's layers: their depths, which are spared weight decay, and frozen norms."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from sdgbench.models.backbone import Backbone


def layers_to_classifier(model: Backbone) -> dict[nn.Parameter, int]:
    """How many layers before the classifier each weight lies. A layer is timm's block, or else a position."""
    net: Any = model.net
    if hasattr(net, "group_matcher"):
        from timm.models import group_parameters

        by_name = group_parameters(net, net.group_matcher(coarse=False), reverse=True)
        depths = {parameter: by_name[name] for name, parameter in net.named_parameters()}
        last = depths[model.classifier.weight]
    else:
        stages = [[p for module in stage for p in module.parameters()] for stage in model.stages().values()]
        layers = [weights for weights in stages if weights]
        depths, last = {p: depth for depth, weights in enumerate(layers) for p in weights}, len(layers)
    return {parameter: max(last - depth, 0) for parameter, depth in depths.items()}


def spared_decay(model: Backbone) -> set[nn.Parameter]:
    """The weights that a timm network exempts from weight decay by name, such as its position embedding."""
    patterns: Iterable[str] = getattr(model.net, "no_weight_decay", tuple)()
    return {p for name, p in model.net.named_parameters() if any(fnmatchcase(name, each) for each in patterns)}


class LiveBatchNorm(nn.BatchNorm2d):
    """For a layer that a method adds, which has no pretrained statistics to keep."""


@contextmanager
def frozen_batch_norm(model: Backbone) -> Iterator[None]:
    """Batch norm uses its running statistics and keeps them, even if a method switches the model's mode."""
    found = [each for each in model.net.modules() if isinstance(each, _BatchNorm)]
    norms = {norm: norm.training for norm in found if not isinstance(norm, LiveBatchNorm)}
    for norm in norms:
        norm.eval().train = partial(_stay_evaluating, norm)  # type: ignore[method-assign, assignment]
    try:
        yield
    finally:
        for norm, training in norms.items():
            del norm.train
            norm.train(training)


@contextmanager
def dropout_before_classifier(model: Backbone, chance: float) -> Iterator[None]:
    """It acts whenever the classifier is in training mode."""
    with model.classifier.register_forward_pre_hook(partial(_dropped, chance)):
        yield


def _stay_evaluating(norm: nn.Module, mode: bool = True) -> nn.Module:
    return norm


def _dropped(chance: float, classifier: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor:
    return nn.functional.dropout(inputs[0], chance, classifier.training)
