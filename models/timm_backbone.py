"""Any network of timm: Wightman, "PyTorch Image Models" (github.com/huggingface/pytorch-image-models).

Every pass is timm's own. `before` stops it at a position. `after` starts it on blank images, skips the modules of the
positions so far, and puts the features in at the last of them. So no architecture needs code here.

At a cut, a map is B x C x H x W whatever the network's own layout, and tokens are B x N x C.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from typing import Annotated, Any, ClassVar, NoReturn, cast

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor, nn

from sdgbench.models import timm_weights
from sdgbench.models.backbone import Backbone, Normalisation, Trait, Weights
from sdgbench.models.family import Family, Outline
from sdgbench.models.norms import counted_as
from sdgbench.models.timm_anatomy import Anatomy, Cut, Shape, anatomy, create, outline, size_argument

_THREE = Field(min_length=3, max_length=3)
_NEW_CLASSIFIER = "new_classifier"


class _Reached(Exception):
    """Ends a pass at a position, with its features."""


class Timm(Family):
    """Any timm model, by default from its own pretrained weights. `list backbones --model NAME` shows its positions.

    The positions are the layers that timm lists as its features, under its names, which count from 0. A layer that
    another path goes around is none, nor is a last block after which only the class token is read. CPerb's default is
    the first map that is 8 times smaller than the image, or `blocks.2` in a transformer of 12 blocks. A perturbation
    gets a transformer's patch tokens on their grid, without the class token and registers.

    The benchmark's image size is rounded to whole patches, and position embeddings are resampled to it. A size that you
    state must be whole patches already. The model's dropout and stochastic depth are off, because CPerb's routes share
    the early layers. A model whose classifier is not one linear layer gets a new one on its pooled features. In CLIP,
    the classifier replaces the projection.

    A model with attention or layer norms has a default recipe of its own, with AdamW.
    If you state `adam` or `sgd` for it, the weight decay is the benchmark's, and with `sgd` so is `head_lr_factor`.

    Args:
        model: The name of the timm model, such as `convnext_tiny.fb_in1k`. The tag after the dot names its weights.
            Without one, timm's default tag is used and recorded.
        weights: Where training starts: the model's own pretrained weights, the name of a Hugging Face model, a local
            file, or `none` for a random start.
        mean: The mean of each colour, by which images in [0, 1] are normalised. `none` means the one that the weights
            expect.
        std: The deviation of each colour, likewise.
    """

    name = "timm"

    anatomy: ClassVar[Anatomy]
    image_shape: ClassVar[Shape]
    net: Any

    def __init__(
        self,
        classes: int,
        normalisation: Normalisation,
        *,
        model: str,
        weights: Weights = timm_weights.OWN,
        mean: Annotated[tuple[float, ...], _THREE] | None = None,
        std: Annotated[tuple[PositiveFloat, ...], _THREE] | None = None,
    ) -> None:
        super().__init__(classes, (mean or normalisation[0], std or normalisation[1]))
        self.net = create(model, classes, self.image_shape)
        if self.anatomy.classifier is None:
            self.net.add_module(_NEW_CLASSIFIER, nn.Linear(self.anatomy.embedding_size, classes))
        if weights is not None:
            timm_weights.load(self.net, weights, self.hub_file, self.anatomy.classifier or _NEW_CLASSIFIER)

    @classmethod
    def completed(cls, settings: Mapping[str, Any], file: Path | None) -> dict[str, Any]:
        model = timm_weights.full_name(settings["model"])
        weights = timm_weights.hub_name(model) if settings["weights"] == timm_weights.OWN else settings["weights"]
        found = {**settings, "model": model, "weights": weights}
        if not (found["mean"] and found["std"]):
            mean, std = timm_weights.normalisation(model, weights, file)
            found |= {"mean": found["mean"] or [*map(float, mean)], "std": found["std"] or [*map(float, std)]}
        return found

    @classmethod
    def outline(cls, settings: Mapping[str, Any]) -> Outline:
        return outline(timm_weights.full_name(settings["model"]))

    @classmethod
    def member(cls, settings: Mapping[str, Any], image_shape: Shape) -> type[Backbone]:
        family: Any = cls  # mypy takes a module's class for unhashable
        return _member(family, timm_weights.full_name(settings["model"]), image_shape)

    @classmethod
    def map_size(cls, position: str, side: int) -> int:
        measured = dict(zip(cls.image_shape, cls.anatomy.cuts[position].grid, strict=True))
        return measured.get(side) or super().map_size(position, side)

    @classmethod
    def group_ends(cls) -> list[str]:
        return _group_ends(cls.anatomy, cls.strides)

    @property
    def classifier(self) -> nn.Linear:
        return cast(nn.Linear, self.net.get_submodule(self.anatomy.classifier or _NEW_CLASSIFIER))

    def stages(self) -> dict[str, Sequence[nn.Module]]:
        """Only the module that ends each: what timm does between them is not all in modules."""
        return {position: self._named([position]) for position in self.strides}

    def convolutions(self) -> list[nn.Module]:
        return self._named(self.anatomy.convolutions)

    def residual_blocks(self) -> list[nn.Module]:
        return self._named(self.anatomy.residual_blocks)

    def attach(self, position: str, perturbation: nn.Module) -> None:
        self.attached.append(perturbation.train(self.training))
        hook = partial(_perturbed_output, perturbation, self.anatomy.cuts[position])
        self.net.get_submodule(position).register_forward_hook(hook)

    def forward(self, images: Tensor) -> Tensor:
        return self.classify(self.embed(images))

    def embed(self, images: Tensor) -> Tensor:
        return self._pooled(self.net.forward_features((images - self.mean) / self.std))

    def before(self, images: Tensor, position: str, passes: int = 1) -> Tensor:
        cut = self.anatomy.cuts[position]
        try:
            with (
                counted_as(self._named(cut.earlier_norms), passes),
                self.net.get_submodule(position).register_forward_hook(_stop),
            ):
                self.net.forward_features((images - self.mean) / self.std)
        except _Reached as reached:
            return _from_own_layout(reached.args[0], cut)
        raise RuntimeError(f"a pass through {self.name} did not reach {position}")

    def restyle(self, features: Tensor, perturbation: Callable[[Tensor], Tensor]) -> Tensor:
        if features.ndim == 4:
            return perturbation(features)
        cut = next(cut for cut in self.anatomy.cuts.values() if cut.shape == features.shape[1:])
        return _restyled_tokens(features, cut.grid, perturbation)

    def after(self, features: Tensor, position: str) -> Tensor:
        return self.classify(self._pooled(self._resumed(features, position)))

    def final_map(self, features: Tensor) -> Tensor:
        return self._resumed(features, list(self.strides)[-1])

    def pool(self, features: Tensor) -> Tensor:
        return self._pooled(self.final_map(features))

    def _pooled(self, last: Tensor) -> Tensor:
        pooled: Tensor = self.net.forward_head(last, pre_logits=True)
        return pooled.flatten(1)

    def _resumed(self, features: Tensor, position: str) -> Tensor:
        """What timm's `forward_features` gives, from the features at `position`."""
        cut, positions = self.anatomy.cuts[position], list(self.strides)
        # A copy, since the next layer may work in place, and other routes read the same features.
        own = _to_own_layout(features.clone(), cut)
        with ExitStack() as undo:
            for name in positions[: positions.index(position) + 1]:
                module = self.net.get_submodule(name)
                module.forward = partial(_blank, features, self.anatomy.cuts[name].shape)
                undo.callback(delattr, module, "forward")
            for norm in self._named(cut.earlier_norms):  # blank images must not enter their statistics
                undo.callback(setattr, norm, "training", norm.training)
                norm.training = False
            undo.enter_context(self.net.get_submodule(position).register_forward_hook(lambda *_: own))
            last: Tensor = self.net.forward_features(self.mean.new_zeros(len(features), 3, *self.image_shape))
        return last

    def _named(self, names: Sequence[str]) -> list[nn.Module]:
        return [self.net.get_submodule(name) for name in names]


@cache
def _member(family: Any, model: str, shape: Shape) -> type[Backbone]:
    found = anatomy(model, shape)
    strides = {position: max(round(shape[0] / cut.grid[0]), 1) for position, cut in found.cuts.items()}
    traits: dict[Trait, object] = {
        "batch norm": found.has_batch_norm,
        "residual blocks": found.residual_blocks,
        "a pooled map": found.pools_a_map,
        "tokens": any(cut.layout != "channels first" for cut in found.cuts.values()),
    }
    size = "".join(f", {name}={value}" for name, value in size_argument(model, shape).items())
    call = f"timm.create_model({model!r}, num_classes={{classes}}{size})"
    if found.classifier is None:
        call += f", whose pre-logits go into the linear layer {_NEW_CLASSIFIER}"
    stated = {
        "__module__": family.__module__,
        "name": model,
        "anatomy": found,
        "image_shape": shape,
        "strides": strides,
        "default_position": _group_ends(found, strides)[0],
        "traits": tuple(trait for trait, has in traits.items() if has),
        "macs_per_pixel": round(found.macs / (shape[0] * shape[1])),
        "megabytes": found.megabytes,
        "plain_model": call,
    }
    return type(family.__name__, (family,), stated)


def _group_ends(found: Anatomy, strides: dict[str, int]) -> list[str]:
    """The positions after the stem or, where all are alike as in a ViT, the quarters of the depth."""
    positions = list(strides)
    if len({cut.shape for cut in found.cuts.values()}) == 1:
        ends = (-(-len(positions) * quarter // 4) for quarter in (1, 2, 3, 4))
        return list(dict.fromkeys(positions[end - 1] for end in ends))
    return [position for position in positions if strides[position] >= 4] or positions


def _stop(_: nn.Module, __: object, output: Tensor) -> NoReturn:
    raise _Reached(output)


def _blank(like: Tensor, shape: tuple[int, ...], *_: object, **__: object) -> Tensor:
    return like.new_zeros(len(like), *shape)


def _from_own_layout(output: Tensor, cut: Cut) -> Tensor:
    return output.permute(0, 3, 1, 2).contiguous() if cut.layout == "channels last" else output


def _to_own_layout(features: Tensor, cut: Cut) -> Tensor:
    return features.permute(0, 2, 3, 1).contiguous() if cut.layout == "channels last" else features


def _restyled_tokens(tokens: Tensor, grid: Shape, perturbation: Callable[[Tensor], Tensor]) -> Tensor:
    """The class token and any registers come first, and stay as they are."""
    first = tokens.shape[1] - grid[0] * grid[1]
    maps = perturbation(tokens[:, first:].mT.unflatten(2, grid).contiguous())
    return torch.cat([tokens[:, :first], maps.flatten(2).mT], dim=1)


def _perturbed_output(
    perturbation: Callable[[Tensor], Tensor], cut: Cut, _: nn.Module, __: object, output: Tensor
) -> Tensor:
    if cut.layout == "tokens":
        return _restyled_tokens(output, cut.grid, perturbation)
    return _to_own_layout(perturbation(_from_own_layout(output, cut)), cut)
