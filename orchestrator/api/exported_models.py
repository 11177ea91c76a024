"""`sdgbench.load_model` and `sdgbench.predict`, which need only a file from `export`."""

import csv
import os
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from sdgbench.models import trained_weights
from sdgbench.models.backbone import Backbone
from sdgbench.models.expected_inputs import expected_normalisation
from sdgbench.models.weights import WeightsError, load_whole
from sdgbench.orchestrator.api import arguments
from sdgbench.orchestrator.api.arguments import PathArgument
from sdgbench.orchestrator.api.calls import isolated_call
from sdgbench.orchestrator.api.plans import Plugins
from sdgbench.orchestrator.api.scores import checked_device
from sdgbench.orchestrator.benchmarks.folder import Folder
from sdgbench.orchestrator.data.image_transform import Transform
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.evaluation.prediction_files import CONFIDENCE_DECIMALS
from sdgbench.orchestrator.execution.resources import this_machine
from sdgbench.orchestrator.registry import plugins as plugin_loading
from sdgbench.orchestrator.registry.catalog import BENCHMARKS
from sdgbench.orchestrator.runs.exports import Origin, read_metadata, transform_of
from sdgbench.orchestrator.runs.networks import build_network
from sdgbench.orchestrator.spec import RunSpec
from sdgbench.orchestrator.support.files import absolute, replacing
from sdgbench.orchestrator.support.wording import plural, spreadsheet_text
from sdgbench.orchestrator.training.device import Device
from sdgbench.orchestrator.training.folder_predictions import FolderPredictions, predict_folder
from sdgbench.orchestrator.training.threads import allowed_threads, torch_threads

if TYPE_CHECKING:
    import pandas as pd

_COLUMNS = ["path", "label", "confidence"]


@dataclass(frozen=True)
class _Exported:
    model: Backbone
    transform: Transform
    origin: Origin
    spec: RunSpec  # with only the parts that build the network


@dataclass(frozen=True)
class Labelled:
    found: FolderPredictions
    classes: list[str]

    def lines(self) -> Iterator[tuple[str, str | None, float | None]]:
        found = self.found
        for index, name in enumerate(map(os.fsdecode, found.names)):
            if index in found.unreadable:
                yield name, None, None
            else:
                yield name, self.classes[found.predicted[index]], found.confidences[index].round(CONFIDENCE_DECIMALS)

    @property
    def warning(self) -> str | None:
        if not (reasons := self.found.unreadable):
            return None
        return f"No label for {plural(len(reasons), 'unreadable file')}. The first: {reasons[min(reasons)]}"


def load_model(file: PathArgument, *, plugins: Plugins | None = None) -> Backbone:
    """The network in a file from `sdgbench export`, in evaluation mode. It maps images in [0, 1] to logits.

    Its `transform` makes such a tensor of a PIL image, and its `class_names` are those of its outputs.
    """
    with isolated_call():
        return _load(file, plugins).model


def predict(
    model: PathArgument, folder: PathArgument, *, plugins: Plugins | None = None, device: str = "auto"
) -> "pd.DataFrame":
    """The `path`, `label` and `confidence` of each image in and below a folder, from a file that `export` wrote.

    A file that cannot be read has no label, and gives a warning. Raises `InputError` for bad input.
    """
    with isolated_call():
        import pandas as pd  # the command does not wait for it

        labelled = _labelled(model, folder, plugins, device)
        # As objects, since pandas' own text refuses a file name that is not Unicode.
        frame = pd.DataFrame(labelled.lines(), columns=_COLUMNS, dtype=object).astype({"confidence": float})
    if labelled.warning:
        warnings.warn(labelled.warning, stacklevel=2)
    return frame


def predict_into(out: Path, model: Path, folder: Path, plugins: Plugins | None, device: str) -> Labelled:
    """As CSV. The file is opened first, so that a bad path costs no work."""
    if (out := absolute(out)).is_dir() or out.resolve() == absolute(model).resolve():
        raise InputError(f"--out must name a file of its own, which {out} is not")
    try:
        with replacing(out) as partial, partial.open("w", encoding="utf-8", errors="surrogateescape") as file:
            labelled, writer = _labelled(model, folder, plugins, device), csv.writer(file, lineterminator="\r\n")
            writer.writerow(_COLUMNS)
            # With ./ before it, a path still leads to its file.
            writer.writerows(
                (spreadsheet_text(path, "./"), label and spreadsheet_text(label), confidence)
                for path, label, confidence in labelled.lines()
            )
    except OSError as error:
        raise InputError(f"cannot write {out}: {error.strerror}") from None
    return labelled


def _labelled(file: PathArgument, folder: PathArgument, plugins: Plugins | None, device: str) -> Labelled:
    place, images = checked_device(device), arguments.needed_path("folder", folder)
    loaded = _load(file, plugins)
    model, origin = loaded.model, loaded.origin
    benchmark = BENCHMARKS.classes.get(origin.spec.benchmark.name, Folder)
    if model.segments or benchmark.task != "classification":
        raise InputError(f"{file} is no classifier, and predict gives one class for each image")
    # As the run was scored, since rounding can decide a close call.
    model.may_fold, used = origin.is_ordinary, Device.for_run(place, loaded.spec)
    used = replace(used, bf16=False) if origin.precision == "float32" else used
    cores = this_machine().cpus
    with torch_threads(allowed_threads(cores)):
        found = predict_folder(model, loaded.transform, images, used, cores, origin.spec.seed)
    return Labelled(found, model.class_names or list(map(str, range(model.classes))))


def _load(file: PathArgument, plugins: Plugins | None) -> _Exported:
    path = arguments.needed_path("file", file)
    plugin_loading.load_all(arguments.listed(plugins))
    metadata = read_metadata(path)
    try:
        expected, saved = expected_normalisation(path), trained_weights.read_saved(path)
        if not (metadata.origin and metadata.image_shape and expected):
            raise InputError(f"{path} does not say which network it holds. Write it with `sdgbench export`.")
        spec, shape = metadata.origin.network_spec(path), metadata.image_shape
        if shape[0] == shape[1]:  # which is all that the benchmark would say, and it may be a plugin's
            spec = replace(spec, benchmark=replace(spec.benchmark, name=Folder.name))
        classes = trained_weights.class_count(build_network(spec, 2, expected.normalisation, shape), saved.tensors)
        model = build_network(spec, classes or 2, expected.normalisation, shape)
        load_whole(model.net, saved.tensors, str(path), spec.backbone.name)
    except WeightsError as error:
        raise InputError(str(error)) from None
    if metadata.classes and len(metadata.classes) != model.classes:
        raise InputError(f"the metadata of {path} names {len(metadata.classes)} classes, and it has {model.classes}")
    trained_weights.normalise_with(model, expected.normalisation)
    transform = metadata.origin.transform or transform_of(metadata.origin.spec, shape)
    model.class_names, model.transform = metadata.classes, transform
    return _Exported(model, transform, metadata.origin, spec)
