"""A JSON Schema of sweep files, for editors. It knows each name in one spelling, where files may use any."""

import json
from typing import Any, get_args

from sdgbench.orchestrator.layout.table import AddedColumn, FigureKind, RowRule, Rule
from sdgbench.orchestrator.planning.sweep import published, search_block, table_block
from sdgbench.orchestrator.planning.sweep.assignments import REPEATS, keys, qualified_key
from sdgbench.orchestrator.planning.sweep.loading import MOST_SEEDS
from sdgbench.orchestrator.planning.sweep.names import shipped
from sdgbench.orchestrator.planning.sweep.owners import READOUT_KEYS, Owner
from sdgbench.orchestrator.registry.catalog import BACKBONES, READOUT_ROLES, ROLES
from sdgbench.orchestrator.registry.settings import declared

Schema = dict[str, Any]

_TEXT: Schema = {"type": ["string", "number"]}
_SHARED = ("benchmark", "source", "seed")  # by all rows


def schema_text() -> str:
    """With a line for each key, so that changes can be read."""

    def lines(entries: Schema) -> str:
        return (
            "{\n"
            + ",\n".join(f"  {json.dumps(k)}: {json.dumps(v, sort_keys=True)}" for k, v in entries.items())
            + "\n }"
        )

    schema = _schema()
    parts = [f" {json.dumps(k)}: {lines(v) if isinstance(v, dict) else json.dumps(v)}" for k, v in schema.items()]
    return "{\n" + ",\n".join(parts) + "\n}\n"


def _schema() -> Schema:
    values = {key: _role(key) if key in ROLES else _value(key, owners) for key, owners in sorted(keys().items())}
    refs = {key: _ref(key) for key in values} | {bare: _ref(role) for bare, role in READOUT_KEYS.items()}
    row = {key: ref for key, ref in refs.items() if key not in _SHARED} | {"cited": _cited()}
    row["checkpoint"] = {
        "anyOf": [_one_or_more(_TEXT), {"type": "object", "additionalProperties": _one_or_more(_TEXT)}]
    }
    grid = _mapping({key: _one_or_more(ref) for key, ref in refs.items()})
    at_scale = {
        "type": "object",
        "additionalProperties": _mapping({k: ref for k, ref in refs.items() if k not in _SHARED}),
    }
    row |= {"at_scale": {"$ref": "#/properties/at_scale"}}
    row |= {"grid": {"$ref": "#/properties/grid"}, "search": {"$ref": "#/properties/search"}}
    row |= {"select": {"enum": list(get_args(RowRule)), "description": "This row's rule, unless --select is given"}}
    row["version"] = _TEXT | {"description": "An earlier version of this row's plugin, whose stored runs it shows"}
    row["settings_from"] = _mapping({"sweep": _TEXT, "row": _TEXT}) | {
        "required": ["row"],
        "description": "In each cell, start from the winner of that row's search",
    }
    figure = {"enum": list(get_args(FigureKind))}
    own = {
        "extends": {"enum": list(shipped()), "description": "A shipped sweep, to which this file adds its rows"},
        "title": _TEXT,
        "note": _TEXT | {"description": "A sentence for the caption"},
        "published": {
            "enum": [*published.tables(), published.RIVALS],
            "description": "The CPerb table, or the rivals' numbers, to show beside this one",
        },
        "baseline": _TEXT | {"description": "The row to compare with; by default the first"},
        "scale": {"type": "string", "examples": ["paper", "medium", "small", "smoke"]},
        "seeds": {"type": "integer", "minimum": 1, "maximum": MOST_SEEDS},
        "keep_weights": {"type": "boolean"},
        "further_columns": {"type": "boolean"},
        "ticks": {"type": "object", "additionalProperties": _TEXT},
        "figure": {"anyOf": [figure, _mapping({"name": figure, "target": _TEXT}) | {"required": ["name"]}]},
        "table": _table(),
        "compare": {"type": "array", "items": _TEXT, "minItems": 2, "maxItems": 2}
        | {"description": "Two rows to compare by class and by image"},
        "search": _search(list(refs)),
        "select": {"enum": list(get_args(Rule)), "description": "The rule that holds unless --select is given"},
        "grid": grid,
        "at_scale": at_scale,
        "rows": {"type": "object", "additionalProperties": {"anyOf": [_mapping(row), {"type": "null"}]}},
    }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "An sdgbench sweep",
        **_mapping(own | refs | {key: _one_or_more(refs[key]) for key in ("source", "seed")}),
        "definitions": values,
    }


def _search(settings: list[str]) -> Schema:
    bounds = {"type": "array", "items": _TEXT, "minItems": 2, "maxItems": 2}
    kinds = {"log-uniform": bounds, "uniform": bounds, "factor": _TEXT, "choice": {"type": "array"}}
    drawn = {"anyOf": [{"type": "array"}, _mapping(kinds)]}
    space = {"type": "object", "propertyNames": {"enum": settings}, "additionalProperties": drawn}
    own = {name: setting.json_schema() for name, setting in search_block.SETTINGS.items()}
    return {"anyOf": [{"const": False}, _mapping(own | {"space": space})]}


def _cited() -> Schema:
    quoted = _mapping({"from": _TEXT, "values": {"type": "object", "additionalProperties": _TEXT}})
    return {"anyOf": [{"type": "boolean"}, quoted | {"required": ["from", "values"]}]}


def _table() -> Schema:
    return _mapping(
        {
            "columns": _one_or_more(_TEXT),
            "add_columns": _one_or_more({"enum": list(get_args(AddedColumn))}),
            "settings_as_columns": table_block.SETTINGS_AS_COLUMNS.json_schema(),
            "width": table_block.WIDTH.json_schema(),
            "decimals": table_block.DECIMALS.json_schema(),
            "error": table_block.ERROR.json_schema(),
            "difference_from": _TEXT,
            "rules_after": _one_or_more(_TEXT),
            "latex": {"type": "object", "additionalProperties": _TEXT},
            "caption": _TEXT,
        }
    )


def _role(role: str) -> Schema:
    parts = sorted(ROLES[role].classes.items())
    mappings = [
        _mapping({"name": {"const": name}} | {key: _ref(qualified_key(role, name, key)) for key in declared(part)})
        | {"required": ["name"]}
        for name, part in parts
    ]
    absent = ["none", None] if role in READOUT_ROLES else []
    one = {"anyOf": [{"enum": [*(name for name, _ in parts), *absent]}, *mappings]}
    return _one_or_more(one) if role == "feature" else one


def _value(key: str, owners: list[Owner]) -> Schema:
    places = sorted({place for backbone in BACKBONES.classes.values() for place in backbone.strides})
    # A timm model's are the names of its modules, such as blocks.3.
    positions: Schema = {"anyOf": [{"enum": places}, {"type": "string", "pattern": r"[._]|^(stem|act|s|stage)\d*$"}]}
    schemas = [positions if owner.kind == "position" else owner.setting.json_schema() for owner in owners]
    forms: list[Schema] = []
    for schema in schemas or [REPEATS[key].json_schema()]:
        for form in schema.get("anyOf", [schema]):
            forms += [form, form["items"]] if "items" in form else [form]
            forms += [{"const": "none"}] if form.get("type") == "null" else []
    distinct = list({json.dumps(form, sort_keys=True): form for form in forms}.values())
    return distinct[0] if len(distinct) == 1 else {"anyOf": distinct}


def _mapping(properties: Schema) -> Schema:
    return {"type": "object", "additionalProperties": False, "properties": properties}


def _one_or_more(value: Schema) -> Schema:
    return {"anyOf": [value, {"type": "array", "items": value}]}


def _ref(key: str) -> Schema:
    return {"$ref": f"#/definitions/{key}"}
