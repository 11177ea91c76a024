"""A backbone whose settings choose among many networks."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from sdgbench.models.backbone import Backbone


class NetworkError(Exception):
    """The settings name no network, or one that cannot serve as a backbone at this image size."""


class Outline(NamedTuple):
    """What is known of a network before the size of the images is."""

    image_shape: tuple[int, int]  # that its weights were made for
    patch: int  # the sides of its images are multiples of this
    is_transformer_like: bool  # it has attention or layer norms, as ConvNeXt has too


class Family(Backbone):
    """One class cannot state the positions, traits and cost of many networks, so `member` makes a subclass for each.

    Planning reads that subclass as it reads any backbone, and training builds it.
    """

    strides: ClassVar[dict[str, int]] = {}

    @classmethod
    def completed(cls, settings: Mapping[str, Any], file: Path | None) -> dict[str, Any]:
        """The settings in one spelling, with those that follow from others filled in. `file` is of local weights."""
        raise NotImplementedError

    @classmethod
    def outline(cls, settings: Mapping[str, Any]) -> Outline:
        raise NotImplementedError

    @classmethod
    def member(cls, settings: Mapping[str, Any], image_shape: tuple[int, int]) -> type[Backbone]:
        raise NotImplementedError
