"""Building a timm network, and finding out from one pass without weights where it can be cut and what it costs."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from sdgbench.models.family import NetworkError, Outline

Shape = tuple[int, int]

_BATCH, _CLASSES = 2, 10
_RESIDUAL_BLOCKS = ("BasicBlock", "Bottleneck", "BottleneckBlock")
_SHORTCUTS = ("downsample", "shortcut")


@dataclass(frozen=True)
class Cut:
    """The output of a module through which all of an image's information passes."""

    layout: Literal["channels first", "channels last", "tokens"]
    shape: tuple[int, ...]  # for one image
    grid: Shape
    earlier_norms: tuple[str, ...]  # the batch norms that lead to it


@dataclass(frozen=True)
class Anatomy:
    cuts: dict[str, Cut]  # by the module's name, in order
    classifier: str | None  # None unless it is one linear layer
    embedding_size: int
    pools_a_map: bool  # whether the classifier reads the mean of the last map
    convolutions: list[str]  # of the main path, that lead to a batch norm
    residual_blocks: list[str]
    has_batch_norm: bool
    macs: int
    megabytes: float


class _Call(NamedTuple):
    name: str
    module: nn.Module
    input: object
    output: object


def configuration(model: str) -> Any:
    """timm's `PretrainedCfg`. Contacts nothing."""
    # Importing timm takes seconds, which the planning of other backbones should not pay.
    from timm.models import get_pretrained_cfg

    return get_pretrained_cfg(model)


def size_argument(model: str, shape: Shape) -> dict[str, object]:
    """Only the networks that are built for one size take it."""
    return {"img_size": shape[0] if shape[0] == shape[1] else shape} if configuration(model).fixed_input_size else {}


def create(model: str, classes: int, shape: Shape) -> Any:
    """From a random start. Dropout and stochastic depth are off, since routes share the layers before a cut."""
    from timm import create_model

    arguments: dict[str, Any] = size_argument(model, shape)
    net: Any = create_model(model, num_classes=classes, **arguments)
    for module in net.modules():
        for chance in ("p",) if isinstance(module, nn.Dropout | nn.Dropout2d) else ("drop_prob", "drop_rate"):
            if isinstance(getattr(module, chance, None), float):
                setattr(module, chance, 0.0)
    return net


@cache
def outline(model: str) -> Outline:
    shape = configuration(model).input_size[1:]
    with torch.random.fork_rng([]), torch.device("meta"):
        net = _checked_create(model, shape)
    first = next((module for module in net.modules() if isinstance(module, nn.Conv2d)), None)
    # Patches that overlap are padded, and leave nothing out.
    patch = math.lcm(*first.stride) if first and first.kernel_size == first.stride else 1
    kinds = {type(module).__name__ for module in net.modules()}
    is_alike = any(word in kind for kind in kinds for word in ("LayerNorm", "RmsNorm", "Attention"))
    return Outline(shape, patch, is_alike)


@cache
def anatomy(model: str, shape: Shape) -> Anatomy:
    patch = outline(model).patch
    if any(side % patch for side in shape):
        raise NetworkError(
            f"{model} cuts images into patches of {patch} px, and would not see the edge of one of "
            f"{shape[0]} x {shape[1]}. Make each side a multiple of {patch}."
        )
    with torch.random.fork_rng([]), torch.device("meta"), torch.inference_mode(False), torch.enable_grad():
        net = _checked_create(model, shape).eval().requires_grad_(False)
        try:
            found = _examined(net, shape)
        except Exception as error:
            raise _failure(model, shape, error) from error
    if not found.cuts:
        raise NetworkError(
            f"{model} has no position: timm names no layer of it that gives one map or one grid of tokens, "
            "and that no other path goes around."
        )
    return found


def _checked_create(model: str, shape: Shape) -> Any:
    try:
        return create(model, _CLASSES, shape)
    except Exception as error:
        raise _failure(model, shape, error) from error


def _failure(model: str, shape: Shape, error: Exception) -> NetworkError:
    own = configuration(model).input_size[1:]
    advice = "" if own == shape else f" Its weights were made for {own[0]} x {own[1]}: try image_size={own[0]}."
    cause = f"{type(error).__name__}: {error}".partition("\n")[0]
    return NetworkError(f"{model} cannot be examined with images of {shape[0]} x {shape[1]} ({cause}).{advice}")


def _examined(net: Any, shape: Shape) -> Anatomy:
    from torch.utils.flop_counter import FlopCounterMode

    listed = getattr(net, "feature_info", [])
    features = {each["module"]: each for each in getattr(listed, "info", listed)}
    calls: list[_Call] = []
    # The graph is broken at each feature, so that what an output still reaches shows which paths go around one.
    starts = {"": torch.empty(_BATCH, 3, *shape, requires_grad=True)}
    ends: list[Tensor] = []

    def record(name: str, module: nn.Module, inputs: tuple[object, ...], output: object) -> object:
        if name in features and name not in starts and isinstance(output, Tensor):
            ends.append(output)
            starts[name] = output.detach().requires_grad_()
            output = starts[name].clone()
        calls.append(_Call(name, module, inputs[0] if inputs else None, output))
        return output

    for name, module in net.named_modules():
        module.register_forward_hook(partial(record, name))
    with FlopCounterMode(display=False) as counter:
        last = net.forward_features(starts[""].clone())
        body = len(calls)
        embedding = net.forward_head(last, pre_logits=True).flatten(1)

    order = {id(start): index for index, start in enumerate(starts.values())}
    bypassed = {
        skipped
        for index, end in enumerate([*ends, embedding], 1)
        for leaf in _leaves(end)
        for skipped in range(order.get(id(leaf), index) + 1, index)
    }
    names, cuts = [call.name for call in calls[:body]], {}
    for index, (name, start) in enumerate(starts.items()):
        if index and index not in bypassed and names.count(name) == 1:
            norms = tuple(call.name for call in calls[: names.index(name) + 1] if isinstance(call.module, _BatchNorm))
            if cut := _cut(net, features[name], tuple(start.shape[1:]), shape, norms):
                cuts[name] = cut
    final = cuts.get(list(starts)[-1])
    if final and final.layout == "tokens" and getattr(net, "global_pool", None) == "token":
        cuts.popitem()  # after it only the class token is read, so perturbing the patches would change nothing

    head = net.get_classifier()
    is_linear = isinstance(head, nn.Linear) and (head.in_features, head.out_features) == (embedding.shape[1], _CLASSES)
    normalised = {id(call.input) for call in calls if isinstance(call.module, _BatchNorm)}
    main = [call for call in calls[:body] if not any(word in call.name for word in _SHORTCUTS)]
    return Anatomy(
        cuts=cuts,
        classifier=next((name for name, module in net.named_modules() if module is head and is_linear), None),
        embedding_size=embedding.shape[1],
        pools_a_map=_only_averages(calls[body:], last, embedding),
        convolutions=[c.name for c in main if isinstance(c.module, nn.Conv2d) and id(c.output) in normalised],
        residual_blocks=[call.name for call in main if type(call.module).__name__ in _RESIDUAL_BLOCKS],
        has_batch_norm=any(isinstance(module, nn.BatchNorm2d) for module in net.modules()),
        macs=counter.get_total_flops() // 2 // _BATCH,
        megabytes=sum(tensor.nbytes for tensor in net.state_dict().values()) / 1e6,
    )


def _leaves(tensor: Tensor) -> Iterator[Tensor]:
    """The tensors that it was computed from."""
    waiting: list[Any] = [tensor.grad_fn]
    seen = set()
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen:
            seen.add(node)
            waiting += [earlier for earlier, _ in node.next_functions]
            if hasattr(node, "variable"):
                yield node.variable


def _cut(net: Any, feature: dict[str, Any], shape: tuple[int, ...], image: Shape, norms: tuple[str, ...]) -> Cut | None:
    """None for a layout that is not known."""
    channels = feature["num_chs"]
    if len(shape) == 3:
        if shape[2] == channels and (shape[0] != channels or getattr(net, "output_fmt", None) == "NHWC"):
            return Cut("channels last", shape, (shape[0], shape[1]), norms)
        return Cut("channels first", shape, (shape[1], shape[2]), norms) if shape[0] == channels else None
    rows, columns = (-(-side // feature["reduction"]) for side in image)
    if shape == (getattr(net, "num_prefix_tokens", 0) + rows * columns, channels):
        return Cut("tokens", shape, (rows, columns), norms)
    return None


def _only_averages(head: list[_Call], last: object, embedding: Tensor) -> bool:
    kinds = {type(call.module) for call in head if not list(call.module.children())}
    is_map = isinstance(last, Tensor) and last.ndim == 4 and last.shape[1] == embedding.shape[1]
    return is_map and kinds - {nn.Identity, nn.Flatten, nn.Dropout} == {nn.AdaptiveAvgPool2d}
