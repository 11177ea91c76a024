"""A JSON Schema of sweep files, for editors. It knows each name in one spelling, where files may use any."""

import json
from typing import Any, get_args

from sdgbench.orchestrator.layout.table import AddedColumn, FigureKind, RowRule, Rule
from sdgbench.orchestrator.planning.sweep import published, search_block, table_block
from sdgbench.orchestrator.planning.sweep.assignments import REPEATS, keys, qualified_key
from sdgbench.orchestrator.planning.sweep.names import shipped
from sdgbench.orchestrator.planning.sweep.owners import READOUT_KEYS, Owner
from sdgbench.orchestrator.registry import docstrings
from sdgbench.orchestrator.registry.catalog import ADAPT, AVERAGE, BACKBONES, READOUT_ROLES, ROLES, setting_owners
from sdgbench.orchestrator.registry.settings import declared
from sdgbench.orchestrator.support.defaults import MOST_SEEDS

Schema = dict[str, Any]

_TEXT: Schema = {"type": ["string", "number"]}
_SHARED = ("benchmark", "source", "seed")  # by all rows
_RUN_KEYS = {
    "benchmark": "The dataset with its recipe and scores: a name, or a mapping with `name` and its settings.",
    "backbone": "The network that is trained. Each benchmark has a default.",
    "method": "The training method.",
    "feature": "CPerb's feature perturbation. A list applies several in order, at the same position.",
    AVERAGE: "A weight average to score in place of the trained model, or `none`.",
    ADAPT: "A test-time adapter to score the model with, or `none`.",
    "source": "The domain to train on, several at once as `a+b`, or `leave-one-out`. A list gives a run for each.",
    "seed": "The seed of training, or a list of seeds.",
}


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
    values = {
        key: _says(_meaning(key, owners), _role(key) if key in ROLES else _value(key, owners))
        for key, owners in sorted(keys().items())
    }
    refs = {key: _ref(key) for key in values} | {bare: _ref(role) for bare, role in READOUT_KEYS.items()}
    unshared = {key: ref for key, ref in refs.items() if key not in _SHARED}
    figure = {"enum": list(get_args(FigureKind))}
    own = {
        "extends": _says("A shipped sweep, to which this file adds its rows.", {"enum": list(shipped())}),
        "title": _says("The table's title.", _TEXT),
        "note": _says("A sentence for the caption.", _TEXT),
        "published": _says(
            "The table of the CPerb paper, or the rivals' own numbers, to show beside the rows of the same name.",
            {"enum": [*published.tables(), published.RIVALS]},
        ),
        "baseline": _says("The row that the statistics compare the others with. By default it is the first.", _TEXT),
        "scale": _says(
            "The default for `--scale`.", {"type": "string", "examples": ["paper", "medium", "small", "smoke"]}
        ),
        "seeds": _says("The default for `--seeds`.", {"type": "integer", "minimum": 1, "maximum": MOST_SEEDS}),
        "keep_weights": _says(
            "Whether each run's final weights are stored. By default they are for rows, and not for a grid. At "
            "`smoke` scale they are kept only where they will be needed.",
            {"type": "boolean"},
        ),
        "further_columns": _says(
            "Whether the table gains the benchmark's further columns. For CIFAR-C they are each corruption at level 5.",
            {"type": "boolean"},
        ),
        "ticks": _says(
            "For an ablation, a column of ticks for each component, as in `{aug: Augmentation}`. If the first row is "
            "`Base`, the row `Base+aug` gets that tick.",
            {"type": "object", "additionalProperties": _TEXT},
        ),
        "figure": _says(
            "What the report draws: a name, or a mapping such as `{name: confusion, target: cartoon}`. `bars` shows "
            "each row's average, and `lines` the column `target` against a setting. `confusion` and `features` are of "
            "one target, by default the first. The others are those of the shipped `figure` sweeps and `pden-domains`.",
            {"anyOf": [figure, _mapping({"name": figure, "target": _TEXT}) | {"required": ["name"]}]},
        ),
        "table": _says("How the table is printed. It changes no run.", _table()),
        "compare": _says(
            "Two rows that the report compares by class and by image.",
            {"type": "array", "items": _TEXT, "minItems": 2, "maxItems": 2},
        ),
        "search": _says("The same hyperparameter search for every row, or `false` for none.", _search(list(refs))),
        "select": _says(
            "The default for `--select`. Only `last` serves a row that names a `stage`, or a target that was added "
            "after training and so has no curve. Under another rule such cells are `not applicable`.",
            {"enum": list(get_args(Rule))},
        ),
        "grid": _says(
            "A list of values for each of some keys. Every combination is trained.",
            _mapping({key: _one_or_more(ref) for key, ref in refs.items()}),
        ),
        "at_scale": _says(
            "Settings that hold at one scale alone, as in `{paper: {epochs: 30}}`.",
            {"type": "object", "additionalProperties": _mapping(unshared)},
        ),
        "rows": _says(
            "Each row's name, with the keys in which it differs from the top of the file.",
            {"type": "object", "additionalProperties": {"anyOf": [_mapping(unshared | _row()), {"type": "null"}]}},
        ),
    }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "An sdgbench sweep",
        **_mapping(own | refs | {key: _one_or_more(refs[key]) for key in ("source", "seed")}),
        "definitions": values,
    }


def _row() -> Schema:
    quoted = _mapping({"from": _TEXT, "values": {"type": "object", "additionalProperties": _TEXT}})
    return {
        "cited": _says(
            "The row is not trained. With `true` it shows the CPerb paper's numbers for its name, and with "
            "`{from: SOURCE, values: {COLUMN: NUMBER}}` those that you quote. "
            "The paper's are those for the sweep's benchmark and the name of its backbone, or else the cells "
            "say `no cited value`. A quoted number is rounded to `decimals` but gains no digit, and its ± is "
            "never converted. A column that you leave out shows `-`, even the average.",
            {"anyOf": [{"type": "boolean"}, quoted | {"required": ["from", "values"]}]},
        ),
        "checkpoint": _says(
            "Files of models that were trained elsewhere, which the row scores in place of training. "
            "The row takes `backbone`, `image_size` and the settings of `checkpoint` and the scoring, and no "
            "axis of a grid.",
            {"anyOf": [_one_or_more(_TEXT), {"type": "object", "additionalProperties": _one_or_more(_TEXT)}]},
        ),
        "at_scale": _says("The row's settings that hold at one scale alone.", {"$ref": "#/properties/at_scale"}),
        "grid": _says(
            "Candidates, of which the table shows only the winner. With a search, each gets all the draws.",
            {"$ref": "#/properties/grid"},
        ),
        "search": _says("What the row adds to the sweep's search, or `false`.", {"$ref": "#/properties/search"}),
        "select": _says(
            "The row's selection rule, unless `--select` is given. A table that mixes rules has no bold cells.",
            {"enum": list(get_args(RowRule))},
        ),
        "version": _says(
            "An earlier version of the row's plugin, whose stored runs it shows. "
            "The row needs today's plugin, and has the earlier version's defaults. It can state the settings "
            "that both have, and a search draws from today's space.",
            _TEXT,
        ),
        "settings_from": _says(
            "In each cell, start from the winner of another row's search, as in `{sweep: main.yaml, row: Mine}`. "
            "The winner's settings replace those at the top of this file, and the row's own and the grid's replace the "
            "winner's. The search is taken at this launch's scale, seeds and `--set`, and needs the same benchmark and "
            "sources. If an oracle chose the winner, the row has the mark ◊.",
            _mapping({"sweep": _TEXT, "row": _TEXT}) | {"required": ["row"]},
        ),
    }


def _search(settings: list[str]) -> Schema:
    bounds = {"type": "array", "items": _TEXT, "minItems": 2, "maxItems": 2}
    kinds = {"log-uniform": bounds, "uniform": bounds, "factor": _TEXT, "choice": {"type": "array"}}
    drawn = {"anyOf": [{"type": "array"}, _mapping(kinds)]}
    meanings = {
        "draws": "How many settings are tried. Draw 0 is the row as it is, and `smoke` scale takes at most two.",
        "seed": "Another number gives other draws. It has nothing to do with the seeds of training.",
        "early_stopping": "Whether weak candidates are stopped early. By default they are not. It judges the trained "
        "model on plain validation, or on augmented validation if the sweep's own `select` says so and the row does "
        "not train on those groups. A run that another table needs whole is never stopped.",
    }
    own = {name: _says(meanings[name], setting.json_schema()) for name, setting in search_block.SETTINGS.items()}
    own["space"] = _says(
        "What is drawn, in place of the default space. Each setting takes a list of values, `{uniform: [LOW, HIGH]}`, "
        "`{log-uniform: [LOW, HIGH]}`, or `{factor: 10}` around the row's value. Values are rounded to three digits, "
        "or to whole numbers where the setting needs them. A row that lacks a setting does not draw it.",
        {"type": "object", "propertyNames": {"enum": settings}, "additionalProperties": drawn},
    )
    return {"anyOf": [{"const": False}, _mapping(own)]}


def _table() -> Schema:
    return _mapping(
        {
            "columns": _says("The columns to show, in this order. By default all are.", _one_or_more(_TEXT)),
            "add_columns": _says(
                "Further columns, in this order. They are read from the stored runs.",
                _one_or_more({"enum": list(get_args(AddedColumn))}),
            ),
            "settings_as_columns": _says(
                "Whether each axis of a grid gets a column, in place of names such as `ERM, lr=0.1`.",
                table_block.SETTINGS_AS_COLUMNS.json_schema(),
            ),
            "width": _says(
                "The table's width in a two-column paper. By default it is whichever the table needs. "
                "A table with eight columns of scores, or over 75 characters, then spans the page. With `column`, "
                "it gets a smaller font, columns that still do not fit continue below, and its figures are drawn "
                "for a column.",
                table_block.WIDTH.json_schema(),
            ),
            "decimals": _says("The digits after the point. The default is 1.", table_block.DECIMALS.json_schema()),
            "error": _says(
                "What follows the ±: by default the sample standard deviation over seeds, or else the standard error, "
                "DomainBed's error or nothing.",
                table_block.ERROR.json_schema(),
            ),
            "difference_from": _says(
                "A measured row. A column then gives each row's score minus that row's. "
                "It follows each average, or else the last column. It subtracts the printed numbers, and uses only "
                "the seeds that both rows have. In a grid, name one line.",
                _TEXT,
            ),
            "rules_after": _says(
                "The rows under which a line is drawn. In a grid, a row's name stands for all its lines.",
                _one_or_more(_TEXT),
            ),
            "latex": _says(
                "The LaTeX to print for each of some names. "
                "A key is a row, a column, a heading, a setting that varies, the `from` of a quoted row, `Method`, "
                "`Δ`, `title` or `caption`. Figures use that of settings, if matplotlib knows its commands. A bare "
                "`%`, `#`, `&` or line break is refused, and so is an unpaired brace or `$`. In all other text, "
                "Greek letters and common mathematical signs print properly, and a character that pdflatex lacks "
                "prints as its code point.",
                {"type": "object", "additionalProperties": _TEXT},
            ),
            "caption": _says(
                "Your caption, in place of the title and the generated caption. "
                "Those stay in the LaTeX as a comment. Of the generated caption, what exceeds about three lines "
                "stands in a note under the table.",
                _TEXT,
            ),
        }
    )


def _meaning(key: str, owners: list[Owner]) -> str:
    """A key that several components share has a paragraph for each of its meanings."""
    components: dict[str, list[str]] = {}
    for owner in owners:
        if meaning := _meanings(owner.role, owner.part).get(owner.setting.name):
            components.setdefault(meaning, []).append(owner.part)
    if len(components) == 1:
        return next(iter(components))
    paragraphs = [f"{', '.join(sorted(set(names)))}: {meaning}" for meaning, names in components.items()]
    return _RUN_KEYS.get(key) or "\n\n".join(sorted(paragraphs))


def _meanings(role: str, name: str) -> dict[str, str]:
    return docstrings.meanings(next(cls for own, cls in setting_owners() if (own, cls.name) == (role, name)))


def _says(description: str, schema: Schema) -> Schema:
    return schema | {"description": description} if description else schema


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
