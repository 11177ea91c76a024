"""A run's weights, as a file for the plain network."""

import json
from pathlib import Path

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from sdgbench.models.backbone import Backbone
from sdgbench.orchestrator import checksums
from sdgbench.orchestrator.errors import InputError, nearest
from sdgbench.orchestrator.files import replacing
from sdgbench.orchestrator.methods.base import Setup
from sdgbench.orchestrator.planning.catalog import BACKBONES, BENCHMARKS, METHODS, build_backbone
from sdgbench.orchestrator.planning.spec import RunSpec
from sdgbench.orchestrator.report.averaged_weights import averaged_file
from sdgbench.orchestrator.tracking.records import RunRecord, read_records
from sdgbench.orchestrator.tracking.store import Store

_SHORTEST_PREFIX = 4


def export_weights(store: Store, typed: str, out: Path, average: str | None = None) -> dict[str, str]:
    """Returns the file's metadata, which says how to build the network and prepare its images."""
    record = _finished_run(store, typed.strip().lower())
    spec = record.spec
    key, stored = ("", store.weights(record.id)) if average is None else averaged_file(store, record.id, average)
    if out.resolve().parent == stored.parent or out.is_dir():
        raise InputError(f"--out must name a file of its own, which {out} is not")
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
    benchmark = BENCHMARKS[spec.benchmark.name]
    plain = build_backbone(spec, 1, benchmark.normalisation, None)
    if state.keys() != plain.net.state_dict().keys() or not _predicts_alike(spec, state, len(state[_head(plain)])):
        raise InputError(
            f"{spec.method.name} changes the layers of {spec.backbone.name}, so the plain network cannot take it. "
            f"Its weights are in {stored}"
        )
    classes = len(state[_head(plain)])
    metadata = {
        "run": record.id,
        **({"average": key} if key else {}),
        "model": BACKBONES[spec.backbone.name].plain_model.format(classes=classes) or spec.backbone.name,
        "image_shape": json.dumps(benchmark.image_shape(spec.recipe.settings["image_size"])),
        **{
            name: json.dumps([round(v, 6) for v in getattr(plain, name).flatten().tolist()]) for name in ("mean", "std")
        },
    }
    names = {"classes": json.dumps(benchmark.classes)} if isinstance(getattr(benchmark, "classes", None), tuple) else {}
    try:
        with replacing(out) as partial:
            partial.write_bytes(safetensors.torch.save(state, metadata | names))
    except OSError as error:
        raise InputError(f"cannot write {out}: {error.strerror}") from None
    return metadata


def _predicts_alike(spec: RunSpec, state: dict[str, Tensor], classes: int) -> bool:
    """Whether the plain network is the one that was scored. A method may add layers without weights, as XDED does."""
    benchmark = BENCHMARKS[spec.benchmark.name]
    shape = benchmark.image_shape(spec.recipe.settings["image_size"])
    model, images = build_backbone(spec, classes, benchmark.normalisation, None), torch.rand(2, 3, *shape)

    def logits() -> Tensor:
        model.net.load_state_dict(state)
        with torch.no_grad():
            found: Tensor = model.eval()(images)
        return found

    plain = logits()
    METHODS.build(spec.method, Setup(model.train(), nn.Identity(), flip=False, image_shape=shape))
    return torch.allclose(plain, logits(), atol=1e-5, equal_nan=True)


def _finished_run(store: Store, typed: str) -> RunRecord:
    """By its id, the start of its id, or MLflow's id for it."""
    records = read_records(store)
    found = [
        r
        for r in records.values()
        if typed == r.mlflow_id or (len(typed) >= _SHORTEST_PREFIX and r.id.startswith(typed))
    ]
    if len(found) > 1:
        raise InputError(f"{len(found)} runs start with {typed}. Give more of the id.")
    if not found:
        guess = nearest(typed, records)
        raise InputError(
            f"no stored run is {typed!r}. " + (f"Did you mean {guess}?" if guess else "`sdgbench status` lists them.")
        )
    if found[0].state != "finished":
        raise InputError(f"the run {found[0].id} is {found[0].state}, so it has no weights")
    return found[0]


def _head(model: Backbone) -> str:
    return next(name for name, parameter in model.net.named_parameters() if parameter is model.classifier.weight)
