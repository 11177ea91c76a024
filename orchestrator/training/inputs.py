"""The data and the network of a run."""

import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from sdgbench.models.backbone import Backbone
from sdgbench.models.weights import locate
from sdgbench.orchestrator.data.framing import Framing
from sdgbench.orchestrator.data.images import Domain, Fingerprint, ImageSet
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.evaluation.scores import SOURCE_VAL, Evaluation
from sdgbench.orchestrator.planning.assignments import CHECKSUM
from sdgbench.orchestrator.planning.catalog import (
    BACKBONES,
    BENCHMARKS,
    build_backbone,
    pretrained_weights,
)
from sdgbench.orchestrator.planning.revisions import file_digest
from sdgbench.orchestrator.planning.spec import Part, RunSpec
from sdgbench.orchestrator.planning.training_setup import training_setup
from sdgbench.orchestrator.training import seeding
from sdgbench.orchestrator.training.job import WorkerConfig


class Framed(NamedTuple):
    images: ImageSet
    framing: Framing


class Dataset:
    """A benchmark's domains and samples, each read when it is first needed and hashed once."""

    def __init__(
        self, part: Part, data: Path | None, expected: dict[str, dict[str, Fingerprint]] | None = None
    ) -> None:
        self.benchmark = BENCHMARKS.build(part)
        if self.benchmark.needs_data:
            if data is None:
                raise InputError(f"{self.benchmark.title} needs --data or SDGBENCH_DATA: the folder that holds it")
            if not data.is_dir():
                raise InputError(f"there is no folder {data}, which --data or SDGBENCH_DATA names")
        self._data = data or Path()
        self._expected = expected
        self.domains: dict[str, Domain] = {}
        self._sample = cache(ImageSet.sample)
        self._test_sets = cache(self._read_test_sets)
        self._shots = cache(self._draw_shots)

    def domain(self, name: str) -> Domain:
        if name not in self.domains:
            try:
                domain = self.benchmark.read(self._data, name)
                fingerprints = domain.fingerprints()
            except OSError as error:
                raise InputError(f"cannot read {error.filename}: {error.strerror}") from None
            if self._expected is not None and self._expected.get(name) != fingerprints:
                raise InputError(f"{self.benchmark.title}'s domain {name} is not the data that the launch found")
            self.domains[name] = domain
        return self.domains[name]

    def training(self, spec: RunSpec) -> Framed:
        setup = training_setup(spec, self.benchmark)
        if setup.shots:
            images = self._shots(setup.domain, setup.shots, spec.seed)
        else:
            images = self._sample(self._whole_source(spec), setup.recipe.train_images)
        return Framed(images, self.benchmark.training_framing(setup.recipe))

    def testing(self, spec: RunSpec, evaluation: Evaluation) -> tuple[dict[str, ImageSet], Framing]:
        seed = spec.seed if self.benchmark.splits_by_seed else 0
        sets = self._test_sets(evaluation, domain_of(evaluation, spec), seed)
        framing = self.benchmark.test_framing(evaluation.domain, spec.recipe.settings["image_size"])
        if stated := spec.checkpoint and spec.checkpoint.settings:
            bicubic = stated["interpolation"] == "bicubic"
            framing = framing._replace(crop=stated["crop"] or framing.crop, resize=stated["resize"], bicubic=bicubic)
        return sets, framing

    def backbone(self, spec: RunSpec, weight_files: dict[str, Path], pretrained: bool = True) -> Backbone:
        name = pretrained_weights(spec.backbone)
        start = weights_file(spec, weight_files) if pretrained and name else None
        classes = self.benchmark.class_count(self._whole_source(spec))
        _refuse_replaced(start, name)
        _refuse_damaged_download(start)
        backbone = build_backbone(spec, classes, self.benchmark.normalisation, start)
        _refuse_replaced(start, name)  # while it was being read
        return backbone

    def _whole_source(self, spec: RunSpec) -> ImageSet:
        return self.benchmark.training_set(self.domain(spec.source), spec.seed)

    def _draw_shots(self, domain: str, shots: int, seed: int) -> ImageSet:
        """The seed decides the images, and more shots include those of fewer."""
        images = self.domain(domain).sets["train"]
        order = torch.randperm(len(images), generator=seeding.generator(seed, "shots", 0)).numpy()
        chosen = [order[images.labels[order] == label][:shots] for label in range(len(self.benchmark.classes))]
        for name, found in zip(self.benchmark.classes, chosen, strict=True):
            if len(found) < shots:
                raise InputError(f"{domain} has {len(found)} images of the class {name}, too few for {shots} shots")
        return images.subset(np.sort(np.concatenate(chosen)))

    def _read_test_sets(self, evaluation: Evaluation, domain: str, seed: int) -> dict[str, ImageSet]:
        return self.benchmark.test_sets(evaluation, self.domain(domain), seed)


def weights_file(spec: RunSpec, files: dict[str, Path]) -> Path:
    """The pretrained weights on this machine. Another node's hub cache need not lie where the driver's does."""
    name = str(pretrained_weights(spec.backbone))
    at_hand = name in files and (name.startswith(CHECKSUM) or files[name].exists())
    return locate(str(files[name]) if at_hand else name, BACKBONES[spec.backbone.name].hub_file).absolute()


def has_checksum(file: Path, name: str) -> bool:
    """Whether it holds the weights that a `sha256:` name means. It is hashed again only once it has changed."""
    return file_digest(str(file)) == name


def _refuse_replaced(file: Path | None, name: str | None) -> None:
    if file and name and name.startswith(CHECKSUM) and not has_checksum(file, name):
        raise InputError(
            f"the weights in {file} have changed since the runs were planned with {name}. "
            "Put the earlier file back, or plan again."
        )


def _refuse_damaged_download(file: Path | None) -> None:
    """Hugging Face's cache names a large file by its SHA-256, and does not check it when it is read."""
    blob = file.resolve() if file else Path()
    is_download = blob.parent.name == "blobs" and re.fullmatch("[0-9a-f]{64}", blob.name)
    if is_download and not has_checksum(blob, CHECKSUM + blob.name):
        raise InputError(f"the downloaded weights {blob} are damaged. Delete that file, to have it fetched again.")


def pretrained_checksum(spec: RunSpec, files: dict[str, Path]) -> dict[str, str]:
    """As a tag, since a hub name may come to mean another file. A fine-tuned run's is on its parent."""
    if spec.parent or not pretrained_weights(spec.backbone):
        return {}
    return {"pretrained_checksum": str(file_digest(str(weights_file(spec, files).resolve())))}


def domain_of(evaluation: Evaluation, spec: RunSpec) -> str:
    return spec.source if evaluation.domain == SOURCE_VAL else evaluation.domain


_open: dict[str, tuple[WorkerConfig, Dataset]] = {}


def worker_dataset(spec: RunSpec, worker: WorkerConfig) -> Dataset:
    """The run's dataset, which a reused worker reads only once."""
    key = repr(spec.benchmark)
    if key not in _open or _open[key][0] != worker:
        _open[key] = worker, Dataset(spec.benchmark, worker.data, worker.fingerprints.get(spec.dataset))
    return _open[key][1]


def close_datasets() -> None:
    _open.clear()
