"""The data and the network of a run."""

import json
from dataclasses import asdict
from functools import cache
from pathlib import Path

from models.backbone import Backbone
from orchestrator.data.images import Dataset, ImageSet
from orchestrator.errors import InputError
from orchestrator.evaluation.scores import Evaluation
from orchestrator.planning.catalog import BACKBONES, BENCHMARKS
from orchestrator.planning.plan import PlannedRun
from orchestrator.planning.spec import Part, RunSpec
from orchestrator.training.job import Site


def site_dataset(spec: RunSpec, site: Site) -> Dataset:
    """The run's dataset, which a reused worker reads only once."""
    dataset = _read(json.dumps(asdict(spec.benchmark)), site.data)
    expected = site.fingerprints.get(spec.benchmark.name)
    if expected is not None and dataset.fingerprints() != expected:
        raise InputError(f"the data in {site.data} changed after the launch")
    return dataset


def training_images(spec: RunSpec, dataset: Dataset) -> tuple[ImageSet, int]:
    """The images, and the size at which they are decoded."""
    size = BENCHMARKS.build(spec.benchmark).training_size(spec.recipe.settings["image_size"])
    return dataset.sets[f"{spec.source}/train"], size


def evaluation_images(run: PlannedRun, dataset: Dataset) -> dict[Evaluation, tuple[ImageSet, int]]:
    size = run.spec.recipe.settings["image_size"]
    return {e: (dataset.sample(e.set_name(run.spec.source), e.images), size) for e in run.evaluations}


def build_backbone(spec: RunSpec, weight_files: dict[str, Path], pretrained: bool = True) -> Backbone:
    benchmark = BENCHMARKS[spec.benchmark.name]
    located: dict[str, str | None] = {}
    if weights := spec.backbone.settings.get("weights"):
        located["weights"] = str(weight_files.get(weights, weights)) if pretrained else None
    return BACKBONES.build(spec.backbone, len(benchmark.classes), benchmark.normalisation, **located)


@cache
def _read(benchmark: str, data: Path | None) -> Dataset:
    return BENCHMARKS.build(Part(**json.loads(benchmark))).read(data)
