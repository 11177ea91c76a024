"""ViT-B/16, from Dosovitskiy et al., "An Image is Worth 16x16 Words" (ICLR 2021), as timm builds it.

At a cut, tokens are B x rows x (1 + columns) x C: the patches on their grid, after a column that repeats the class
token. The tensor thus carries the shape of its grid, which a sequence of tokens would lose.
"""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Literal, cast

import torch
from torch import Tensor, nn

from sdgbench.models import weights as pretrained
from sdgbench.models.backbone import IMAGENET, Backbone, Normalisation, Trait, Weights
from sdgbench.models.expected_inputs import Expected, expected_normalisation, expected_of_name

# The benchmark's normalisation would shift the inputs that the weights expect.
NORMALISATIONS: dict[str, Normalisation] = {"half": ((0.5, 0.5, 0.5), (0.5, 0.5, 0.5)), "imagenet": IMAGENET}
# The default checkpoint's value; timm's is 1e-6. It cannot follow the file's format, since stored weights are loaded
# again without the file that they started from.
LAYER_NORM_EPS = 1e-12


class ViT(Backbone):
    """ViT-B/16 at any image size, by default from Google's ImageNet weights.

    A ViT has tokens and no feature map. For a perturbation, we lay the patch tokens on their grid and leave the class
    token aside. CPerb's paper does not say how it does this, so such a row has the mark ‡. The layer norms have an
    epsilon of 1e-12 with all weights, which is the value of Google's.

    Args:
        input_normalisation: What the weights expect. `half` is a mean and a deviation of 0.5, as for Google's weights.
            DINO, MAE and DeiT expect `imagenet`.
    """

    name = "vit"
    # No `block12`: after it only the class token is read, so perturbing the patches would change nothing.
    strides: ClassVar = dict.fromkeys(["embed", *(f"block{number}" for number in range(1, 12))], 16)
    default_position = "block3"
    traits: ClassVar[tuple[Trait, ...]] = ("tokens",)
    ordinary_layers = True
    megabytes = 343
    macs_per_pixel = 350_000  # at 224 px; attention's share grows with the image
    plain_model = (
        "timm.create_model('vit_base_patch16_224', num_classes={classes}, dynamic_img_size=True, dynamic_img_pad=True, "
        f"norm_layer=functools.partial(torch.nn.LayerNorm, eps={LAYER_NORM_EPS}))"
    )

    net: Any

    def __init__(
        self,
        classes: int,
        normalisation: Normalisation,
        *,
        weights: Weights = "google/vit-base-patch16-224",
        input_normalisation: Literal["half", "imagenet"] = "half",
    ) -> None:
        # Importing timm takes seconds, which planning should not pay.
        from timm import create_model

        super().__init__(classes, NORMALISATIONS[input_normalisation])
        self._perturbations: dict[str, list[nn.Module]] = {position: [] for position in self.strides}
        self.net = create_model(
            "vit_base_patch16_224",
            num_classes=classes,
            dynamic_img_size=True,
            dynamic_img_pad=True,
            norm_layer=partial(nn.LayerNorm, eps=LAYER_NORM_EPS),
        )
        if weights is not None:
            pretrained.load_all_but_head(self.net, pretrained.read(weights, self.hub_file), "head", weights)
            if input_normalisation == "half":
                _refuse_other_inputs(pretrained.locate(weights, self.hub_file))

    @classmethod
    def group_ends(cls) -> list[str]:
        """Quarters of the depth."""
        return ["block3", "block6", "block9", "block11"]

    @property
    def classifier(self) -> nn.Linear:
        return cast(nn.Linear, self.net.head)

    def stages(self) -> dict[str, Sequence[nn.Module]]:
        """Blocks pass sequences of tokens, so these are run by `before` and `after`, which convert only at the cut."""
        modules = [self.net.patch_embed, *self.net.blocks[:-1]]
        return {position: [module] for position, module in zip(self.strides, modules, strict=True)}

    def before(self, images: Tensor, position: str, passes: int = 1) -> Tensor:
        patches = self.net.patch_embed((images - self.mean) / self.std)  # B x rows x columns x C
        rows = patches.shape[1]
        tokens = self._perturbed(self.net._pos_embed(patches), rows, "embed")
        return _grid(self._blocks(tokens, rows, "embed", position), rows)

    def attach(self, position: str, perturbation: nn.Module) -> None:
        # A hook on a block would see a sequence, and not know its grid.
        self._perturbations[position].append(perturbation)
        self.attached.append(perturbation.train(self.training))

    def restyle(self, features: Tensor, perturbation: Callable[[Tensor], Tensor]) -> Tensor:
        patches = perturbation(features[:, :, 1:].permute(0, 3, 1, 2).contiguous())
        return torch.cat([features[:, :, :1], patches.permute(0, 2, 3, 1)], dim=2)

    def after(self, features: Tensor, position: str) -> Tensor:
        tokens = self._blocks(_sequence(features), features.shape[1], position, list(self.strides)[-1])
        return self.classify(self._class_token(tokens))

    def pool(self, features: Tensor) -> Tensor:
        return self._class_token(_sequence(features))

    def _blocks(self, tokens: Tensor, rows: int, start: str, end: str) -> Tensor:
        """The tokens at one position, from those at an earlier one."""
        positions = list(self.strides)
        for index in range(positions.index(start), positions.index(end)):
            tokens = self._perturbed(self.net.blocks[index](tokens), rows, positions[index + 1])
        return tokens

    def _perturbed(self, tokens: Tensor, rows: int, position: str) -> Tensor:
        for perturbation in self._perturbations[position]:
            tokens = _sequence(self.restyle(_grid(tokens, rows), perturbation))
        return tokens

    def _class_token(self, tokens: Tensor) -> Tensor:
        """The final class token, from the tokens at the last position."""
        token: Tensor = self.net.norm(self.net.blocks[-1](tokens)[:, 0])
        return token


def own_normalisation(weights: str, file: Path | None) -> str | None:
    """The `input_normalisation` that a file or a Hugging Face model expects, if that can be told without a download."""
    if file is None and weights.startswith("google/vit-"):
        return "half"
    expected = expected_normalisation(file) if file else expected_of_name(weights.rpartition("/")[2])
    return _named(expected, str(file or weights)) if expected else None


def _refuse_other_inputs(file: Path) -> None:
    """The file cannot replace the setting, as stored weights are loaded without it."""
    if (expected := expected_normalisation(file)) and _named(expected, str(file)) != "half":
        raise pretrained.WeightsError(
            f"{_expects(expected, str(file))}, but vit.input_normalisation is half (0.5). "
            "Add --set vit.input_normalisation=imagenet."
        )


def _named(expected: Expected, weights: str) -> str:
    for name, normalisation in NORMALISATIONS.items():
        if _same(expected.normalisation, normalisation):
            return name
    raise pretrained.WeightsError(
        f"{_expects(expected, weights)}, and vit has only half and imagenet. The backbone timm takes any."
    )


def _expects(expected: Expected, weights: str) -> str:
    mean, std = map(list, expected.normalisation)
    return f"the weights {weights} expect the mean {mean} and the deviation {std}, according to {expected.evidence}"


def _same(one: Normalisation, other: Normalisation) -> bool:
    return torch.allclose(torch.tensor(one), torch.tensor(other), atol=1e-3)


def _grid(tokens: Tensor, rows: int) -> Tensor:
    class_column = tokens[:, None, :1].expand(-1, rows, -1, -1)
    return torch.cat([class_column, tokens[:, 1:].unflatten(1, (rows, -1))], dim=2)


def _sequence(features: Tensor) -> Tensor:
    return torch.cat([features[:, 0, :1], features[:, :, 1:].flatten(1, 2)], dim=1)
