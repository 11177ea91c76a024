"""A sweep's `table` block, which says how its table is printed. It changes no run and no variant."""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, cast, get_args

from pydantic import Field

from sdgbench.orchestrator.errors import InputError, choose, fold, located
from sdgbench.orchestrator.layout.labels import choose_column, one_line
from sdgbench.orchestrator.layout.table import DIFFERENCE, ROW_HEADING, AddedColumn, Layout, Spread, TableStyle, Width
from sdgbench.orchestrator.planning.sweep import yaml_reader
from sdgbench.orchestrator.planning.sweep.yaml_reader import Entry
from sdgbench.orchestrator.registry.settings import REQUIRED, Setting

KEYS = (
    "columns",
    "add_columns",
    "settings_as_columns",
    "width",
    "decimals",
    "error",
    "difference_from",
    "rules_after",
    "latex",
    "caption",
)
DECIMALS = Setting("decimals", "decimals", Annotated[int, Field(ge=0, le=6)], REQUIRED)
ERROR = Setting("error", "error", Spread, REQUIRED)
WIDTH = Setting("width", "width", Width, REQUIRED)
SETTINGS_AS_COLUMNS = Setting("settings_as_columns", "settings_as_columns", bool, REQUIRED)
_LONGEST_LATEX = 5000


def styled(layout: Layout, block: Entry | None, compare: Entry | None) -> Layout:
    """The layout with the block's style and the sweep's `compare`, each of whose names is checked against it."""
    entries = yaml_reader.with_keys(block, "table", KEYS) if block else {}
    entries |= {"compare": compare} if compare else {}
    if not entries:
        return replace(layout, style=TableStyle())
    lines = _lines(layout)
    readers: dict[str, Callable[[Any], object]] = {
        "columns": partial(_columns, layout),
        "add_columns": partial(_added_columns, layout),
        "settings_as_columns": partial(_settings_as_columns, layout),
        "width": WIDTH.parse,
        "decimals": DECIMALS.parse,
        "error": ERROR.parse,
        "difference_from": partial(_reference, layout, lines),
        "compare": partial(_compared, layout, lines),
        "rules_after": lambda typed: [lines[choose("row", name, lines)][-1] for name in _names(typed, lines)],
        "caption": lambda typed: one_line(yaml_reader.text(typed, "caption")),
    }
    values: dict[str, Any] = _latex(layout, lines, entries.pop("latex")) if "latex" in entries else {}
    for key, entry in entries.items():
        with located(entry.where):
            values[key] = readers[key](entry.value)
    return replace(layout, style=TableStyle(**values))


def _lines(layout: Layout) -> dict[str, list[str]]:
    """The lines that each name stands for. In a grid, a row has one for each point."""
    lines = {cell.row: [cell.row] for cell in layout.cells}
    for label, point in layout.points.items():
        if "row" in point:
            lines.setdefault(point["row"], []).append(label)
    return lines


def _names(typed: object, known: Iterable[str]) -> list[str]:
    """A list, one name, or several with commas. A name may itself hold a comma."""
    if isinstance(typed, str) and fold(typed) not in map(fold, known):
        typed = typed.split(",")
    return [one_line(yaml_reader.text(item, "each item")) for item in (typed if isinstance(typed, list) else [typed])]


def _columns(layout: Layout, typed: object) -> list[str]:
    chosen = [choose_column(name, layout.columns, layout.headings) for name in _names(typed, layout.columns)]
    if not chosen or len(set(chosen)) < len(chosen):
        raise InputError(f"columns takes one or more different columns, not {chosen}")
    return chosen


def _added_columns(layout: Layout, typed: object) -> list[AddedColumn]:
    known = get_args(AddedColumn)
    chosen = [cast(AddedColumn, choose("column to add", name, known)) for name in _names(typed, known)]
    if len(set(chosen)) < len(chosen):
        raise InputError(f"add_columns takes different columns, not {chosen}")
    metrics = sorted({column.metric.name for column in layout.columns.values()})
    for name in chosen:
        if name in layout.columns:
            raise InputError(f"the table already has a column called {name}")
        if len(layout.domains) > 1:
            raise InputError(f"{name} would mix {' and '.join(layout.domains)}. Give each benchmark its own sweep.")
        if name in ("worst_target", "calibration_error") and len(metrics) > 1:
            raise InputError(f"{name} needs columns of one metric, and these have {', '.join(metrics)}")
    if "worst_target" in chosen and len({key.domain for key in layout.keys.values()}) < 2:
        raise InputError("worst_target needs several targets, and this table has one")
    return chosen


def _settings_as_columns(layout: Layout, typed: object) -> bool:
    is_asked = bool(SETTINGS_AS_COLUMNS.parse(typed))
    if is_asked and not layout.points:
        raise InputError("settings_as_columns gives each axis of a grid a column, and this sweep has no grid")
    return is_asked


def _settings(layout: Layout) -> dict[str, list[str]]:
    """The spellings in the table and its views that each name stands for: `lambda` also for `cperb.lambda`."""
    spelled = [axis for point in layout.points.values() for axis in point if axis != "row"]
    spelled += [point.panel for point in layout.plot_points.values()]
    spelled += [key for search in layout.searches.values() for each in search.candidates for key in each.settings]
    names: dict[str, list[str]] = {}
    for key in dict.fromkeys(spelled):
        for name in dict.fromkeys([key, key.rpartition(".")[2]]):
            names.setdefault(name, []).append(key)
    return names


def _compared(layout: Layout, lines: dict[str, list[str]], typed: object) -> list[str]:
    rows = [_reference(layout, lines, name) for name in _names(typed, lines)]
    if len(rows) != 2 or rows[0] == rows[1]:
        raise InputError("compare takes two different rows, as in `compare: [ERM, Mine]`")
    return rows


def _reference(layout: Layout, lines: dict[str, list[str]], typed: object) -> str:
    name = choose("row", one_line(yaml_reader.text(typed, "difference_from")), lines)
    line, *others = lines[name]
    if others:
        raise InputError(f"{name} has a line for each point of the grid. Name one, such as {line!r}.")
    if any(cell.cited for cell in layout.cells if cell.row == line):
        raise InputError(f"{name} is cited, and differences are taken only between measured rows")
    return line


def _latex(layout: Layout, lines: dict[str, list[str]], stated: Entry) -> dict[str, Any]:
    shown = [*lines, *layout.columns, *(name for cell in layout.cells for name in (cell.group, cell.panel) if name)]
    shown += [*(cell.quote.source for cell in layout.cells if cell.quote), ROW_HEADING, DIFFERENCE]
    shown += get_args(AddedColumn)
    settings = _settings(layout)
    # A row that is called `title` or `caption` keeps that name.
    parts = {layout.title: "latex_title", "title": "latex_title", "caption": "latex_caption"}
    parts = {name: part for name, part in parts.items() if name not in shown}
    by_name: dict[str, str] = {}
    values: dict[str, Any] = {"latex": by_name, "latex_settings": {}}
    seen: set[str] = set()
    for typed, entry in yaml_reader.mapping(stated.value, f"{stated.where}: latex").items():
        with located(entry.where):
            name = choose("row, column or source", one_line(typed), [*shown, *parts, *settings])
            if name in seen or parts.get(name) in values:
                raise InputError(f"{name!r} is repeated")
            seen.add(name)
            if name in parts:
                values[parts[name]] = _contained(entry, name)
            elif name in shown:
                by_name[name] = _contained(entry, name)
            else:
                # A setting's full name wins over its bare one, whichever is stated first.
                own = [key for key in settings[name] if key == name or key not in values["latex_settings"]]
                values["latex_settings"] |= dict.fromkeys(own, _contained(entry, name))
    return values


def _contained(entry: Entry, name: str) -> str:
    """LaTeX that ends where its cell does. Otherwise it would swallow a mark, or move numbers to another column."""
    if entry.has_escapes:
        raise InputError("between double quotes, YAML reads \\t, \\b and so on as other characters. Use single quotes.")
    source = one_line(yaml_reader.text(entry.value, name))
    if len(source) > _LONGEST_LATEX:
        raise InputError(f"the LaTeX of {name} has more than {_LONGEST_LATEX:,} characters")
    tokens, depth = re.findall(r"\\.?|[{}%&$#]", source), 0
    for token in tokens:
        depth += (token == "{") - (token == "}")
        if token in ("%", "#") or (token == "&" and not depth):
            raise InputError(f"the LaTeX of {name} has a bare {token}. Write \\{token}.")
        if token in ("\\", "\\\\") and not depth:
            raise InputError(f"the LaTeX of {name} would end its line. For two lines, write \\shortstack{{a \\\\ b}}.")
        if depth < 0:
            break
    if depth or tokens.count("$") % 2:
        raise InputError(f"the LaTeX of {name} has a {'brace' if depth else '$'} without its partner")
    return source
