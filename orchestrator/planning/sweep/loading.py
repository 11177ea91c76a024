"""A sweep as its file states it."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import combinations
from pathlib import Path
from typing import Annotated, Any, TypeAlias, cast, get_args

from pydantic import Field

from sdgbench.orchestrator.errors import InputError, choose, located
from sdgbench.orchestrator.layout.labels import one_line
from sdgbench.orchestrator.layout.table import FigureKind, RowRule, Rule
from sdgbench.orchestrator.planning.sweep import (
    cited_rows,
    published,
    python_values,
    search_block,
    settings_from,
    yaml_reader,
)
from sdgbench.orchestrator.planning.sweep.assignments import (
    Assignment,
    assign,
    choose_key,
    describe,
    reached,
)
from sdgbench.orchestrator.planning.sweep.checkpoint_files import CheckpointFile, named_files
from sdgbench.orchestrator.planning.sweep.names import file_sweep_name, is_path, own_sweep_name, shipped, spelled_out
from sdgbench.orchestrator.planning.sweep.search_block import Search
from sdgbench.orchestrator.planning.sweep.settings_from import SettingsFrom
from sdgbench.orchestrator.planning.sweep.yaml_reader import Entry, Value, split_table
from sdgbench.orchestrator.registry.catalog import BENCHMARKS, ROLES
from sdgbench.orchestrator.registry.settings import REQUIRED, Setting
from sdgbench.orchestrator.spec import digest
from sdgbench.orchestrator.support.defaults import MOST_SEEDS
from sdgbench.orchestrator.support.files import absolute

SEED_COUNT = Setting("seeds", "seeds", Annotated[int, Field(ge=1, le=MOST_SEEDS)], REQUIRED)
OWN_KEYS = (
    "extends",
    "title",
    "note",
    "published",
    "baseline",
    "scale",
    "seeds",
    "keep_weights",
    "further_columns",
    "ticks",
    "figure",
    "grid",
    "rows",
    "table",
    "compare",
    "search",
    "select",
    "at_scale",
)
ROW_KEYS = ("checkpoint", "cited", "grid", "search", "select", "at_scale", "settings_from", "version")

Axis = dict[str, list[Assignment]]  # by the label of each distinct value
AtScale = dict[str, list[Assignment]]
SweepSource: TypeAlias = str | os.PathLike[str] | Mapping[str, Any]  # a shipped name, a file, or a file's content


@dataclass(frozen=True)
class RowVersion:
    id: str
    where: str


@dataclass(frozen=True)
class Row:
    name: str
    assignments: list[Assignment] = field(default_factory=list)
    cited: bool = False
    quoted: cited_rows.QuotedRow | None = None  # for a cited row that is not the CPerb paper's
    checkpoints: list[CheckpointFile] = field(default_factory=list)  # which it scores, in place of training
    grid: dict[str, Axis] = field(default_factory=dict)  # whose points are candidates, and not lines
    search: Search | None = None
    select: RowRule | None = None
    at_scale: AtScale = field(default_factory=dict)
    settings_from: SettingsFrom | None = None
    version: RowVersion | None = None  # of its plugin, whose stored runs it shows

    @property
    def stated(self) -> list[Assignment]:
        """With one for each key of its grid."""
        return [*self.assignments, *(each for axis in self.grid.values() for each in flattened(axis))]


@dataclass(frozen=True)
class Figure:
    kind: FigureKind
    target: str | None
    where: str


@dataclass(frozen=True)
class Sweep:
    name: str
    address: str = field(compare=False)  # what names it to `run`, from any folder; empty for a dict
    definition: str  # a digest of what the file says, besides `table` and `compare`
    title: str
    note: str  # for the caption
    assignments: list[Assignment]
    axes: dict[str, Axis]  # `source` and `seed` are always axes, if stated at all
    rows: list[Row]  # none in a grid
    baseline: str | None
    published: str | None  # the number of the paper's table that this one rebuilds
    beside_rivals: bool  # whether the report shows the rivals' published numbers
    scale: str | None
    seeds: int
    keep_weights: bool
    further_columns: bool
    ticks: dict[str, str]  # for each word that rows' names may add to the first row's, its column's heading
    figure: Figure | None
    table: Entry | None = None  # it is read once the table's rows and columns are known
    compare: Entry | None = None  # and so is this
    search: Search | None = None
    select: Rule | None = None
    at_scale: AtScale = field(default_factory=dict)
    content: str = field(default="", compare=False)  # of a dict, as JSON, since it has no file to read again

    def at(self, scale: str) -> "Sweep":
        """With what it states for that scale alone."""
        rows = [replace(row, assignments=row.assignments + row.at_scale.get(scale, [])) for row in self.rows]
        return replace(self, assignments=self.assignments + self.at_scale.get(scale, []), rows=rows)


def load_all(sources: Iterable[SweepSource]) -> list[Sweep]:
    loaded: dict[str, Sweep] = {}
    for source in sources:
        for sweep in map(load, spelled_out([source])) if isinstance(source, str) else [load(source)]:
            if loaded.setdefault(sweep.name, sweep) != sweep:
                advice = "Rename one file." if sweep.address else "Give each dict its own `name`."
                raise InputError(f"two sweeps are called {sweep.name}, so their tables would collide. {advice}")
    return list(loaded.values())


def load(source: SweepSource) -> Sweep:
    """A shipped sweep by its name, a file by its path, or a dict."""
    if isinstance(source, Mapping):
        return from_dict(source, Path.cwd())
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"a sweep is a shipped name, a path or a dict, not {source!r}")
    if isinstance(source, str) and not is_path(source):
        name = choose("sweep", source, shipped())
        return _sweep(yaml_reader.read(shipped()[name], name), shipped()[name].parent, name, name, name)
    typed = os.fspath(source)
    path = absolute(typed)
    return _sweep(yaml_reader.read(path, typed), path.parent, typed, file_sweep_name(typed), str(path))


def from_dict(source: Mapping[str, Any], folder: Path) -> Sweep:
    """Its key `name` stands for a file's name, and its relative paths start at `folder`."""
    content = yaml_reader.mapping(python_values.read(source, "sweep"), "sweep")
    text = python_values.flow_style(content)
    named = content.pop("name", Entry("sweep", ""))
    name = yaml_reader.text(named.value, named.where)
    if not re.fullmatch(r"\w[\w .+-]{0,199}", name) or is_path(name):
        raise InputError(f"{named.where}: {name!r} cannot name a table's files. Use letters, digits, - and _.")
    return replace(_sweep(content, folder, "sweep", own_sweep_name(name), ""), content=text)


def axis(key: str, values: Value, where: str, folder: Path) -> Axis:
    """A single value counts as a list of one, and a repeated value counts once."""
    if values == []:
        raise InputError(f"{where}: the axis {key} has no values")
    if isinstance(values, str) and "," in values:
        raise InputError(f"{where}: several values go in brackets: {key}: [{values}]")
    choices = [assign(key, value, where, folder) for value in (values if isinstance(values, list) else [values])]
    distinct = {describe(choice): choice for choice in choices}
    if key == "seed" and len(distinct) > MOST_SEEDS:
        raise InputError(f"{where}: these are {len(distinct):,} seeds; a sweep may have {MOST_SEEDS:,}")
    return distinct


def flattened(axis: Axis) -> list[Assignment]:
    """One assignment for each key that an axis sets."""
    return list({assignment.key: assignment for choice in axis.values() for assignment in choice}.values())


def _sweep(content: Value, folder: Path, origin: str, name: str, address: str) -> Sweep:
    entries = _extended(_entries(content, origin, OWN_KEYS), folder)
    own = {key: entries.pop(key) for key in OWN_KEYS if key in entries}

    def stated(key: str, annotation: Any, default: Any) -> Any:
        if key not in own:
            return default
        with located(own[key].where):
            return Setting(key, key, annotation, REQUIRED).parse(own[key].value)

    grid = _grid(own)
    for key in ("source", "seed"):
        if key in entries and key in grid:
            raise InputError(f"{entries[key].where}: {key!r} is repeated under `grid`")
        if key in entries:
            grid[key] = entries.pop(key)
    if "seed" in grid and "seeds" in own:
        raise InputError(f"{own['seeds'].where}: `seeds` and `seed` both give the seeds. Keep one.")
    axes = {key: axis(key, entry.value, entry.where, folder) for key, entry in grid.items()}
    rows = list(_rows(own["rows"], folder)) if "rows" in own else []
    _refuse_clashes(axes, rows)

    def one_of(key: str, names: Iterable[str]) -> str | None:
        if key not in own:
            return None
        with located(own[key].where):
            return choose(key, yaml_reader.text(own[key].value, key), names)

    numbers = one_of("published", [*published.tables(), published.RIVALS])
    return Sweep(
        name=name,
        address=address,
        definition=split_table(content)[0] if own.keys() & {"table", "compare"} else digest(repr(content)),
        title=one_line(stated("title", str, name)),
        note=one_line(stated("note", str, "")),
        assignments=_assignments(entries, folder),
        axes=axes,
        rows=rows,
        baseline=one_of("baseline", [row.name for row in rows]),
        published=None if numbers == published.RIVALS else numbers,
        beside_rivals=numbers == published.RIVALS,
        scale=stated("scale", str, None),
        seeds=stated("seeds", SEED_COUNT.annotation, 3 if rows else 1),
        keep_weights=stated("keep_weights", bool, bool(rows)),
        further_columns=stated("further_columns", bool, False),
        ticks=_ticks(own["ticks"]) if "ticks" in own else {},
        figure=_figure(own["figure"]) if "figure" in own else None,
        table=own.get("table"),
        compare=own.get("compare"),
        search=search_block.read(own["search"], folder) if "search" in own else None,
        select=stated("select", Rule, None),
        at_scale=_at_scale(own, folder),
    )


def _extended(entries: dict[str, Entry], folder: Path) -> dict[str, Entry]:
    """The keys of the shipped sweep that a file extends, with the file's own rows and axes added and its other keys."""
    if "extends" not in entries:
        return entries
    with located(entries["extends"].where):
        name = choose("shipped sweep", yaml_reader.text(entries["extends"].value, "extends"), shipped())
    base = _entries(yaml_reader.read(shipped()[name], name), name, OWN_KEYS)
    if "rows" in base and "rows" in entries:
        theirs, ours = (
            yaml_reader.mapping(each["rows"].value, f"{each['rows'].where}: rows") for each in (base, entries)
        )
        if taken := [row for row in ours if row in theirs]:
            raise InputError(f"{ours[taken[0]].where}: {name} already has a row {taken[0]!r}. Choose another name.")
        entries["rows"] = Entry(theirs | ours, entries["rows"].where)
    axes = _grid(entries)
    # A part's mapping states further keys.
    settings = _assignments({key: entry for key, entry in entries.items() if key in ROLES}, folder)
    keys = {*entries, *axes, *(each.key for each in settings)}
    stated = {target for key in keys | ({"seeds"} if "seed" in keys else set()) for target in reached(key)}

    def merged(theirs: dict[str, Entry], ours: dict[str, Entry]) -> dict[str, Entry]:
        """What the file states replaces the shipped sweep's, be either a value or an axis."""
        return {key: entry for key, entry in theirs.items() if key in ours or not reached(key) & stated} | ours

    return merged(base, entries) | {"grid": Entry(merged(_grid(base), axes), entries["extends"].where)}


def _grid(entries: dict[str, Entry]) -> dict[str, Entry]:
    return _entries(entries["grid"].value, f"{entries['grid'].where}: grid") if "grid" in entries else {}


def _ticks(stated: Entry) -> dict[str, str]:
    entries = yaml_reader.mapping(stated.value, f"{stated.where}: ticks")
    with located(stated.where):
        return {word: one_line(yaml_reader.text(entry.value, word)) for word, entry in entries.items()}


def _figure(stated: Entry) -> Figure:
    with located(stated.where):
        given = stated.value if isinstance(stated.value, dict) else {"name": stated}
        keys = {
            choose("key of a figure", key, ["name", "target"]): yaml_reader.text(e.value, key)
            for key, e in given.items()
        }
        if "name" not in keys:
            raise InputError("figure as a mapping needs a `name`")
        kind = cast(FigureKind, choose("figure", keys["name"], get_args(FigureKind)))
    return Figure(kind, keys.get("target"), stated.where)


def _entries(value: Value, what: str, own_keys: Iterable[str] = ()) -> dict[str, Entry]:
    """A mapping, with its keys checked and spelled our way."""
    entries: dict[str, Entry] = {}
    for typed, entry in yaml_reader.mapping(value, what).items():
        with located(entry.where):
            key = choose_key(typed, own_keys)
            if key in entries:
                raise InputError(f"{key!r} is repeated")
        entries[key] = entry
    return entries


def _assignments(entries: dict[str, Entry], folder: Path) -> list[Assignment]:
    groups = [assign(key, entry.value, entry.where, folder) for key, entry in entries.items()]
    for earlier, later in combinations(groups, 2):
        _refuse_overlap(later, earlier)
    return [assignment for group in groups for assignment in group]


def _rows(rows: Entry, folder: Path) -> Iterator[Row]:
    named = yaml_reader.mapping(rows.value, f"{rows.where}: rows")
    if not named:
        raise InputError(f"{rows.where}: `rows` is empty")
    names = set()
    for typed, row in named.items():
        if (name := one_line(typed)) in names:
            raise InputError(f"{row.where}: {name!r} is repeated")
        names.add(name)
        entries = _entries(row.value, f"{row.where}: a row", ROW_KEYS)
        is_quoted = "cited" in entries and isinstance(entries["cited"].value, dict)
        quoted = cited_rows.read(entries.pop("cited")) if is_quoted else None
        with located(row.where):
            if fixed := sorted(entries.keys() & {"benchmark", "source", "seed"}):
                raise InputError(f"all rows share the {fixed[0]}; state it above them")
            cited = "cited" in entries and Setting("cited", "cited", bool, False).parse(entries.pop("cited").value)
            if (cited or quoted) and entries:
                raise InputError("a cited row is not trained, so it takes no settings")
        own = {key: entries.pop(key) for key in ROW_KEYS if key in entries and key != "checkpoint"}
        if "settings_from" in own and (key := next((key for key in ("grid", "search") if key in own), None)):
            raise InputError(f"{row.where}: a row with settings_from is not tuned again, so it takes no {key}")
        if files := entries.pop("checkpoint", None):
            if own:
                raise InputError(f"{row.where}: a row of checkpoints is not trained, so it takes no {next(iter(own))}")
            stated = _assignments(entries, folder)
            yield Row(name, stated, checkpoints=named_files(files, stated, folder))
            continue
        search = search_block.read(own["search"], folder) if "search" in own else None
        stated, grid = _assignments(entries, folder), _row_grid(own, folder)
        for earlier, later in combinations([stated, *map(flattened, grid.values())], 2):
            _refuse_overlap(later, earlier)
        yield Row(
            name,
            stated,
            cited or is_quoted,
            quoted,
            grid=grid,
            search=search,
            select=_row_rule(own["select"]) if "select" in own else None,
            at_scale=_at_scale(own, folder),
            settings_from=settings_from.read(own["settings_from"], folder) if "settings_from" in own else None,
            version=_row_version(own["version"]) if "version" in own else None,
        )


def _row_version(stated: Entry) -> RowVersion:
    with located(stated.where):
        typed = yaml_reader.text(stated.value, "version").lower()
        if not re.fullmatch(r"[0-9a-f]{4,12}", typed):
            raise InputError(
                f"version takes an id from `sdgbench versions`, such as 3f2a91, and not {typed!r}. For a plugin's "
                "setting of that name, write its qualified key, such as mine.version."
            )
    return RowVersion(typed, stated.where)


def _row_rule(stated: Entry) -> RowRule:
    with located(stated.where):
        return cast(RowRule, choose("rule of a row", yaml_reader.text(stated.value, "select"), get_args(RowRule)))


def _at_scale(own: dict[str, Entry], folder: Path) -> AtScale:
    found: AtScale = {}
    if "at_scale" in own:
        scales = list(dict.fromkeys(scale for cls in BENCHMARKS.classes.values() for scale in cls.scales))
        for scale, entry in yaml_reader.with_keys(own["at_scale"], "at_scale", scales).items():
            entries = _entries(entry.value, f"{entry.where}: {scale}")
            if fixed := sorted(entries.keys() & {"benchmark", "source", "seed"}):
                raise InputError(f"{entry.where}: the {fixed[0]} is the same at every scale")
            found[scale] = _assignments(entries, folder)
    return found


def _row_grid(own: dict[str, Entry], folder: Path) -> dict[str, Axis]:
    for key, entry in (entries := _grid(own)).items():
        with located(entry.where):
            search_block.refuse_shared(key)
    return {key: axis(key, entry.value, entry.where, folder) for key, entry in entries.items()}


def _refuse_clashes(axes: dict[str, Axis], rows: list[Row]) -> None:
    """A row's label must never name a value that something else replaced."""
    varied = [flattened(axis) for axis in axes.values()]
    for earlier, later in combinations([*varied, [a for row in rows for a in row.stated]], 2):
        _refuse_overlap(later, earlier)


def _refuse_overlap(later: list[Assignment], earlier: list[Assignment]) -> None:
    for one in later:
        for other in earlier:
            if one.overlaps(other):
                raise InputError(f"{one.where}: {one.key} clashes with {other.key} ({other.where}). Keep one.")
