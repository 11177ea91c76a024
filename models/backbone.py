"""The interface between networks and methods."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Annotated, Any, ClassVar, Literal

import torch
from torch import Tensor, nn

from sdgbench.models.norms import counted_as

Normalisation = tuple[Sequence[float], Sequence[float]]
IMAGENET: Normalisation = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

# With a pooled map, the classifier reads the mean of `final_map` over positions. Tokens only resemble a map.
Trait = Literal["batch norm", "residual blocks", "a pooled map", "tokens"]

# The type of a method's setting that names one of the backbone's positions. Planning replaces None by its default.
Position = Annotated[str | None, "position"]
# The type of a backbone's setting that names its start: a Hugging Face model, a file, or None for a random one.
Weights = Annotated[str | None, "weights"]


class Backbone(nn.Module):
    """Maps images in [0, 1] to logits, and can be cut after any named position.

    A subclass's keyword-only arguments are its settings in sweep files. It keeps the plain network in `net`, whose
    weights are the ones stored. Stages must be free of randomness, since routes share them.

    Args:
        weights: Where training starts: the name of a Hugging Face model, a local file, or `none` for a random start.
    """

    name: ClassVar[str]
    revision: ClassVar[int] = 1
    strides: ClassVar[dict[str, int]]  # each position, in order, with the image pixels per pixel of its map
    default_position: ClassVar[str]
    segments: ClassVar[bool] = False  # whether logits are B x classes x H x W, at the size of the images
    traits: ClassVar[tuple[Trait, ...]] = ()
    # True if only torch's batch norms look across a batch, and one that follows a convolution alone reads its output.
    ordinary_layers: ClassVar[bool] = False
    gains_from_channels_last: ClassVar[bool] = False  # on a CPU, with large batches
    macs_per_pixel: ClassVar[int]  # multiply-adds of a forward pass per image pixel, for estimates of cost
    megabytes: ClassVar[float] = 0  # of its stored weights, for estimates of disk space
    hub_file: ClassVar[str] = "model.safetensors"  # the file to fetch when `weights` names a Hugging Face model
    plain_model: ClassVar[str] = ""  # the call that builds `net` without sdgbench, if there is one

    net: nn.Module
    mean: Tensor
    std: Tensor
    # Only `load_model` sets these two.
    class_names: list[str] | None
    transform: Callable[[Any], Tensor]  # from a PIL image

    def __init__(self, classes: int, normalisation: Normalisation) -> None:
        super().__init__()
        self.classes = classes
        self.attached = nn.ModuleList()  # so that they follow the model's mode and device
        self.shuffled_test_batch: int | None = None  # the size, if predictions depend on their batch
        self.further_classifiers: tuple[nn.Module, ...] = ()  # layers of `net` that add to the logits
        self.may_fold = True  # False repeats the rounding of scores that were taken without folding
        for name, values in zip(("mean", "std"), normalisation, strict=True):
            self.register_buffer(name, torch.tensor(values).view(1, -1, 1, 1), persistent=False)

    @classmethod
    def map_size(cls, position: str, side: int) -> int:
        """One side of the map at `position`, from that side of the image."""
        return -(-side // cls.strides[position])

    @classmethod
    def macs_per_pixel_with(cls, settings: Mapping[str, Any]) -> float:
        """For a backbone whose settings change its size."""
        return cls.macs_per_pixel

    @classmethod
    def group_ends(cls) -> list[str]:
        """The positions that end a group of blocks, as ResNet's `layer1` to `layer4` do."""
        positions = list(cls.strides)
        return positions[positions.index(cls.default_position) :]

    @property
    def is_ordinary(self) -> bool:
        """Whether routes may share a batch, and batch norm be folded. A subclass does not inherit `ordinary_layers`.

        That flag says nothing of the layers and hooks that a user's method adds.
        """
        if not vars(type(self)).get("ordinary_layers") or self.attached or not self.may_fold:
            return False
        known = {"torch", "torchvision", "timm", "sdgbench", _package(type(self))}
        return all(_package(code) in known for layer in self.modules() for code in _code_of(layer))

    @property
    def classifier(self) -> nn.Linear:
        """The final linear layer."""
        raise NotImplementedError

    @property
    def embedding_size(self) -> int:
        """The D of `embed`."""
        return self.classifier.in_features

    def stages(self) -> dict[str, Sequence[nn.Module]]:
        """For each position, the modules that lead to it from the position before."""
        raise NotImplementedError

    def convolutions(self) -> list[nn.Module]:
        """Those of the main path that lead to a batch norm. A backbone with shortcuts leaves theirs out."""
        modules = (module for stage in self.stages().values() for part in stage for module in part.modules())
        return [module for module in modules if isinstance(module, nn.Conv2d)]

    def residual_blocks(self) -> list[nn.Module]:
        """In order, if the backbone has the trait."""
        raise NotImplementedError

    def final_map(self, features: Tensor) -> Tensor:
        """The map that is pooled, from the last position's features."""
        return features

    def pool(self, features: Tensor) -> Tensor:
        """The B x D vector that the classifier reads, from the last position's features."""
        return self.final_map(features).mean((2, 3))

    def insert_neck(self, neck: nn.Module) -> None:
        """Put a module of D inputs and outputs before the classifier, for good: its weights are stored."""
        self.net.add_module("neck", neck)

    def attach(self, position: str, perturbation: nn.Module) -> None:
        """From now on, pass the B x C x H x W map at `position` through a module. Its weights are not stored."""
        self.attach_after(self.stages()[position][-1], perturbation)

    def attach_after(self, layer: nn.Module, perturbation: nn.Module) -> None:
        """As `attach`, for the output of one of `convolutions` or `residual_blocks`."""
        self.attached.append(perturbation.train(self.training))
        # Not a closure, which a deep copy of the model would share with the original.
        layer.register_forward_hook(partial(_perturbed_output, perturbation))

    def classify(self, pooled: Tensor) -> Tensor:
        # Logits in bf16 tie often, and are too coarse for the consistency loss.
        with torch.autocast(pooled.device.type, enabled=False):
            pooled = pooled.to(self.classifier.weight.dtype)
            neck = getattr(self.net, "neck", None)
            logits: Tensor = self.classifier(pooled if neck is None else neck(pooled))
        return logits

    def forward(self, images: Tensor) -> Tensor:
        return self.after(self.before(images, self.default_position), self.default_position)

    def embed(self, images: Tensor) -> Tensor:
        """The B x D vector that the classifier reads."""
        return self.pool(self.before(images, list(self.strides)[-1]))

    def outputs(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """What `embed` and `forward` give, from one pass."""
        pooled = self.embed(images)
        return pooled, self.classify(pooled)

    def before(self, images: Tensor, position: str, passes: int = 1) -> Tensor:
        """The features at `position`, batch first. Their other axes are the backbone's own: see `restyle`.

        Batch norm is updated as if the images had gone through `passes` times.
        """
        layers = self._cut(position)[0]
        with counted_as(layers, passes):
            return _through(layers, (images - self.mean) / self.std)

    def restyle(self, features: Tensor, perturbation: Callable[[Tensor], Tensor]) -> Tensor:
        """Apply a perturbation of B x C x H x W maps to what `before` returned."""
        return perturbation(features)

    def as_map(self, features: Tensor) -> Tensor:
        """What `before` returned, as the B x C x H x W map that a perturbation is given."""
        seen = []

        def keep(maps: Tensor) -> Tensor:
            seen.append(maps)
            return maps

        self.restyle(features, keep)
        return seen[0]

    def after(self, features: Tensor, position: str) -> Tensor:
        """Logits from the features at `position`."""
        return self.classify(self.pool(_through(self._cut(position)[1], features)))

    def _cut(self, position: str) -> tuple[list[nn.Module], list[nn.Module]]:
        stages = self.stages()
        modules = [module for stage in stages.values() for module in stage]
        count = sum(map(len, list(stages.values())[: list(stages).index(position) + 1]))
        return modules[:count], modules[count:]


def _code_of(layer: nn.Module) -> list[object]:
    """What runs in a pass through it."""
    return [type(layer), layer.forward, *layer._forward_pre_hooks.values(), *layer._forward_hooks.values()]


def _package(code: object) -> str:
    function = code.func if isinstance(code, partial) else code
    return str(getattr(function, "__module__", "")).partition(".")[0]


def _through(layers: Sequence[nn.Module], features: Tensor) -> Tensor:
    for layer in layers:
        features = layer(features)
    return features


def _perturbed_output(perturbation: Callable[[Tensor], Tensor], _: nn.Module, __: object, output: Tensor) -> Tensor:
    return perturbation(output)
