"""What a file from `sdgbench export` says about itself."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Json, PositiveInt, TypeAdapter, ValidationError
from safetensors import SafetensorError, safe_open

from sdgbench.orchestrator.benchmarks.base import Benchmark
from sdgbench.orchestrator.benchmarks.own_data import OwnData
from sdgbench.orchestrator.data.framing import Framing
from sdgbench.orchestrator.data.image_transform import Transform
from sdgbench.orchestrator.errors import InputError, choose, located
from sdgbench.orchestrator.methods.erm import ERM
from sdgbench.orchestrator.registry.catalog import BACKBONES, BENCHMARKS, METHODS, PERTURBATIONS, Catalog, build_splits
from sdgbench.orchestrator.registry.revisions import revision
from sdgbench.orchestrator.registry.settings import declared
from sdgbench.orchestrator.spec import Part, RunSpec

PLAIN_METHOD = Part(ERM.name, ERM.revision)


@dataclass(frozen=True)
class Origin:
    """The run that an export is of."""

    spec: RunSpec
    scale: str
    eval_images: PositiveInt | None
    is_plain: bool  # whether its method leaves the backbone's predictions alone
    is_ordinary: bool  # whether batch norm was folded for scoring, which changes how sums are rounded
    # The files of 0.1.0 lack the rest.
    precision: str = ""
    transform: Transform | None = None

    def as_text(self) -> str:
        return TypeAdapter(Origin).dump_json(self).decode()

    def network_spec(self, file: Path) -> RunSpec:
        """With only the parts that build the network, checked like any other input."""
        spec = self.spec
        with located(str(file)):
            method = PLAIN_METHOD if self.is_plain else _checked(METHODS, spec.method)
            features = () if self.is_plain else tuple(_checked(PERTURBATIONS, part) for part in spec.features)
            return replace(spec, backbone=_checked(BACKBONES, spec.backbone), method=method, features=features)


def transform_of(spec: RunSpec, shape: tuple[int, int]) -> Transform:
    """As the benchmark prepares test images of the run's source."""
    cls, framing = BENCHMARKS.classes.get(spec.benchmark.name, Benchmark), Framing(*shape)
    # A benchmark is built only if it has a framing of its own, since a user's images may be gone.
    if cls.test_framing is not Benchmark.test_framing:
        framing = build_splits(spec.benchmark).benchmark.test_framing(
            spec.sources[0], spec.recipe.settings["image_size"]
        )
    return Transform(framing, issubclass(cls, OwnData))


class Metadata(BaseModel):
    """Other programs write none of it."""

    image_shape: Json[tuple[PositiveInt, PositiveInt]] | None = None
    classes: Json[list[str]] | None = None
    origin: Json[Origin] | None = None


def read_metadata(file: Path) -> Metadata:
    if file.suffix.lower() != ".safetensors":
        return Metadata()
    try:
        with safe_open(file, "pt") as opened:
            stated = opened.metadata() or {}
        return Metadata.model_validate(stated if {"run", "image_shape"} <= stated.keys() else {})
    except (OSError, SafetensorError) as error:
        raise InputError(f"cannot read the weights in {file}: {error}") from None
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"the {first['loc'][0]} in the metadata of {file} is damaged: {first['msg']}") from None


def _checked(catalog: Catalog[Any], stored: Part) -> Part:
    cls = catalog[stored.name]
    known = declared(cls)

    def parsed(values: dict[str, Any]) -> dict[str, Any]:
        return {name: known[choose(f"setting of {cls.name}", name, known)].parse(v) for name, v in values.items()}

    settings, outside = parsed(stored.settings), parsed(stored.outside)
    return replace(stored, revision=revision(cls, settings), settings=settings, outside=outside)
