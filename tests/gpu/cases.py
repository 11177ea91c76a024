"""A tiny run for every registered part, for the pretend GPU and for a real one."""

from dataclasses import replace

from sdgbench.orchestrator.data.cache import Cache
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.registry.catalog import ADAPTERS, AVERAGES, BACKBONES, METHODS, PERTURBATIONS
from sdgbench.orchestrator.registry.settings import declared, weights_setting
from sdgbench.orchestrator.training.job import WorkerConfig
from tests import miniature, miniature_synthia

TINY = {
    "benchmark": "demo",
    "method": "cperb",
    "backbone": {"name": "wideresnet", "depth": 10, "width": 1},
    "image_size": 32,
    "batch_size": 8,
    "train_images": 16,
    "steps": 4,
    "eval_images": 8,
    "lr": 1e-3,
}
SEVERAL = {"source": "plain+noisy"}
# What the registries alone do not reach, as changes to TINY.
OTHERS = {
    "stage": {"method": "pden", "stage": 1},
    "between-phases": {"method": "m-ada", "steps": 8},
    "adam": {"optimiser": "adam", "accumulate": 2, "padding": 2, "flip": True, "brightness": 0.2},
    "adamw": {"optimiser": "adamw", "recipe.clip_norm": 1, "recipe.classifier_only": 0.3, "recipe.layer_decay": 0.8}
    | {"recipe.dropout": 0.1, "recipe.freeze_batch_norm": True},
    "sources": SEVERAL
    | {"method": "mixstyle", "partners": "cross-domain", "chance": 1, "recipe.translation": 0.5, "crop_area": 1},
    "edges": SEVERAL
    | {"routes": "O+F+E", "recipe.sampler": "with-replacement", "recipe.hue": 0.3, "recipe.grey_chance": 0.1},
    "retrieval": {"benchmark": "reid", "source": "market1501", "train_images": None},
}
# Settings without which a backbone cannot be built.
BACKBONE_SETTINGS = {"timm": {"model": "test_vit"}}
READOUT_SETTINGS = {"swad": {"segments": 1}}


def backbone_case(name):
    cls = BACKBONES[name]
    start = {setting.name: None} if (setting := weights_setting(cls)) else {}
    case = {"backbone": {"name": name} | start | BACKBONE_SETTINGS.get(name, {}), "image_size": 64, "steps": 2}
    return case | ({"benchmark": "synthia", "method": "erm", "batch_size": 2} if cls.segments else {})


def planned(case, scratch):
    """Its run, and a worker with the data that it needs."""
    sweep = TINY | case
    only = [f"source={sweep.pop('source')}"] if sweep["benchmark"] == "reid" else []
    run = replace(make_plan(sweep, scale="smoke", seeds=1, only=only).runs[0], keep_weights=True)
    data = scratch / "data"
    if not (data / run.spec.benchmark.name).exists() and run.spec.benchmark.name == "synthia":
        miniature_synthia.synthia(data)
    elif run.spec.benchmark.name == "reid":
        miniature.market(data)
        miniature.grid(data)
    domains = list(dict.fromkeys(each.domain for each in run.evaluations))[:2]
    run = replace(run, evaluations=[each for each in run.evaluations if each.domain in domains])
    return run, WorkerConfig(data, Cache(scratch / "cache"), "cuda", compile="off")


def cases():
    """The kind, the name and the changes to TINY of each."""
    for name, cls in sorted(METHODS.classes.items()):
        yield "method", name, {"method": name} | (SEVERAL if cls.needs_sources > 1 else {})
    yield from (("perturbation", name, {"feature": name, "steps": 2}) for name in sorted(PERTURBATIONS.classes))
    for name in sorted(AVERAGES.classes):
        yield "readout", name, {"method": "erm", "scoring.average": {"name": name} | READOUT_SETTINGS.get(name, {})}
    for name in sorted(ADAPTERS.classes):
        small = {"batch_size": 4} if "batch_size" in declared(ADAPTERS[name]) else {}
        yield "readout", name, {"method": "erm", "scoring.adapt": {"name": name} | small}
    yield from (("other", name, case) for name, case in OTHERS.items())
    yield from (("backbone", name, backbone_case(name)) for name in sorted(BACKBONES.classes))
