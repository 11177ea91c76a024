"""Rows that score models which were trained elsewhere. Each file is a run that trains nothing."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sdgbench.models.expected_inputs import expected_normalisation
from sdgbench.models.model_folder import Configuration, configuration_beside
from sdgbench.models.timm_backbone import Timm
from sdgbench.orchestrator.benchmarks.base import Benchmark
from sdgbench.orchestrator.benchmarks.splits import Splits
from sdgbench.orchestrator.data.folders import bare
from sdgbench.orchestrator.errors import InputError, located
from sdgbench.orchestrator.evaluation.checkpoint_settings import Checkpoint
from sdgbench.orchestrator.planning.expand.resolve import Resolved, last, settings_of
from sdgbench.orchestrator.planning.expand.sources import Sources, named_sources
from sdgbench.orchestrator.planning.sweep.assignments import Assignment, reached
from sdgbench.orchestrator.planning.sweep.checkpoint_files import CheckpointFile
from sdgbench.orchestrator.registry.catalog import as_input_errors
from sdgbench.orchestrator.runs.exports import PLAIN_METHOD, Metadata, read_metadata
from sdgbench.orchestrator.spec import Part, RunSpec
from sdgbench.orchestrator.support.wording import some_names

UNTRAINED = Assignment("method", PLAIN_METHOD.name, "a checkpoint")

_MOST_REORDERED = 1000  # classes, since MLflow keeps 8,000 characters of a spec


def as_checkpoint(resolved: Resolved, files: Sequence[CheckpointFile], stated: Sequence[Assignment]) -> Resolved:
    """The row as a whole. Its id changes with any of its files."""
    settings = settings_of("checkpoint", Checkpoint, stated)
    with located(files[0].where):
        Checkpoint(**settings)
    part = Part(Checkpoint.name, Checkpoint.revision, settings | {"files": [[f.source, f.checksum] for f in files]})
    spec = replace(resolved.spec, method=PLAIN_METHOD, features=(), fine_tuning=None, checkpoint=part)
    parts = resolved.parts | {("checkpoint", Checkpoint.name)}
    return replace(resolved, spec=spec, parts=parts, readout=resolved.readout._replace(average=None))


@dataclass(frozen=True)
class CheckpointRow:
    spec: RunSpec  # from `as_checkpoint`
    files: Sequence[CheckpointFile]
    own: Sequence[Assignment]  # the row's and those of --set, which count for more than what a file says
    splits: Splits

    @property
    def benchmark(self) -> Benchmark:
        return self.splits.benchmark

    def specs(self, sources: Mapping[str, Sources], seeds: Sequence[int]) -> dict[tuple[int, str], RunSpec]:
        """By seed and source. A source's files stand for the table's first seeds, in order."""
        by_source: dict[str, list[RunSpec]] = {source: [] for source in sources}
        for file in self.files:
            with located(file.where):
                metadata = read_metadata(file.path)
                source = self._source(file, metadata, list(sources))
                if source in by_source:
                    seed = seeds[min(len(by_source[source]), len(seeds) - 1)]
                    by_source[source].append(self._spec(file, metadata, sources[source], seed))
        return {
            (seed, source): spec for source in sources for seed, spec in zip(seeds, by_source[source], strict=False)
        }

    def trained_on(self, sources: Sequence[str]) -> dict[Path, str]:
        """The source of each file."""
        return {file.path: self._source(file, read_metadata(file.path), sources) for file in self.files}

    def _source(self, file: CheckpointFile, metadata: Metadata, sources: Sequence[str]) -> str:
        """A model that is taken for another source's would be tested on the domain that it was trained on."""
        origin = metadata.origin.spec if metadata.origin else None
        known = origin.source if origin and self.splits.sizes.keys() >= set(origin.sources) else None
        if file.source is not None:
            source = "+".join(named_sources(self.splits, file.source))
            if known not in (None, source):
                raise InputError(f"{file.path} was trained on {known}, and not on {source}")
            return source
        if known is None and len(sources) > 1:
            raise InputError(
                f"{file.path.name} does not say which of {', '.join(sources)} it was trained on. "
                f"In a sweep, write `checkpoint: {{{sources[0]}: {file.path.name}}}`. To `score`, say with --source."
            )
        return known or sources[0]

    def _spec(self, file: CheckpointFile, metadata: Metadata, sources: Sources, seed: int) -> RunSpec:
        assert self.spec.checkpoint is not None
        stated, spec, origin = self.spec.checkpoint.settings, self.spec, metadata.origin
        # A table's precision is no part of a checkpoint's id, so it must not reach its scores.
        precision = origin.spec.recipe.settings.get("precision", "auto") if origin else "auto"
        recipe: dict[str, Any] = spec.recipe.settings | {"precision": precision}
        with as_input_errors():
            beside = configuration_beside(file.path)
            expected = None if stated["mean"] else expected_normalisation(file.path)
        if (shape := metadata.image_shape or beside.image_shape) and not self._states("recipe", "image_size"):
            recipe["image_size"] = shape[0]
        if origin:
            network = origin.network_spec(file.path)
            self._refuse_other_backbone(file.path, network.backbone)
            spec = replace(spec, backbone=network.backbone, method=network.method, features=network.features)
            # The batch decides the layout in memory, and so how sums are rounded.
            batch = {name: network.recipe.settings.get(name, 1) for name in ("batch_size", "accumulate")}
            recipe |= batch | {"replicas": 1}
        elif beside.timm_model and not last("backbone", self.own):
            spec = replace(spec, backbone=_timm_backbone(file.path, beside))
        names = stated["classes"] or metadata.classes or beside.classes
        mean, std = expected.normalisation if expected else (stated["mean"], stated["std"])
        settings = {
            "file": file.checksum,
            "mean": list(mean),  # empty for the backbone's own
            "std": list(std),
            **self._framing(stated, beside, recipe["image_size"]),
            "order": self._order(file.path, names) if names and self.benchmark.task == "classification" else [],
            "names_classes": bool(names),
            "entry": stated["entry"],
            "folds": origin is None or origin.is_ordinary,
        }
        # Some benchmarks split by the seed, and a protocol's splits are also those of other programs.
        split_seed = origin.spec.seed if origin else seed if spec.protocol else 0
        return replace(
            spec.on(sources, split_seed),
            recipe=replace(spec.recipe, settings=recipe),
            checkpoint=Part(Checkpoint.name, Checkpoint.revision, settings, outside={"path": str(file.path)}),
        )

    def _states(self, role: str, name: str) -> bool:
        return any((role, name) in reached(each.key) for each in self.own)

    def _refuse_other_backbone(self, file: Path, exported: Part) -> None:
        named = last("backbone", self.own)
        if named and named.value != exported.name:
            raise InputError(f"{file} holds the backbone {exported.name}, and not {named.value}")
        for each in self.own:
            owner = each.owners.get(("backbone", exported.name))
            if owner and owner.kind != "weights" and self.spec.backbone.name == exported.name:
                # As resolved, since a timm model has a short name and a full one.
                wanted = self.spec.backbone.settings.get(owner.setting.name)
                if (value := exported.settings.get(owner.setting.name, wanted)) != wanted:
                    raise InputError(f"{file} holds a network whose {owner.key} is {value}, and not {each.value}")

    def _framing(self, stated: dict[str, Any], beside: Configuration, size: int) -> dict[str, Any]:
        if beside.interpolation and not self._states("checkpoint", "interpolation"):
            stated = stated | {"interpolation": beside.interpolation}
        may_crop = self.benchmark.task == "classification" and stated["crop"] != "whole" and not stated["resize"]
        if may_crop and beside.resize and beside.image_shape:
            stated = stated | {"resize": max(beside.resize * size // beside.image_shape[0], size)}
        crop, resize = "centre" if stated["resize"] else stated["crop"], stated["resize"]
        if crop == "centre" and self.benchmark.task != "classification":
            raise InputError(f"{self.benchmark.name} is scored on whole images, so they cannot be cropped")
        if resize and resize < size:
            raise InputError(f"a crop of image_size {size} does not fit into checkpoint.resize {resize}")
        return {"crop": crop, "resize": resize, "interpolation": stated["interpolation"]}

    def _order(self, file: Path, names: Sequence[str]) -> list[int]:
        """The model's output for each of the benchmark's classes; empty if they are in order."""
        ours = list(self.benchmark.classes)
        spelling = str if set(names) == set(ours) else bare
        places = {spelling(name): place for place, name in enumerate(names)}
        order = [places.get(spelling(name), -1) for name in ours]
        if sorted(order) != list(range(len(names))):
            raise InputError(
                f"{file} has {len(names):,} classes ({some_names(names)}), and {self.benchmark.title} has "
                f"{len(ours):,} ({some_names(ours)}). If only their names differ, list {self.benchmark.title}'s in the "
                "order of the model's outputs as checkpoint.classes."
            )
        if order != sorted(order) and len(order) > _MOST_REORDERED:
            raise InputError(f"{file} has its classes in another order, and at most {_MOST_REORDERED:,} are reordered")
        return [] if order == sorted(order) else order


def _timm_backbone(file: Path, beside: Configuration) -> Part:
    if beside.timm_arguments:
        raise InputError(
            f"the model in {file.parent} was built with {', '.join(beside.timm_arguments)}, which the backbone timm "
            "does not take. Name a backbone that builds it."
        )
    with as_input_errors():
        settings = Timm.completed({"model": beside.timm_model, "weights": None, "mean": None, "std": None}, None)
    return Part(Timm.name, Timm.revision, settings)


def describe_row(label: str, specs: Sequence[RunSpec], files: int, benchmark: Benchmark) -> str:
    counts = sorted(set(Counter(spec.source for spec in specs).values()))
    models = f"{' or '.join(map(str, counts))} model{'s' * (counts != [1])} for a source, in place of seeds"
    shown = f" ({len(specs)} of its {files} files)" * (len(specs) < files)
    inputs = "; ".join(dict.fromkeys(describe_inputs(spec, benchmark) for spec in specs))
    return f"{label} was trained elsewhere, and has {models}{shown}. It is scored as {inputs}."


def describe_inputs(spec: RunSpec, benchmark: Benchmark) -> str:
    """How a checkpoint's images are prepared, which nothing in its weights shows."""
    assert spec.checkpoint is not None
    settings = spec.checkpoint.settings
    height, width = benchmark.image_shape(spec.recipe.settings["image_size"])
    resized = f" after resizing to {settings['resize']}" if settings["resize"] else ""
    framing = {"centre": f"centre crops{resized}", "whole": "whole images", None: "images"}[settings["crop"]]
    bicubic = ", bicubic" * (settings["interpolation"] == "bicubic")
    own = spec.backbone.settings if spec.backbone.name == "timm" else {}
    stated = [settings[name] or own.get(name) or () for name in ("mean", "std")]
    mean, std = (", ".join(f"{value:g}" for value in values) for values in stated)
    normalised = f"the mean ({mean}) and deviation ({std})" if mean else "the normalisation of runs trained here"
    return f"{own.get('model', spec.backbone.name)} on {framing} at {height} x {width} px{bicubic}, with {normalised}"
