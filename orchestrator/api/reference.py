"""The entry of a component or a shipped sweep, in Markdown. `sdgbench list KIND NAME` and the manual both show it."""

import textwrap
from collections.abc import Iterable, Iterator, Mapping
from itertools import takewhile
from typing import Any

from sdgbench.models.backbone import Backbone
from sdgbench.orchestrator.benchmarks.base import Benchmark
from sdgbench.orchestrator.benchmarks.domainbed import OffersDomainBed
from sdgbench.orchestrator.methods.base import Method
from sdgbench.orchestrator.methods.common.distributions import Choice, Distribution
from sdgbench.orchestrator.planning.sweep.loading import load
from sdgbench.orchestrator.planning.sweep.names import PAPER, shipped, shipped_tables
from sdgbench.orchestrator.readouts.base import Readout
from sdgbench.orchestrator.registry import docstrings
from sdgbench.orchestrator.registry.settings import REQUIRED, declared, is_shipped
from sdgbench.orchestrator.spec import as_text

_BOUNDS = {"minimum": "at least", "exclusiveMinimum": "above", "maximum": "at most", "exclusiveMaximum": "below"}
_TYPES = {"integer": "a whole number", "number": "a number", "string": "a text"}


def component_entry(component: type[Any]) -> str:
    summary, _, details = docstrings.description(component).partition("\n\n")
    return _blocks(
        f"## {component.name}",
        summary,
        _wrapped(docstrings.paper(component)),
        details,
        bullets(_facts(component)),
        settings_list(component),
        *(_method_lists(component) if issubclass(component, Method) else ()),
        *(_recipes(component) if issubclass(component, Benchmark) else ()),
    )


def sweep_entry(name: str) -> str:
    if name == PAPER:
        return _blocks(f"## {name}", _wrapped(f"All twelve tables of the CPerb paper: {_names(shipped_tables())}."))
    sweep = load(name)
    comment = takewhile(lambda line: line.startswith("#"), shipped()[name].read_text().splitlines())
    stated = {each.key: each.value for each in sweep.assignments}
    axes = "; ".join(f"`{key}` ({', '.join(values)})" for key, values in sweep.axes.items())
    facts = {
        **{key.title(): _code(stated[key]) for key in ("benchmark", "backbone") if key in stated},
        "Rows": "; ".join(row.name + (" (cited)" if row.cited else "") for row in sweep.rows),
        "Axes": axes,
        "Seeds": str(sweep.seeds),
        "Scale": _code(sweep.scale) if sweep.scale else "",
    }
    introduction = " ".join(line.removeprefix("#").strip() for line in comment)
    return _blocks(
        f"## {name}",
        *map(_wrapped, [f"**{sweep.title}**", introduction, sweep.note]),
        bullets(f"{label}: {value}" for label, value in facts.items() if value),
    )


def settings_list(component: type[Any]) -> str:
    meanings, lines = docstrings.meanings(component), []
    for name, setting in declared(component).items():
        default = "" if setting.default is REQUIRED else f" = {_code(setting.parse(setting.default))}"
        values = allowed_values(setting.json_schema())
        lines.append(f"`{name}`{default}{f' ({values})' if values else ''}. {meanings[name]}")
    return _titled("Settings", lines)


def allowed_values(schema: Mapping[str, Any]) -> str:
    """A setting's JSON Schema in words."""
    if "anyOf" in schema:
        return "; or ".join(dict.fromkeys(filter(None, map(allowed_values, schema["anyOf"]))))
    if "enum" in schema or "const" in schema:
        return _names(schema.get("enum") or [schema["const"]])
    kind = schema.get("type")
    if kind in ("null", "boolean"):
        return "`none`" if kind == "null" else "`true`, `false`"
    if kind == "array":
        each = allowed_values(schema.get("items", {}))
        return f"a list, each {each}" if each else "a list"
    bounds = " and ".join(f"{word} {_text(schema[key])}" for key, word in _BOUNDS.items() if key in schema)
    return ", ".join(filter(None, [_TYPES.get(str(kind)), bounds]))


def bullets(items: Iterable[str]) -> str:
    return "\n".join(_wrapped(f"- {item}", indent="  ") for item in items)


def _facts(component: type[Any]) -> Iterator[str]:
    if issubclass(component, Method | Readout):
        yield f"Tasks: {', '.join(component.tasks)}."
        if component.needs:
            yield f"It needs a network with {' and '.join(component.needs)}."
    if issubclass(component, Method):
        yield from _method_facts(component)
    if issubclass(component, Readout) and component.needs_source_val:
        yield "It needs a benchmark with a source validation set."
    if issubclass(component, Backbone) and component.strides:
        yield f"Positions: {_names(component.strides)}."
        yield f"The default position is `{component.default_position}`."
        if component.traits:
            yield f"It has {', '.join(component.traits)}."
    if issubclass(component, Benchmark):
        yield f"Task: {component.task}."
        for attribute in ("domains", "sources"):
            # A benchmark that finds them in its data has a property, or nothing.
            if isinstance(names := getattr(component, attribute, None), dict):
                yield f"{attribute.title()}: {_names(names)}."


def _method_facts(method: type[Method]) -> Iterator[str]:
    if method.needs_sources > 1:
        yield f"It needs {method.needs_sources} or more sources."
    if method.known_for:
        yield f"Its official settings are known for {_names(method.known_for)}. Elsewhere its rows have the mark ‡."
    elif method.known_for is not None:
        yield "Its settings are unofficial on every benchmark, so its rows have the mark ‡."
    if method.deviation:
        yield f"It departs from the shared recipe: it {method.deviation}."
    if method.stores_images:
        yield (
            "It keeps its generated images in a temporary file, whose disk `TMPDIR` chooses. It is refused where "
            "images are read as fresh random crops: on ImageNet, and under DomainBed's protocol without "
            "`crop_area: 1`, except on PACS and the two MNISTs."
        )
    if is_shipped(method) and not vars(method).get("replicates"):
        yield "It cannot be trained with `replicas`."


def _method_lists(method: type[Method]) -> Iterator[str]:
    presets = (f"`{where}`: {_assigned(values)}" for where, values in method.presets.items())
    yield _titled("Defaults by benchmark and scale", presets)
    yield _titled("Search space", _drawn(method.search_space))
    usual, of_mnist = (_domainbed(method, is_mnist) for is_mnist in (False, True))
    if usual != _drawn(method.search_space):
        yield _titled("Under DomainBed's protocol", usual)
    if of_mnist != usual:
        yield _titled("Under that protocol, on ColoredMNIST and RotatedMNIST", of_mnist or ["No special settings."])


def _domainbed(method: type[Method], is_mnist: bool) -> list[str]:
    defaults = method.domainbed_defaults(is_mnist)
    return [*([f"Defaults: {_assigned(defaults)}"] if defaults else []), *_drawn(method.domainbed_space(is_mnist))]


def _drawn(space: Mapping[str, Distribution | None]) -> list[str]:
    def words(distribution: Distribution | None) -> str:
        if distribution is None:
            return "not drawn"
        text = f"one of {_names(distribution.values)}" if isinstance(distribution, Choice) else distribution.describe()
        return f"{text}, in a run of {distribution.of_steps:,} steps" if distribution.of_steps else text

    return [f"`{key}`: {words(distribution)}" for key, distribution in space.items()]


def _recipes(benchmark: type[Benchmark]) -> Iterator[str]:
    own = _by_scale({scale: benchmark.recipe | values for scale, values in benchmark.scales.items()})
    of_backbones = [
        f"`{scale}` with `{backbone}`: {_assigned(values)}"
        for backbone, scales in benchmark.backbone_scales.items()
        for scale, values in scales.items()
    ]
    yield _titled("Recipe", own + of_backbones)
    if issubclass(benchmark, OffersDomainBed) and (theirs := _by_scale(benchmark.domainbed_scales)) != own:
        yield _titled("Recipe with `protocol: domainbed`", theirs)


def _by_scale(scales: Mapping[str, Mapping[str, object]]) -> list[str]:
    first = next(iter(scales.values()), {})
    shared = {key: value for key, value in first.items() if all((key, value) in own.items() for own in scales.values())}
    rest = {scale: {key: own[key] for key in own if key not in shared} for scale, own in scales.items()}
    return [f"Every scale: {_assigned(shared)}", *(f"`{scale}`: {_assigned(own)}" for scale, own in rest.items())]


def _assigned(values: Mapping[str, object]) -> str:
    return ", ".join(f"`{key}={_text(value)}`" for key, value in values.items())


def _names(values: Iterable[object]) -> str:
    return ", ".join(map(_code, values))


def _code(value: object) -> str:
    return f"`{_text(value)}`"


def _text(value: object) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_text, value))}]"
    return f"{value:g}" if isinstance(value, float) else as_text(value)


def _titled(title: str, items: Iterable[str]) -> str:
    return f"**{title}**\n\n{listed}" if (listed := bullets(items)) else ""


def _wrapped(text: str, indent: str = "") -> str:
    return textwrap.fill(text, 120, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)


def _blocks(*blocks: str) -> str:
    return "\n\n".join(filter(None, blocks))
