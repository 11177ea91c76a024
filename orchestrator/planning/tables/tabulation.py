"""An expanded sweep as the layout of its table."""

from collections import Counter
from functools import cache
from typing import Any

from sdgbench.orchestrator.benchmarks.base import Column
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.evaluation.scores import ScoreKey, stage_readout
from sdgbench.orchestrator.layout import labels
from sdgbench.orchestrator.layout.marks import TUNED_BY_ORACLE, Mark, saw_targets, trained_elsewhere
from sdgbench.orchestrator.layout.table import ORACLES, CellLayout, ColumnLayout, Layout, Reading, SearchLayout
from sdgbench.orchestrator.methods.common.restyling import Restyling
from sdgbench.orchestrator.planning.expand.block import Block, Point
from sdgbench.orchestrator.planning.expand.expansion import Expansion
from sdgbench.orchestrator.planning.sweep import published, table_block
from sdgbench.orchestrator.planning.tables.captions import describe_departures, describe_method
from sdgbench.orchestrator.planning.tables.citations import citation_of, cited_name, published_values, quotes
from sdgbench.orchestrator.planning.tables.domainbed_bugs import bug_marks
from sdgbench.orchestrator.planning.tables.figures import figure_layout
from sdgbench.orchestrator.planning.tables.search_layout import (
    awaited_id,
    deciding_runs,
    resembled_groups,
    search_key,
    search_layout,
)
from sdgbench.orchestrator.planning.tables.shown_metric import metric_named
from sdgbench.orchestrator.registry import plugins
from sdgbench.orchestrator.registry.catalog import ADAPTERS, METHODS, backbone_of
from sdgbench.orchestrator.runs import readouts
from sdgbench.orchestrator.spec import RunSpec, as_text, digest
from sdgbench.orchestrator.support.files import absolute

_ELSEWHERE = "Trained elsewhere, and only scored here. Its recipe, its data and how it was selected are not checked."


def tabulate(expansion: Expansion, is_whole: bool = True) -> Layout:
    """Unless it `is_whole`, it lacks the further runs of `leave-one-out`, and must be neither stored nor reported."""
    sweep, blocks = expansion.sweep, expansion.blocks
    citation = citation_of(expansion)

    lines: dict[str, dict[str, list[CellLayout]]] = {row.name: {} for row in expansion.rows}
    described: dict[str, ColumnLayout] = {}
    keys: dict[str, ScoreKey] = {}
    searches: dict[str, SearchLayout] = {}
    by_block = _columns(blocks, sweep.further_columns)
    headings = {name: heading for block in blocks for name, heading in block.benchmark.domains.items()}
    quoted = quotes(expansion, [column.name for columns in by_block for column in columns], headings)
    searched_keys: list[str] = []
    for block, columns in zip(blocks, by_block, strict=True):
        described |= {column.name: _column_layout(block, column) for column in columns}
        keys |= (own_keys := _keys(block, columns))
        if block.is_grid and block.benchmark.has_search_set:
            searched_keys += own_keys
        for row in (row for row in expansion.rows if row.cited):
            if row.quoted:
                cells = [_cell(row.name, c, {}, cited=True, quote=quoted[row.name][c.name]) for c in columns]
            else:
                values = published_values(block, citation.table, cited_name(sweep.name, citation, row.name))
                cells = [_cell(row.name, column, values, cited=True) for column in columns]
            lines[row.name].setdefault(row.name, []).extend(cells)
        for point in block.points:
            values = published_values(block, sweep.published, point.label)
            cells = _cells(block, point, columns, values, searches, is_whole)
            lines[point.row.name].setdefault(point.label, []).extend(cells)
    cells = [cell for by_label in lines.values() for line in by_label.values() for cell in line]
    if len({(cell.row, cell.column) for cell in cells}) < len(cells):
        raise InputError(f"two rows or two columns of {sweep.name} would have the same name")

    content = [
        # A column's group is left out, since it changes no number.
        [block.sources, [[c.name, c.scores, c.panel] for c in block.columns()]]
        + [
            [
                point.resolved.spec.id,
                point.resolved.scoring.eval_images,
                _readout_in_variant(point),
                *_search_in_variant(block, point),
            ]
            for point in block.points
        ]
        for block in blocks
    ]
    shape = [[cell.row, cell.column, cell.cited] for cell in cells]
    overrides = expansion.overrides.text()
    resolved = [point.resolved for block in blocks for point in block.variants]
    scored_by = (part for each in resolved for part in readouts.named_parts(each.readout))
    given, used = plugins.used_by((each.spec for each in resolved), scored_by)
    points = {
        point.label: ({"row": point.row.name} if point.row.name else {}) | point.values
        for point in blocks[0].points
        if point.values
    }
    table = sweep.published or citation.table or citation.asked
    layout = Layout(
        sweep=sweep.name,
        definition=sweep.definition,
        variant=digest([sweep.name, blocks[0].scale, overrides, list(sweep.axes.get("seed", [])), shape, content]),
        title=sweep.title,
        description=" ".join([describe_method(expansion), *_versions(blocks), *citation.remarks]),
        departures=describe_departures(expansion),
        domains=_domains(blocks),
        scale=blocks[0].scale,
        overrides=overrides,
        axes=[name for name in sweep.axes if name != "seed" or expansion.names_seeds],
        baseline=next(iter(lines[sweep.baseline or next(row.name for row in expansion.rows if not row.quoted)])),
        published_table=table,
        cells=cells,
        arguments=[
            sweep.address,
            *(word for option in expansion.overrides.typed for word in ("--set", option)),
            *(word for path in given for word in ("--plugin", path)),
            *(["--data", "DIR"] if any(block.benchmark.needs_data for block in blocks) else []),
        ],
        plugins=used,
        declared_scale=expansion.declared_scale,
        content=sweep.content,
        folder=str(absolute(expansion.overrides.folder)) if expansion.overrides.typed or sweep.content else "",
        headings=headings,
        points=points,
        searched_keys=searched_keys,
        figure=figure_layout(expansion),
        cited_table=citation.table,
        columns=described,
        keys=keys,
        plot_points=labels.plot_points({point.label: _listed(point) for point in blocks[0].points}, points),
        components=labels.components(lines, sweep.rows[0].name.partition("+")[0] if sweep.rows else "", sweep.ticks),
        ticks=sweep.ticks,
        protocol=_protocol(sweep.name, blocks),
        domainbed_table=_domainbed_table(blocks),
        select=sweep.select,
        row_rules={point.label: point.row.select for point in blocks[0].points if point.row.select},
        rivals_benchmark=_rivals_benchmark(sweep.name, blocks) if sweep.beside_rivals else "",
        searches=searches,
        deciding_runs=deciding_runs(blocks),
        spaces={point.label: text for point in blocks[0].points if (text := _space(blocks[0], point))},
        resembled=_resembled(blocks),
    )
    return table_block.styled(layout, sweep.table, sweep.compare)


def _versions(blocks: list[Block]) -> list[str]:
    found = {}
    for point in (point for block in blocks for point in block.points):
        if point.version and point.row.version:
            shown = f"stored runs of the version {point.row.version.id} of {' and '.join(point.version.names)}."
            found[point.row.name] = point.version.problem or shown
    return [f"{row}: {said}" for row, said in found.items()]


def _protocol(sweep: str, blocks: list[Block]) -> str:
    protocols = {block.points[0].resolved.spec.protocol for block in blocks}
    if len(protocols) > 1:
        raise InputError(f"{sweep} would mix DomainBed's protocol with a benchmark's own. Give each its own sweep.")
    return protocols.pop()


def _rivals_benchmark(sweep: str, blocks: list[Block]) -> str:
    """Empty if the table's columns or scores are not those that the numbers are about."""
    block = blocks[0]
    if len(blocks) > 1 or block.benchmark.name not in published.rivals():
        raise InputError(f"{sweep}: the rivals' numbers are for a sweep on one of {' and '.join(published.rivals())}")
    return "" if block.holds_out or block.metric != "accuracy" else block.benchmark.name


def _domainbed_table(blocks: list[Block]) -> str:
    block = blocks[0]
    leaves_one_out = all(len(block.splits.targets(sources)) == 1 for sources in block.source_sets.values())
    is_alike = len(blocks) == 1 and block.points[0].resolved.spec.protocol and block.metric == "accuracy"
    return block.benchmark.name if is_alike and leaves_one_out else ""


def _search_in_variant(block: Block, point: Point) -> list[object]:
    """Nothing for a single run."""
    if point.tuned:
        origin = point.tuned.origin
        own = [each.resolved.spec.id for each in point.variants(block.most_sources)]
        return [own, origin.rule, origin.point.resolved.spec.id, _search_in_variant(origin.block, origin.point)]
    if not (point.candidates and point.is_searched):
        return []
    search, count = point.candidates.search, block.most_sources
    spaces = [point.candidates.space(number, count).drawn for number in range(len(point.candidates.points))]
    ids = [[each.resolved.spec.id, _readout(each)] for each in point.variants(count)]
    stopping = [block.stops_on_augmented] if search and search.early_stopping else []
    drawn = repr([[(each.key, each.distribution) for each in space] for space in spaces])
    return [ids, search and [search.draws, search.seed or 0, drawn, stopping]]


def _space(block: Block, point: Point) -> str:
    if not (point.candidates and point.is_searched) or point.resolved.impossible:
        return ""
    parts = [f"{axis} among {', '.join(values)}" for axis, values in point.row.grid.items()]
    points = range(len(point.candidates.points)) if len(point.candidates) > len(point.candidates.points) else ()
    return "; ".join(
        dict.fromkeys([*parts, *(point.candidates.space(n, block.most_sources).describe() for n in points)])
    )


def _resembled(blocks: list[Block]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for point in (point for block in blocks for point in block.variants if not point.row.checkpoints):
        if groups := resembled_groups(point.resolved.spec, point.is_searched):
            found[point.label] = sorted({*found.get(point.label, ()), *groups})
    return found


def _columns(blocks: list[Block], further: bool) -> list[list[Column]]:
    """Each block's columns, with the benchmark's name before them where they would be ambiguous."""
    columns = [block.columns(further) for block in blocks]
    if max(Counter(column.name for group in columns for column in group).values()) == 1:
        return columns
    return [
        [_titled(column, block.benchmark.title) for column in group]
        for block, group in zip(blocks, columns, strict=True)
    ]


def _titled(column: Column, title: str) -> Column:
    return column._replace(name=f"{title} {column.name}", group=f"{title} {column.group}".strip())


def _column_layout(block: Block, column: Column) -> ColumnLayout:
    name = ScoreKey.named(next(iter(column.scores.values()))[0]).metric
    return ColumnLayout(
        labels.column_heading(column.name, column.panel, column.group),
        metric_named(name, block.benchmark, block.metric),
        labels.names_average(column.name) if column.is_average is None else column.is_average,
    )


def _readout(point: Point) -> str:
    """The prefix of the scores that its row shows."""
    return point.resolved.readout.key


def _readout_in_variant(point: Point) -> int | str | None:
    """A stage counts by its number, as in the variants that stores hold."""
    stage = point.resolved.scoring.stage
    return stage if _readout(point) == stage_readout(stage) else _readout(point)


def _marks(point: Point) -> list[Mark]:
    adapter, method = point.resolved.readout.adapter, point.resolved.spec.method
    adapts = adapter and ADAPTERS[adapter.name].learns_from_targets
    note = "Saw unlabelled images of each target at test time, so this is not domain generalization alone."
    saw = bool(adapts or METHODS[method.name].reads_test_batches(method.settings))
    marks = [trained_elsewhere(_ELSEWHERE)] if point.row.checkpoints else bug_marks(point)
    if point.tuned and point.tuned.origin.point.is_searched and point.tuned.origin.rule in ORACLES:
        marks = [*marks, TUNED_BY_ORACLE]
    return [*marks, saw_targets(note)] if saw else marks


@cache
def _key_text(score: str, images: int | None, readout: str) -> str:
    """Every run of a column asks for the same."""
    return str(ScoreKey.named(score, images, readout))


def _keys(block: Block, columns: list[Column]) -> dict[str, ScoreKey]:
    scores = [score for column in columns for listed in column.scores.values() for score in listed]
    scorings = dict.fromkeys((point.resolved.scoring.eval_images, _readout(point)) for point in block.points)
    for point in (point for point in block.points if point.is_searched or point.tuned):
        own = (each for seed, source in block.specs(point) for each in block.candidates(point, source, seed))
        scorings |= {(point.resolved.scoring.eval_images, each.resolved.readout.key): None for each in own}
    return {str(key): key for key in (ScoreKey.named(score, *scoring) for scoring in scorings for score in scores)}


def _listed(point: Point) -> list[str]:
    """The items of the lists that its row sets."""
    lists = [each.value for each in point.row.assignments if isinstance(each.value, list | tuple)]
    return [as_text(item) for items in lists for item in items]


def _is_adaptation(spec: RunSpec) -> bool:
    """Feature perturbations were published for the maps of convolutions, which tokens must be arranged to resemble."""
    method = METHODS[spec.method.name]
    perturbs_features = bool(spec.features) or issubclass(method, Restyling)
    on_tokens = perturbs_features and "tokens" in backbone_of(spec).traits
    return on_tokens or method.is_adaptation(spec.method.settings, spec.benchmark.name)


def _cell(row: str, column: Column, values: dict[str, float | None], **content: Any) -> CellLayout:
    return CellLayout(
        row, column.name, published=values.get(column.name), panel=column.panel, group=column.group, **content
    )


def _cells(
    block: Block,
    point: Point,
    columns: list[Column],
    values: dict[str, float | None],
    searches: dict[str, SearchLayout],
    is_whole: bool,
) -> list[CellLayout]:
    """Adds the line's own to `searches`."""
    if reason := point.resolved.impossible:
        return [_cell(point.label, column, values, impossible=reason) for column in columns]
    specs, scoring = block.specs(point), point.resolved.scoring
    variants, own_readout = point.variants(block.most_sources), _readout(point)
    adaptation = any(_is_adaptation(each.resolved.spec) for each in variants)
    marks = list(dict.fromkeys(mark for each in variants for mark in _marks(each)))
    searched: dict[tuple[int, str], str] = {}
    for (seed, source), spec in specs.items():
        if search := search_layout(block, point, source, seed, is_whole):
            searched[seed, source] = search_key(point.label, spec)
            searches[searched[seed, source]] = search

    def reading(seed: int, source: str, scores: list[str]) -> Reading:
        spec, key = specs[seed, source], searched.get((seed, source))
        readout = searches[key].candidates[0].readout if key else own_readout
        keys = [_key_text(score, scoring.eval_images, readout) for score in scores]
        if block.awaited(point, source, seed):
            return Reading(awaited_id(point.label, spec), keys)
        return Reading(spec.id, keys, spec.parent.id if spec.parent else None, key)

    cells = []
    for column in columns:
        parts = column.scores.items()
        # A row of checkpoints may lack some.
        whole = [seed for seed in block.seeds if all((seed, source) in specs for source, _ in parts)]
        seeds = {seed: [reading(seed, source, scores) for source, scores in parts] for seed in whole}
        if not seeds:
            lacking = next(source for source, _ in parts if (block.seeds[0], source) not in specs)
            reason = block.obstacle(point, lacking)
            reason = reason or f"{point.label} has no checkpoint that was trained on {block.heading(lacking)}"
            cells.append(_cell(point.label, column, values, impossible=reason, marks=marks))
            continue
        cells.append(_cell(point.label, column, values, seeds=seeds, adaptation=adaptation, marks=marks))
    return cells


def _domains(blocks: list[Block]) -> dict[str, list[str]]:
    used: dict[str, set[str]] = {}
    for block in blocks:
        names = used.setdefault(block.points[0].resolved.spec.dataset, set())
        for sources in block.source_sets.values():
            names.update(map(block.splits.as_source, sources), block.splits.targets(sources))
    return {dataset: sorted(names) for dataset, names in used.items()}
