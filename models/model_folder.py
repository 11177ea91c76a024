"""A model's folder, as timm and Hugging Face's transformers save it, and what its configuration says."""

import re
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, PositiveFloat, PositiveInt, ValidationError

from sdgbench.models.weights import WeightsError

HUB_FILES = ("model.safetensors", "pytorch_model.bin")  # whose folder is the model's own

_Channels = tuple[float, float, float]
# Arguments of a timm model that change no prediction, or that show in the names and shapes of its tensors.
_HARMLESS = re.compile(r"(\w*drop\w*|img_size|num_classes|in_chans)=|global_pool=(avg|token|map)$")
# transformers describes ImageNet's classes in words, in the usual order. The benchmark names them by their synsets.
_FIRST_OF_IMAGENET = ["tench, Tinca tinca", "goldfish, Carassius auratus"]
_PILLOW_FILTERS = {2: "bilinear", 3: "bicubic"}


class Configuration(NamedTuple):
    """None stands for what it does not say."""

    classes: list[str] | None = None  # in the order of the outputs
    image_shape: tuple[int, int] | None = None
    resize: int | None = None  # the shorter side, before a centre crop
    interpolation: Literal["bilinear", "bicubic"] | None = None
    normalisation: tuple[_Channels, _Channels] | None = None
    timm_model: str | None = None
    timm_arguments: tuple[str, ...] = ()  # with which that model was built otherwise than by default


class _Inputs(BaseModel):
    """timm's `pretrained_cfg`."""

    input_size: tuple[int, PositiveInt, PositiveInt] | None = None
    mean: _Channels | None = None
    std: _Channels | None = None
    crop_pct: PositiveFloat | None = None
    crop_mode: str = "center"
    interpolation: str | None = None


class _Model(_Inputs):
    """`config.json`, in which older versions of timm keep the inputs at the top."""

    architecture: str | None = None
    model_args: dict[str, Any] = {}
    label_names: list[str | int] | dict[int, str | int] | None = None
    id2label: dict[int, str | int] | None = None
    pretrained_cfg: _Inputs | None = None


class _Preprocessor(BaseModel):
    """transformers' `preprocessor_config.json`."""

    image_mean: _Channels | None = None
    image_std: _Channels | None = None
    size: PositiveInt | dict[str, PositiveInt | None] | None = None
    crop_size: PositiveInt | dict[str, PositiveInt | None] | None = None
    do_center_crop: bool | None = None
    crop_pct: PositiveFloat | None = None
    resample: int | None = None


def weights_in(path: Path) -> Path:
    """The file itself, or the one that a model's folder has."""
    if not path.is_dir():
        return path
    for name in HUB_FILES:
        if (path / name).is_file():
            return path / name
    raise WeightsError(f"the folder {path} has no {' or '.join(HUB_FILES)}. Name the file with the weights.")


def configuration_beside(file: Path) -> Configuration:
    if file.name not in HUB_FILES:
        return Configuration()
    model, preprocessor = _Model(), None
    try:
        if (stated := file.with_name("config.json")).is_file():
            model = _Model.model_validate_json(stated.read_bytes())
        if (stated := file.with_name("preprocessor_config.json")).is_file():
            preprocessor = _Preprocessor.model_validate_json(stated.read_bytes())
    except OSError as error:
        raise WeightsError(f"cannot read {stated}: {error.strerror}") from None
    except ValidationError as error:
        first = error.errors()[0]
        raise WeightsError(f"cannot read {stated}: {' '.join(map(str, [*first['loc'][:2], first['msg']]))}") from None
    inputs = _as_timms(preprocessor) if preprocessor else model.pretrained_cfg or model
    shape = inputs.input_size[1:] if inputs.input_size else None
    is_cropped = inputs.crop_mode == "center" and shape and shape[0] == shape[1]
    return Configuration(
        _classes(model.label_names or model.id2label),
        shape,
        int(shape[0] / inputs.crop_pct) if is_cropped and shape and inputs.crop_pct else None,
        "bicubic" if inputs.interpolation == "bicubic" else "bilinear" if inputs.interpolation == "bilinear" else None,
        (inputs.mean, inputs.std) if inputs.mean and inputs.std else None,
        model.architecture,
        tuple(name for name, value in model.model_args.items() if not _HARMLESS.match(f"{name}={value}")),
    )


def _classes(labels: list[str | int] | dict[int, str | int] | None) -> list[str] | None:
    """transformers calls the classes LABEL_0 and so on, unless it is given their names."""
    names = (
        [str(labels[number]) for number in sorted(labels)] if isinstance(labels, dict) else [*map(str, labels or ())]
    )
    if len(names) == 1000 and names[:2] == _FIRST_OF_IMAGENET:
        return None
    return None if all(name == f"LABEL_{number}" for number, name in enumerate(names)) else names


def _as_timms(stated: _Preprocessor) -> _Inputs:
    shape, share = _shape(stated.size), stated.crop_pct
    if shape and stated.do_center_crop and (cropped := _shape(stated.crop_size)):
        shape, share = cropped, cropped[0] / (shape[0] + 0.5)  # which is rounded down again
    elif shape and shape[0] >= 384:
        share = None  # the processor of its ResNet and ConvNeXt crops only smaller images
    return _Inputs(
        input_size=(3, *shape) if shape else None,
        mean=stated.image_mean,
        std=stated.image_std,
        crop_pct=share,
        interpolation=_PILLOW_FILTERS.get(stated.resample or 0),
    )


def _shape(size: int | dict[str, int | None] | None) -> tuple[int, int] | None:
    sides = size if isinstance(size, dict) else {"shortest_edge": size}
    height, width = (sides.get(name) or sides.get("shortest_edge") for name in ("height", "width"))
    return (height, width) if height and width else None
