"""A run's weights, as a file that says which network they are for."""

import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import safetensors.torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from sdgbench.models.trained_weights import class_count
from sdgbench.models.weights import WeightsError, load_whole
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.evaluation.scores import ScoreKey
from sdgbench.orchestrator.registry.catalog import BENCHMARKS, ROLES, backbone_of, build_backbone, build_splits
from sdgbench.orchestrator.report.averaged_weights import averaged_file
from sdgbench.orchestrator.runs.exports import PLAIN_METHOD, Origin, transform_of
from sdgbench.orchestrator.runs.networks import PLAIN_NETWORK, build_network, is_plain
from sdgbench.orchestrator.spec import RunSpec
from sdgbench.orchestrator.support import checksums
from sdgbench.orchestrator.support.files import replacing
from sdgbench.orchestrator.tracking.files.store import Store
from sdgbench.orchestrator.tracking.predictions import read_predictions, stored_names
from sdgbench.orchestrator.tracking.records import RunRecord, read_records
from sdgbench.orchestrator.tracking.run_choice import choose_run


def export_weights(store: Store, typed: str, out: Path, average: str | None = None) -> dict[str, str]:
    """Returns the file's metadata, which says how to build the network and prepare its images."""
    record = _finished_run(store, typed.strip().lower())
    spec = record.spec
    key, stored = ("", store.weights(record.id)) if average is None else averaged_file(store, record.id, average)
    if out.resolve().parent == stored.parent or out.is_dir():
        raise InputError(f"--out must name a file of its own, which {out} is not")
    if spec.checkpoint:
        raise InputError(f"{record.id} was trained elsewhere, and its weights are {spec.checkpoint.outside['path']}")
    if not stored.exists():
        raise InputError(
            f"the weights of {record.id} were not kept, or were pruned. Train it again with `--rerun {record.id}`, "
            "from a sweep with `keep_weights: true` and at another scale than smoke."
        )
    if problem := checksums.problem_of(stored):
        raise checksums.DamagedError(stored, problem, f"Train it again with `--rerun {record.id}`.")
    try:
        state = safetensors.torch.load_file(stored)
    except SafetensorError as error:
        raise InputError(f"{stored} is damaged ({error}). Train it again with `--rerun {record.id}`.") from None
    known = _known_as_plain(store.weights(record.id))
    _require_plugins(record, bool(known))
    benchmark = BENCHMARKS[spec.benchmark.name]
    shape = benchmark.image_shape(spec.recipe.settings["image_size"])
    classes = class_count(build_backbone(spec, 2, benchmark.normalisation, None), state)
    if classes is None:
        raise InputError(f"{stored} has no classifier that fits today's {spec.backbone.name}")
    built = replace(spec, method=PLAIN_METHOD, features=()) if known else spec
    model = build_network(built, classes, benchmark.normalisation, shape)
    try:
        load_whole(model.net, state, str(stored), f"today's {spec.backbone.name} with {spec.method.name}")
    except WeightsError as error:
        raise InputError(str(error)) from None
    plain = is_plain(model, spec, benchmark.normalisation, shape)
    call = _plain_call(spec, classes) if plain else ""
    metadata = {
        "run": record.id,
        **({"average": key} if key else {}),
        "source": spec.source,
        "model": call or f"sdgbench.load_model({out.name!r})",
        "input": "normalised with the mean and std" if call else "in [0, 1]; the model normalises them",
        "image_shape": json.dumps(shape),
        **{name: _as_typed(getattr(model, name)) for name in ("mean", "std")},
    }
    # A benchmark's `outside` has paths on this machine, and the file may be published.
    public = replace(spec, benchmark=replace(spec.benchmark, outside={}), fine_tuning=None)
    scored = record.tags.get("scale", ""), _sample_size(store, record)
    is_ordinary = known == "folded" if known else model.is_ordinary
    origin = Origin(public, *scored, plain, is_ordinary, record.tags.get("precision", ""), transform_of(spec, shape))
    unprinted = {"origin": origin.as_text()} | _class_names(store, record, classes)
    try:
        with replacing(out) as partial:
            partial.write_bytes(safetensors.torch.save(state, metadata | unprinted))
    except OSError as error:
        raise InputError(f"cannot write {out}: {error.strerror}") from None
    return metadata


def _known_as_plain(weights: Path) -> str | None:
    """What the run found out while it had its plugins. Its averages have the same network."""
    with suppress(OSError, SafetensorError), safe_open(weights, "pt") as opened:
        stated: dict[str, str] = opened.metadata() or {}
        return stated.get(PLAIN_NETWORK)
    return None


def _require_plugins(record: RunRecord, is_known_as_plain: bool) -> None:
    for role, part in record.spec.named_parts:
        is_needed = role in ("benchmark", "backbone") or not is_known_as_plain
        if is_needed and part.name not in ROLES[role].classes:
            raise InputError(f"building the network of {record.id} needs the {role} {part.name}. Give its --plugin.")


def _plain_call(spec: RunSpec, classes: int) -> str:
    return backbone_of(spec).plain_model.format(classes=classes)


def _as_typed(values: Tensor) -> str:
    """With the fewest digits that give the same float32."""
    return json.dumps([float(str(value)) for value in values.flatten().numpy()])


def _sample_size(store: Store, record: RunRecord) -> int | None:
    """The largest on which the run was scored; None for whole sets."""
    domains = store.pinned_data(record.spec.dataset)
    sizes = {key.images for key in map(ScoreKey.parse, record.metrics) if key.domain in domains}
    return None if None in sizes else max(filter(None, sizes), default=None)


def _class_names(store: Store, record: RunRecord, count: int) -> dict[str, str]:
    """None if the run has no predictions, and they come from a user's folder that is gone or may have changed."""
    spec = record.spec
    with suppress(InputError):
        splits = build_splits(spec.benchmark)
        benchmark, is_same = splits.benchmark, splits.data_id == spec.benchmark.data
        if is_same and benchmark.task != "retrieval" and len(benchmark.classes) == count:
            return {"classes": json.dumps(list(benchmark.classes))}
    with suppress(InputError):
        for name in stored_names(store, record)[:1]:
            if len(names := read_predictions(store, record, ScoreKey.parse(name)).classes) == count:
                return {"classes": json.dumps(names)}
    return {}


def _finished_run(store: Store, typed: str) -> RunRecord:
    """By its id, the start of its id, or MLflow's id for it."""
    records = read_records(store)
    by_mlflow_id = {record.mlflow_id: record for record in records.values()}
    found = by_mlflow_id.get(typed) or records[choose_run(typed, records, "sweep or run")]
    if found.state != "finished":
        raise InputError(f"the run {found.id} is {found.state}, so it has no weights")
    return found
