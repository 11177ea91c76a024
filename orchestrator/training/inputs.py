"""The data and the network of a run."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from sdgbench.models.backbone import Backbone
from sdgbench.models.weights import locate
from sdgbench.orchestrator.benchmarks.own_data import OwnData
from sdgbench.orchestrator.data import copies, digests
from sdgbench.orchestrator.data.augmented import GROUPS, Augmented, groups_of
from sdgbench.orchestrator.data.framing import Framing
from sdgbench.orchestrator.data.images import Domain, Fingerprint, ImageSet
from sdgbench.orchestrator.data.joined import JoinedSet
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.evaluation.scores import SOURCE_VAL, Evaluation
from sdgbench.orchestrator.registry import plugins
from sdgbench.orchestrator.registry.catalog import (
    BACKBONES,
    build_backbone,
    build_splits,
    pretrained_weights,
)
from sdgbench.orchestrator.registry.revisions import file_digest
from sdgbench.orchestrator.runs.training_setup import training_setup
from sdgbench.orchestrator.spec import Part, RunSpec
from sdgbench.orchestrator.support.checksums import CHECKSUM
from sdgbench.orchestrator.support.wording import plural
from sdgbench.orchestrator.training import seeding
from sdgbench.orchestrator.training.job import WorkerConfig
from sdgbench.orchestrator.training.repeated_work import NetworkSizes, PretrainedStarts


class Framed(NamedTuple):
    images: ImageSet
    framing: Framing


class Dataset:
    """A benchmark's domains and samples, each read when it is first needed and hashed once."""

    def __init__(
        self,
        part: Part,
        data: Path | None,
        expected: dict[str, dict[str, Fingerprint]] | None = None,
        cache_folder: Path | None = None,
    ) -> None:
        self.splits = build_splits(part)
        self.benchmark = self.splits.benchmark
        if part.data not in ("", self.splits.data_id):
            raise InputError(
                f"the classes or domains of {self.benchmark.title} have changed since planning. Run again."
            )
        if self.benchmark.needs_data:
            if data is None:
                raise InputError(f"{self.benchmark.title} needs --data or SDGBENCH_DATA: the folder that holds it")
            if not data.is_dir():
                raise InputError(f"there is no folder {data}, which --data or SDGBENCH_DATA names")
        self._data = data or Path()
        self._expected, self._cache_folder = expected, cache_folder
        self.domains: dict[str, Domain] = {}
        self._training_set = cache(self._read_training_set)
        self._sample = cache(_sample)
        self._copies = cache(Augmented.of)
        self._test_sets = cache(self._read_test_sets)
        self._unseen_sets = cache(self._read_unseen_sets)
        self._pixel_digests = cache(copies.pixel_digests)
        self._copy_count = cache(self._count_copies)
        self._shots = cache(self._draw_shots)
        self._starts, self.network_sizes = PretrainedStarts(), NetworkSizes()

    def domain(self, name: str) -> Domain:
        if name not in self.domains:
            with self._reading():
                domain = self.splits.read(self._data, name)
                fingerprints = domain.fingerprints()
            if self._expected is not None and self._expected.get(name) != fingerprints:
                raise InputError(f"{self.benchmark.title}'s domain {name} is not the data that the launch found")
            self.domains[name] = domain
        return self.domains[name]

    def left_out(self, sources: tuple[str, ...], target: str) -> str | None:
        """What captions say if some of a user's target images equal the sources'. Raises if all of them do."""
        if not (count := self._copy_count(sources, target)):
            return None
        headings, total = self.benchmark.domains, len(copies.tested_set(self.domain(target)))
        return (
            f"The score on {headings[target]} leaves out {count:,} of its {plural(total, 'image')}, as copies of "
            f"training or validation images of {'+'.join(headings[name] for name in sources)}."
        )

    def whole_size(self, spec: RunSpec, target: str) -> int:
        """How many images it is scored on without `eval_images`."""
        return len(self.test_parts(spec, Evaluation(target, None))[""]["test"])

    def training(self, spec: RunSpec) -> Framed:
        setup = training_setup(spec, self.benchmark)
        recipe = setup.recipe
        if setup.shots:
            return Framed(self._shots(*setup.domains, setup.shots, spec.seed), self.splits.training_framing(recipe))
        parts = self._sources(spec, recipe.train_images)
        share = recipe.batch_size // len(parts)
        for name, part in zip(spec.several, parts, strict=False):
            if len(part) < share and recipe.sampler in ("shuffled", "class-balanced"):
                raise InputError(
                    f"{name} has {plural(len(part), 'training image')}, and a batch takes {share}. Lower batch_size."
                )
        return Framed(JoinedSet.of(parts) if spec.several else parts[0], self.splits.training_framing(recipe))

    def training_copies(self, spec: RunSpec) -> Framed | None:
        """The training set, followed by a copy of it for each group of `recipe.augmented`."""
        groups = groups_of(spec.recipe.settings.get("augmented", "none"))
        if not groups or spec.fine_tuning:
            return None
        parts = self._sources(spec, spec.recipe.settings["train_images"])
        augmented = [self._copies(part, group) for group in groups for part in parts]
        return Framed(JoinedSet.of([*parts, *augmented]), self.training(spec).framing)

    def test_parts(self, spec: RunSpec, evaluation: Evaluation) -> dict[str, dict[str, ImageSet]]:
        """The sets of each part whose scores are averaged: a source, or a group of augmentations on one."""
        seed, names = spec.seed if self.splits.are_by_seed else 0, self.splits.tested(evaluation, spec.sources)
        if not evaluation.is_of_sources and self._copy_count(spec.sources, names[0]):
            return {"": self._unseen_sets(evaluation, names[0], seed, spec.sources)}
        plain = evaluation.unaugmented
        labels = spec.several if evaluation.is_of_sources and spec.several else [""]
        parts = {label: self._test_sets(plain, name, seed) for label, name in zip(labels, names, strict=True)}
        if not evaluation.is_augmented:
            return parts
        return {
            f"{group}/{label}".rstrip("/"): {name: self._copies(images, group) for name, images in sets.items()}
            for group in GROUPS
            for label, sets in parts.items()
        }

    def testing(self, spec: RunSpec, evaluation: Evaluation) -> tuple[dict[str, ImageSet], Framing]:
        parts = self.test_parts(spec, evaluation)
        sets = {
            f"{part}/{name}" if part else name: images for part, own in parts.items() for name, images in own.items()
        }
        framing = self.benchmark.test_framing(
            SOURCE_VAL if evaluation.is_of_sources else evaluation.domain, spec.recipe.settings["image_size"]
        )
        if stated := spec.checkpoint and spec.checkpoint.settings:
            bicubic = stated["interpolation"] == "bicubic"
            framing = framing._replace(crop=stated["crop"] or framing.crop, resize=stated["resize"], bicubic=bicubic)
        return sets, framing

    def backbone(self, spec: RunSpec, weight_files: dict[str, Path], pretrained: bool = True) -> Backbone:
        name = pretrained_weights(spec.backbone)
        start = weights_file(spec, weight_files) if pretrained and name else None
        classes = self.benchmark.class_count(self._sources(spec, None)[0])
        _refuse_replaced(start, name)
        _refuse_damaged_download(start)
        backbone = build_backbone(spec, classes, self.benchmark.normalisation, start)
        _refuse_replaced(start, name)  # while it was being read
        return backbone

    def first_backbone(self, spec: RunSpec, weight_files: dict[str, Path]) -> Backbone:
        """As `backbone`, and sooner if an earlier run had the same one."""
        cls, build = BACKBONES[spec.backbone.name], partial(self.backbone, spec, weight_files)
        # A user's network may draw from other generators, or not survive being copied.
        if cls in plugins.ORIGINS or not vars(cls).get("ordinary_layers") or not pretrained_weights(spec.backbone):
            return build()
        weights = file_digest(str(weights_file(spec, weight_files).resolve()))
        classes = self.benchmark.class_count(self._sources(spec, None)[0])
        return self._starts.get((repr(spec.backbone), weights, classes), build)

    def _sources(self, spec: RunSpec, count: int | None) -> list[ImageSet]:
        return [self._training_set(name, spec.seed, count) for name in spec.sources]

    def _read_training_set(self, name: str, seed: int, count: int | None) -> ImageSet:
        images = self.splits.training_set(name, self.domain(self.splits.as_source(name)), seed)
        return self._sample(images, count)

    def _draw_shots(self, domain: str, shots: int, seed: int) -> ImageSet:
        """The seed decides the images, and more shots include those of fewer."""
        images = self.domain(domain).sets["train"]
        order = torch.randperm(len(images), generator=seeding.generator(seed, "shots", 0)).numpy()
        chosen = [order[images.labels[order] == label][:shots] for label in range(len(self.benchmark.classes))]
        for name, found in zip(self.benchmark.classes, chosen, strict=True):
            if len(found) < shots:
                raise InputError(
                    f"{domain} has {plural(len(found), 'image')} of the class {name}, "
                    f"too few for {plural(shots, 'shot')}"
                )
        return images.subset(np.sort(np.concatenate(chosen)))

    def _read_test_sets(self, evaluation: Evaluation, domain: str, seed: int) -> dict[str, ImageSet]:
        return self.splits.test_sets(evaluation, domain, self.domain(domain), seed)

    def _read_unseen_sets(
        self, evaluation: Evaluation, target: str, seed: int, sources: tuple[str, ...]
    ) -> dict[str, ImageSet]:
        whole = self._test_sets(evaluation._replace(images=None), target, seed)["test"]
        unseen = whole.subset(np.flatnonzero(~self._are_copies(whole, sources, target)))
        return {"test": unseen.sample(evaluation.images)}

    def _count_copies(self, sources: tuple[str, ...], target: str) -> int:
        """The shipped benchmarks are scored on their official test sets, as their papers are."""
        if not isinstance(self.benchmark, OwnData) or target in sources:
            return 0
        return int(self._are_copies(copies.tested_set(self.domain(target)), sources, target).sum())

    def _are_copies(self, images: ImageSet, sources: tuple[str, ...], target: str) -> NDArray[np.bool_]:
        seen = [part for name in sources for part in copies.seen_sets(self.domain(name))]
        with self._reading():
            known = [digest for part in seen for digest in self._pixel_digests(part).tolist()]
            found = np.isin(self._pixel_digests(images), np.array(known, "S32"))
        if found.all():
            raise InputError(
                f"every test image of {target} is a copy of a training or validation image of {'+'.join(sources)}, so "
                f"none is left to score. `sdgbench data check {self.benchmark.name} --data PATH` lists the pairs."
            )
        return found

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            with digests.kept_in(self._cache_folder):
                yield
        except OSError as error:
            raise InputError(f"cannot read {error.filename}: {error.strerror}") from None


def _sample(images: ImageSet, count: int | None) -> ImageSet:
    return images.sample(count)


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


_open: dict[str, tuple[WorkerConfig, Dataset]] = {}


def worker_dataset(spec: RunSpec, worker: WorkerConfig) -> Dataset:
    """The run's dataset, which a reused worker reads only once."""
    key = repr(spec.benchmark)
    if key not in _open or _open[key][0] != worker:
        _open[key] = (
            worker,
            Dataset(spec.benchmark, worker.data, worker.fingerprints.get(spec.dataset), worker.cache.folder),
        )
    return _open[key][1]


def close_datasets() -> None:
    _open.clear()
