"""From assignments, of which the later wins, to a resolved spec."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from sdgbench.models.backbone import Backbone
from sdgbench.models.family import Family
from sdgbench.orchestrator.benchmarks.base import Benchmark
from sdgbench.orchestrator.benchmarks.domainbed import has_fresh_crops
from sdgbench.orchestrator.errors import InputError, choose, located
from sdgbench.orchestrator.evaluation.scores import ReadoutPart, ReadoutSpec, Task
from sdgbench.orchestrator.methods.base import Context, Method, count_stages
from sdgbench.orchestrator.planning.sweep.assignments import Assignment
from sdgbench.orchestrator.planning.sweep.owners import SHARED_ROLES, position_settings
from sdgbench.orchestrator.readouts.base import limit_evaluations
from sdgbench.orchestrator.recipe import FineTuning, Recipe, Scoring
from sdgbench.orchestrator.registry.catalog import (
    BACKBONES,
    BENCHMARKS,
    METHODS,
    PERTURBATIONS,
    READOUT_ROLES,
    ROLES,
    as_input_errors,
    described,
    protocol_of,
)
from sdgbench.orchestrator.registry.class_caches import class_cache
from sdgbench.orchestrator.registry.revisions import revision
from sdgbench.orchestrator.registry.settings import REQUIRED, added_settings, declared, shipped_base
from sdgbench.orchestrator.registry.subclasses import simplified
from sdgbench.orchestrator.runs import readouts
from sdgbench.orchestrator.runs.replicas import require_replicable
from sdgbench.orchestrator.runs.training_setup import whole_recipe
from sdgbench.orchestrator.spec import Part, RunSpec
from sdgbench.orchestrator.support.wording import plural


@dataclass(frozen=True)
class Resolved:
    spec: RunSpec  # with no source or seed yet
    scoring: Scoring
    impossible: str | None  # why this run cannot exist
    parts: frozenset[tuple[str, str]]  # the role and name of each part whose settings were read
    warnings: list[str]
    readout: ReadoutSpec


def last(role: str, assignments: Sequence[Assignment]) -> Assignment | None:
    """The one that names the part for a role."""
    return next((a for a in reversed(assignments) if a.key == role), None)


def required(name: str, assignments: Sequence[Assignment], sweep: str) -> Any:
    assignment = last(name, assignments)
    if assignment is None:
        raise InputError(f"{sweep} does not say which {name} to use. Add a line `{name}: ...`; see `sdgbench list`.")
    return assignment.value


def stated_protocol(benchmark: type[Benchmark], assignments: Sequence[Assignment]) -> str:
    """It decides the defaults, so it is needed before the rest."""
    setting, stated = declared(benchmark).get("protocol"), _stated("benchmark", benchmark, assignments).get("protocol")
    if setting is None or not setting.is_shipped:
        return ""
    return protocol_of(
        Part(benchmark.name, 0, {"protocol": _value("benchmark", benchmark, stated) if stated else setting.default})
    )


def benchmark_part(assignments: Sequence[Assignment], sweep: str) -> Part:
    benchmark = BENCHMARKS[required("benchmark", assignments, sweep)]
    return _part(benchmark, benchmark.simplify(_settings("benchmark", benchmark, assignments)))


def resolve(assignments: Sequence[Assignment], sweep: str, sources: int = 1) -> Resolved:
    benchmark = BENCHMARKS[required("benchmark", assignments, sweep)]
    network = _network(BACKBONES[required("backbone", assignments, sweep)], assignments, sweep)
    stated_method = METHODS[required("method", assignments, sweep)]

    recipe = _with_one_length(_settings("recipe", Recipe, assignments), assignments)
    with located(sweep):
        recipe = Recipe.simplify(recipe)

    shape = benchmark.image_shape(recipe["image_size"])
    with located(sweep):
        backbone = described(network, shape)
    if not backbone.map_size(list(backbone.strides)[-1], min(shape)):
        raise InputError(f"{sweep}: images of {shape[0]} x {shape[1]} are too small for {backbone.name}")
    if backbone.segments != (benchmark.task == "segmentation"):
        raise InputError(f"{sweep}: {benchmark.name} is a {benchmark.task} task, which {backbone.name} cannot serve")
    if recipe["sampler"] == "class-balanced" and benchmark.task == "segmentation":
        raise InputError(f"{sweep}: recipe.sampler balances the classes of images, and {benchmark.name}'s have none")
    if recipe["augmented"] != "none" and benchmark.task == "segmentation":
        raise InputError(f"{sweep}: recipe.augmented would move images without their masks")
    recipe_part = _part(Recipe, recipe)
    with located(sweep):
        batch_size = whole_recipe(recipe_part, sources).batch_size
    part_size = batch_size // recipe["accumulate"] // recipe["replicas"]
    data, fine_tuning = benchmark_part(assignments, sweep), _fine_tuning(benchmark, assignments, sweep)
    context = Context(
        benchmark.name,
        benchmark.task,
        backbone,
        shape,
        part_size,
        sources,
        equal_shares=recipe["sampler"] != "pooled",
        fresh_crops=has_fresh_crops(benchmark, protocol_of(data), recipe["crop_area"]),
        fine_tunes=fine_tuning is not None,
    )
    warnings: list[str] = []
    positions = _positions(stated_method, backbone, assignments, warnings)
    name, settings = simplified(stated_method, _settings("method", stated_method, assignments))
    method = METHODS[name]
    settings |= {name: position for name, position in positions.items() if name in settings}
    with located(sweep):
        settings = _completed(method, settings, context)
        require_replicable(method, recipe["replicas"])

    features: list[Part] = []
    if default := method.default_feature(settings):
        stated = last("feature", assignments)
        classes = [PERTURBATIONS[name] for name in (stated.value if stated else [default])]
        features = [_part(cls, _settings("feature", cls, assignments)) for cls in classes]

    spec = RunSpec(
        benchmark=data,
        recipe=recipe_part,
        backbone=network,
        method=_part(method, settings),
        features=tuple(features),
        source="",
        seed=0,
        fine_tuning=fine_tuning,
        protocol=protocol_of(data),
    )
    position = next(iter(positions.values()), method.default_position(backbone))
    height, width = (backbone.map_size(position, side) for side in shape)
    scoring = _scoring(assignments)
    with located(sweep):
        least_steps = recipe["steps"] or recipe["epochs"]
        limit_evaluations(least_steps // scoring.every if scoring.every else min(scoring.evaluations, least_steps))
    impossible = method.obstacle(settings, context) or _misfit(features, position, height, width)
    parts = [(role, role) for role in SHARED_ROLES] + [(role, part.name) for role, part in spec.named_parts]
    parts.append(("method", stated_method.name))
    readout = ReadoutSpec(scoring.stage, *(_readout(role, assignments, benchmark.task) for role in READOUT_ROLES))
    parts += [(role, part.name) for role, part in readouts.named_parts(readout)]
    impossible = impossible or _lacking_stage(method, spec, scoring.stage)
    impossible = impossible or readouts.obstacle(readout, benchmark.can_validate(data.settings), method, context)
    return Resolved(spec, scoring, impossible, frozenset(parts), warnings, readout)


def _scoring(assignments: Sequence[Assignment]) -> Scoring:
    """A later `evaluations` takes the place of `scoring.every`."""
    scoring = Scoring(**_settings("scoring", Scoring, assignments))
    if scoring.every is None:
        return scoring
    names = [
        each.owners["scoring", "scoring"].setting.name for each in assignments if ("scoring", "scoring") in each.owners
    ]
    is_replaced = [name for name in names if name in ("every", "evaluations")][-1] == "evaluations"
    return replace(scoring, every=None) if is_replaced else scoring


def _readout(role: str, assignments: Sequence[Assignment], task: Task) -> ReadoutPart | None:
    stated = last(role, assignments)
    if stated is None or stated.value is None:
        return None
    cls = ROLES[role][stated.value]
    return readouts.packed(_part(cls, cls.complete(_settings(role, cls, assignments), task)))


def settings_of(role: str, part: type[Any], assignments: Sequence[Assignment]) -> dict[str, Any]:
    """For a part that only some rows have."""
    return _settings(role, part, assignments)


def _network(backbone: type[Backbone], assignments: Sequence[Assignment], sweep: str) -> Part:
    settings = _settings("backbone", backbone, assignments)
    if issubclass(backbone, Family):
        weights = _stated("backbone", backbone, assignments).get("weights")
        with as_input_errors(sweep):
            settings = backbone.completed(settings, weights.file if weights else None)
    return _part(backbone, settings)


def _stated(role: str, part: type[Any], assignments: Sequence[Assignment]) -> dict[str, Assignment]:
    """The last for each of the part's settings."""
    key = role, part.name
    return {a.owners[key].setting.name: a for a in assignments if key in a.owners}


def _value(role: str, part: type[Any], stated: Assignment) -> Any:
    owner = stated.owners[role, part.name]
    try:
        return stated.value_for(owner)
    except InputError as error:
        advice = ""
        if stated.is_bare and len(stated.owners) > 1:
            advice = f" This key also sets {owner.key}. To set one part alone, write PART.{stated.key}."
        raise InputError(f"{stated.where}: {error}{advice}") from None


def _settings(role: str, part: type[Any], assignments: Sequence[Assignment]) -> dict[str, Any]:
    stated, values = _stated(role, part, assignments), {}
    for name, setting in declared(part).items():
        if name in stated:
            values[name] = _value(role, part, stated[name])
        elif setting.default is REQUIRED:
            raise InputError(f"{part.name} needs the setting {name}")
        else:
            values[name] = setting.parsed_default
    # A part's hooks may change a list in place.
    return {name: value.copy() if type(value) in (list, dict) else value for name, value in values.items()}


def _with_one_length(recipe: dict[str, Any], assignments: Sequence[Assignment]) -> dict[str, Any]:
    """The length that was stated last clears the others."""
    lengths = {name: None for name, setting in declared(Recipe).items() if setting.kind == "length"}
    for stated in reversed(assignments):
        owner = stated.owners.get(("recipe", Recipe.name))
        if owner and owner.kind == "length" and _value("recipe", Recipe, stated) is not None:
            return recipe | lengths | {owner.setting.name: recipe[owner.setting.name]}
    return recipe


def _completed(method: type[Method], settings: dict[str, Any], context: Context) -> dict[str, Any]:
    base = shipped_base(method)
    if base is None or base is method:
        return method.complete(settings, context)
    # The hooks that it inherits may read a setting that its constructor lacks. Guessing could misstate the run.
    try:
        settings = method.complete(settings, context)
        method.obstacle(settings, context)
        method.passes(settings)
        count_stages(method, settings)
    except KeyError as error:
        if error.args[0] in declared(method) or error.args[0] not in declared(base):
            raise
        raise InputError(
            f"{method.name} builds on {base.name}, which cannot be planned without the setting {error.args[0]}. "
            "Declare it in the constructor, and pass it on."
        ) from None
    return settings


def _part(part: type[Any], settings: dict[str, Any]) -> Part:
    old = added_settings(part)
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
    count = count_stages(method, spec.method.settings)
    return f"{method.name} has {plural(count, 'stage') if count else 'no stages'} here" if stage > count else None


def _positions(
    method: type[Method], backbone: type[Backbone], assignments: Sequence[Assignment], warnings: list[str]
) -> dict[str, str]:
    """The value of each setting that names a position."""
    stated, found = _stated("method", method, assignments), {}
    for setting in position_settings(method):
        name = setting.name
        default = method.default_position(backbone)
        if name in stated:
            value = _value("method", method, stated[name])
            found[name] = default if value is None else _position(backbone, value, stated[name].where)
        elif setting.default in backbone.strides:
            found[name] = setting.default
        else:
            found[name] = default
            if setting.has_default:
                warnings.append(
                    f"{backbone.name} has no position {setting.default}, the default of {method.name}.{name}, "
                    f"so {default} is used."
                )
    if not found:
        # So that a typo never passes because a row is ERM.
        idle = [a for a in assignments if "position" in a.readings and len(a.readings) == 1 and a.is_bare]
        if idle and idle[-1].value is not None:
            _position(backbone, idle[-1].value, idle[-1].where)
    return found


def _position(backbone: type[Backbone], stated: str, where: str) -> str:
    with located(where):
        return choose(f"position of {backbone.name}", stated, backbone.strides)


@class_cache
def _smallest_map(perturbation: Any, settings: str) -> tuple[int, int]:
    """Most points of a grid would build the same module."""
    return PERTURBATIONS.build(Part(perturbation.name, 0, json.loads(settings))).smallest_map


def _misfit(features: list[Part], position: str, height: int, width: int) -> str | None:
    for part in features:
        rows, columns = _smallest_map(PERTURBATIONS[part.name], part.as_json)
        if height < rows or width < columns:
            return f"{part.name} needs {rows} x {columns} patches, and the map at {position} is {height} x {width}"
    return None
