"""From assignments, of which the later wins, to a resolved spec."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sdgbench.models.backbone import Backbone
from sdgbench.orchestrator.benchmarks.base import Benchmark
from sdgbench.orchestrator.errors import InputError, choose, located
from sdgbench.orchestrator.methods.base import Context, Method
from sdgbench.orchestrator.planning.assignments import LENGTHS, Assignment
from sdgbench.orchestrator.planning.catalog import BACKBONES, BENCHMARKS, METHODS, PERTURBATIONS
from sdgbench.orchestrator.planning.revisions import revision
from sdgbench.orchestrator.planning.settings import REQUIRED, declared
from sdgbench.orchestrator.planning.spec import Part, RunSpec
from sdgbench.orchestrator.recipe import FineTuning, Recipe, Scoring


@dataclass(frozen=True)
class Resolved:
    spec: RunSpec  # with no source or seed yet
    scoring: Scoring
    impossible: str | None  # why this run cannot exist


def last(name: str, assignments: Sequence[Assignment]) -> Assignment | None:
    return next((a for a in reversed(assignments) if a.name == name), None)


def required(name: str, assignments: Sequence[Assignment], sweep: str) -> Any:
    assignment = last(name, assignments)
    if assignment is None:
        raise InputError(f"{sweep} does not say which {name} to use. Add a line `{name}: ...`; see `sdgbench list`.")
    return assignment.value


def resolve(assignments: Sequence[Assignment], sweep: str) -> Resolved:
    benchmark = BENCHMARKS[required("benchmark", assignments, sweep)]
    backbone = BACKBONES[required("backbone", assignments, sweep)]
    stated_method = METHODS[required("method", assignments, sweep)]

    length = [a for a in assignments if a.name in LENGTHS and a.value is not None][-1].name
    recipe = _settings("recipe", Recipe, assignments)
    recipe |= dict.fromkeys(LENGTHS - {length})
    with located(sweep):
        recipe = Recipe.simplify(recipe)

    shape = benchmark.image_shape(recipe["image_size"])
    if not backbone.map_size(list(backbone.strides)[-1], min(shape)):
        raise InputError(f"{sweep}: images of {shape[0]} x {shape[1]} are too small for {backbone.name}")
    if backbone.segments != (benchmark.task == "segmentation"):
        raise InputError(f"{sweep}: {benchmark.name} is a {benchmark.task} task, which {backbone.name} cannot serve")
    context = Context(benchmark.name, benchmark.task, backbone, shape, recipe["batch_size"] // recipe["accumulate"])

    position = _position(backbone, last("position", assignments))
    name, settings = stated_method.simplify(_settings("method", stated_method, assignments))
    method = METHODS[name]
    if "position" in settings:
        settings["position"] = position
    with located(sweep):
        settings = method.complete(settings, context)

    features: list[Part] = []
    if default := method.default_feature(settings):
        stated = last("feature", assignments)
        classes = [PERTURBATIONS[name] for name in (stated.value if stated else [default])]
        features = [_part(cls, _settings("feature", cls, assignments)) for cls in classes]

    spec = RunSpec(
        benchmark=_part(benchmark, benchmark.simplify(_settings("benchmark", benchmark, assignments))),
        recipe=_part(Recipe, recipe),
        backbone=_part(backbone, _settings("backbone", backbone, assignments)),
        method=_part(method, settings),
        features=tuple(features),
        source="",
        seed=0,
        fine_tuning=_fine_tuning(benchmark, assignments, sweep),
    )
    height, width = (backbone.map_size(position, side) for side in shape)
    scoring = Scoring(**_settings("scoring", Scoring, assignments))
    impossible = method.obstacle(settings, context) or _misfit(features, position, height, width)
    return Resolved(spec, scoring, impossible or _lacking_stage(method, spec, scoring.stage))


def _settings(role: str, part: type[Any], assignments: Sequence[Assignment]) -> dict[str, Any]:
    settings, values = declared(part), {}
    stated = {a.name: a for a in assignments if a.name in settings and a.reaches(role, part)}
    for name, setting in settings.items():
        if name in stated:
            with located(stated[name].where):
                values[name] = setting.parse(stated[name].value)
        elif setting.default is REQUIRED:
            raise InputError(f"{part.name} needs the setting {name}")
        else:
            values[name] = setting.parse(setting.default)
    return values


def _part(part: type[Any], settings: dict[str, Any]) -> Part:
    """A part that gains a setting lists, in `added_settings`, the value that its older runs had."""
    old = getattr(part, "added_settings", {})
    unhashed = tuple(name for name, value in settings.items() if name in old and old[name] == value)
    outside = {name: settings.pop(name) for name in getattr(part, "outside_id", ())}
    return Part(part.name, revision(part, settings), settings, unhashed, outside)


def _fine_tuning(benchmark: type[Benchmark], assignments: Sequence[Assignment], sweep: str) -> Part | None:
    settings = _settings("fine-tuning", FineTuning, assignments)
    if settings["shots"] and benchmark.few_shot_domain is None:
        raise InputError(f"{sweep}: {benchmark.name} has no target images to fine-tune on, so shots must be 0")
    return _part(FineTuning, settings) if settings["shots"] else None


def _lacking_stage(method: type[Method], spec: RunSpec, stage: int | None) -> str | None:
    if stage is None:
        return None
    if spec.parent:
        return "fine-tuning has no stages"
    count = method.stage_count(spec.method.settings)
    return f"{method.name} has {count or 'no'} stages here" if stage > count else None


def _position(backbone: type[Backbone], stated: Assignment | None) -> str:
    if stated is None or stated.value is None:
        return backbone.default_position
    with located(stated.where):
        return choose(f"position of {backbone.name}", stated.value, backbone.strides)


def _misfit(features: list[Part], position: str, height: int, width: int) -> str | None:
    for part in features:
        rows, columns = PERTURBATIONS.build(part).smallest_map
        if height < rows or width < columns:
            return f"{part.name} needs {rows} x {columns} patches, and the map at {position} is {height} x {width}"
    return None
