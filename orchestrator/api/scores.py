"""`sdgbench.score`, which needs no store."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from sdgbench.models.backbone import Backbone
from sdgbench.orchestrator.api import arguments
from sdgbench.orchestrator.api.arguments import PathArgument, or_variable
from sdgbench.orchestrator.api.calls import isolated_call
from sdgbench.orchestrator.api.launch_options import checked_cache
from sdgbench.orchestrator.api.plans import Plugins
from sdgbench.orchestrator.data.images import AbsentError
from sdgbench.orchestrator.errors import InputError, choose
from sdgbench.orchestrator.evaluation.scores import Evaluation
from sdgbench.orchestrator.execution.resources import this_machine
from sdgbench.orchestrator.planning.expand.block import Block
from sdgbench.orchestrator.planning.expand.checkpoint_rows import describe_inputs
from sdgbench.orchestrator.planning.expand.expansion import Expansion
from sdgbench.orchestrator.planning.sweep import python_values, yaml_reader
from sdgbench.orchestrator.planning.sweep.assignments import Assignment, assign
from sdgbench.orchestrator.planning.sweep.checkpoint_files import checkpoint_file, training_settings
from sdgbench.orchestrator.planning.sweep.loading import Row, axis, load
from sdgbench.orchestrator.planning.sweep.python_values import Options
from sdgbench.orchestrator.registry import plugins as plugin_loading
from sdgbench.orchestrator.registry.catalog import BACKBONES
from sdgbench.orchestrator.registry.settings import REQUIRED, declared
from sdgbench.orchestrator.runs.exports import read_metadata
from sdgbench.orchestrator.runs.planned import PlannedRun
from sdgbench.orchestrator.spec import RunSpec, as_text
from sdgbench.orchestrator.support.files import absolute
from sdgbench.orchestrator.support.wording import some_names
from sdgbench.orchestrator.training import checkpoint_scores
from sdgbench.orchestrator.training.device import Device
from sdgbench.orchestrator.training.events import Finished
from sdgbench.orchestrator.training.inputs import Dataset
from sdgbench.orchestrator.training.job import WorkerConfig
from sdgbench.orchestrator.training.threads import allowed_threads, torch_threads

Named = str | Mapping[str, Any]  # a part's name, or its name and settings as in a sweep file


@dataclass(frozen=True)
class Scored:
    scores: dict[str, float]
    conditions: list[str]  # how the model was tested
    warnings: list[str]


def score(
    file: PathArgument,
    *,
    benchmark: Named,
    source: str | None = None,
    backbone: Named | None = None,
    data: PathArgument | None = None,
    scale: str | None = None,
    overrides: Options | None = None,
    plugins: Plugins | None = None,
    device: str = "auto",
    cache: PathArgument | None = None,
) -> dict[str, float]:
    """Score a model that was trained elsewhere, with its own classifier. Stores nothing but decoded images.

    The scores have the names that MLflow has, such as `accuracy/sketch`. `source` is the domain that it was trained
    on. `overrides={"image_size": 224, "checkpoint.resize": 256}` is `--set`, and says how its images are prepared.
    Raises `InputError` for bad input, and for weights that do not fit.
    """
    with isolated_call():
        found = score_file(file, benchmark, source, backbone, data, scale, overrides, plugins, device, cache)
    for message in found.warnings:
        warnings.warn(message, stacklevel=2)
    return found.scores


def score_file(
    file: PathArgument,
    benchmark: Named,
    source: str | None,
    backbone: Named | None,
    data: PathArgument | None,
    scale: str | None,
    overrides: Options | None,
    plugins: Plugins | None,
    device: str,
    cache: PathArgument | None,
) -> Scored:
    """As a table with one row would."""
    plugin_loading.load_all(arguments.listed(plugins))
    options = python_values.set_options(arguments.options("overrides", overrides))
    source, scale = arguments.optional_text("source", source), arguments.optional_text("scale", scale)
    block = _block(arguments.needed_path("file", file), benchmark, source, backbone, scale, options)
    (point,) = block.points
    (spec,) = block.specs(point).values()
    folder = arguments.path("data", or_variable("data", data))
    dataset, place = Dataset(spec.benchmark, folder and absolute(folder)), checked_device(device)
    remarks = training_settings([each for each in point.stated if each.where.startswith("--set")])

    model, saved, ignored = checkpoint_scores.load_checkpoint(spec, dataset)
    if spec.protocol and saved.trial is not None:
        spec = replace(spec, seed=saved.trial)
    if ignored:
        remarks.append(f"{saved.file} has tensors outside the network, which are ignored: {some_names(ignored)}.")
    assert spec.checkpoint is not None
    if saved.other_models and not spec.checkpoint.settings["entry"]:
        remarks.append(f"{saved.file} also has an average. To score it, set checkpoint.entry={saved.other_models[0]}.")

    evaluations = _at_hand(block.evaluations(point, spec.source), spec, dataset, remarks)
    run = PlannedRun(spec, block.scale, 0, evaluations=evaluations)
    worker = WorkerConfig(None, replace(checked_cache(cache), workers=this_machine().cpus), place)
    with torch_threads(allowed_threads(worker.cache.workers)):
        *_, last = checkpoint_scores.scored(run, model, dataset, worker, Device.for_run(place, spec))
    assert isinstance(last, Finished)
    if last.error:
        raise InputError(last.error)
    return Scored(last.metrics, _conditions(block, spec, model, dataset), remarks)


def _block(
    file: Path, benchmark: Named, source: str | None, backbone: Named | None, scale: str | None, options: list[str]
) -> Block:
    named = checkpoint_file(file, source, "score")
    sweep = replace(load({}), name="score", assignments=_named("benchmark", benchmark))
    own = [] if backbone is None else _named("backbone", backbone)
    origin = read_metadata(named.path).origin
    if origin:
        sweep.assignments.extend(_exported_network(origin.spec, str(file)))
    if origin and scale is None and origin.spec.benchmark.name == sweep.assignments[0].value:
        # So that the scores are the run's own.
        scale = origin.scale or None
        sweep.assignments.extend(assign("scoring.eval_images", as_text(origin.eval_images), str(file), Path()))
    is_own = origin is not None and origin.spec.benchmark.name == sweep.assignments[0].value
    if origin and is_own and origin.spec.protocol:
        sweep.assignments.extend(assign("benchmark.protocol", origin.spec.protocol, str(file), Path()))
    trained_on = source or (origin.spec.source if origin and is_own else "")
    if "+" in trained_on.strip("+") or (trained_on and origin and is_own and origin.spec.protocol):
        sweep = replace(sweep, axes={"source": axis("source", trained_on, "--source", Path())})
    expansion = Expansion(replace(sweep, rows=[Row(file.name, own, checkpoints=[named])]), scale, 1, options)
    if expansion.overrides.axes:
        raise InputError(f"score takes no --set {next(iter(expansion.overrides.axes))}. A source is given by --source.")
    (block,) = expansion.blocks
    return block


def _exported_network(spec: RunSpec, where: str) -> list[Assignment]:
    """What planning needs of a backbone that is named without its settings, as by `--backbone timm`."""
    backbone, stated = spec.backbone, {"recipe.image_size": spec.recipe.settings.get("image_size")}
    for name, setting in declared(BACKBONES[backbone.name]).items():
        if setting.default is REQUIRED and setting.kind != "weights":
            stated[f"{backbone.name}.{name}"] = backbone.settings.get(name)
    return [each for key, value in stated.items() for each in assign(key, as_text(value), where, Path())]


def _named(role: str, typed: Named) -> list[Assignment]:
    where = f"--{role}"
    is_yaml = isinstance(typed, str) and typed.startswith("{")
    value = yaml_reader.parse(str(typed), where) if is_yaml else python_values.read(typed, where)
    return assign(role, value, where, Path())


def _at_hand(evaluations: list[Evaluation], spec: RunSpec, dataset: Dataset, remarks: list[str]) -> list[Evaluation]:
    present, absent = [], []
    for evaluation in evaluations:
        try:
            for name in dataset.splits.tested(evaluation, spec.sources):
                dataset.domain(name)
            present.append(evaluation)
        except AbsentError as error:
            absent.append(f"{dataset.benchmark.title}'s domain {name} is not at hand, so it is not scored: {error}.")
    if not present:
        raise InputError(absent[0])
    remarks += absent
    return present


def checked_device(typed: str) -> str:
    name = choose("device", arguments.text("device", typed), ["auto", "cpu", "cuda"])
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError("the device is cuda, and PyTorch finds no GPU here")
    return "cuda" if name != "cpu" and torch.cuda.is_available() else "cpu"


def _conditions(block: Block, spec: RunSpec, model: Backbone, dataset: Dataset) -> list[str]:
    assert spec.checkpoint is not None
    benchmark, settings = block.benchmark, spec.checkpoint.settings
    used = {"mean": model.mean.flatten().tolist(), "std": model.std.flatten().tolist()}
    as_used = replace(spec, checkpoint=replace(spec.checkpoint, settings=settings | used))
    lines = [f"Scored as {describe_inputs(as_used, benchmark)}."]
    if benchmark.task == "classification" and not settings["names_classes"]:
        lines.append(f"Its outputs are taken to be, in order: {some_names(benchmark.classes)}.")
    if not read_metadata(Path(spec.checkpoint.outside["path"])).image_shape:
        lines.append(
            "If it was trained otherwise, --set image_size, checkpoint.mean, checkpoint.std, checkpoint.resize or "
            "checkpoint.classes."
        )
    if images := block.points[0].resolved.scoring.eval_images:
        lines.append(f"{benchmark.describe_sample(images)}.")
    lines += [
        note for name, domain in dataset.domains.items() for note in domain.notes + benchmark.shortfalls(name, domain)
    ]
    lines += [note for name in list(dataset.domains) if (note := dataset.left_out(spec.sources, name))]
    return list(dict.fromkeys(lines))
