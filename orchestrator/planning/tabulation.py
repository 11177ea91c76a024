"""An expanded sweep as the layout of its table."""

from collections import Counter
from typing import Any

from sdgbench.orchestrator.benchmarks.base import AVERAGE, Column
from sdgbench.orchestrator.errors import InputError, choose, located
from sdgbench.orchestrator.evaluation.scores import ScoreKey, stage_readout
from sdgbench.orchestrator.planning import plugins, published
from sdgbench.orchestrator.planning.captions import describe_method
from sdgbench.orchestrator.planning.catalog import METHODS
from sdgbench.orchestrator.planning.expansion import Block, Expansion, Point
from sdgbench.orchestrator.planning.figures import figure_layout
from sdgbench.orchestrator.planning.layout import CellLayout, Layout, Reading
from sdgbench.orchestrator.planning.spec import RunSpec, digest


def tabulate(expansion: Expansion) -> Layout:
    sweep, blocks = expansion.sweep, expansion.blocks
    cited = any(row.cited for row in expansion.rows)
    table = sweep.published or (blocks[0].benchmark.cited_table if cited else None)

    lines: dict[str, dict[str, list[CellLayout]]] = {row.name: {} for row in expansion.rows}
    for block, columns in zip(blocks, _columns(blocks, sweep.further_columns), strict=True):
        for row in (row for row in expansion.rows if row.cited):
            values = _published(block, table, _cited_name(sweep.name, table, row.name))
            cells = [_cell(row.name, column, values, cited=True) for column in columns]
            lines[row.name].setdefault(row.name, []).extend(cells)
        for point in block.points:
            cells = _cells(block, point, columns, _published(block, sweep.published, point.label))
            lines[point.row.name].setdefault(point.label, []).extend(cells)
    cells = [cell for labels in lines.values() for line in labels.values() for cell in line]
    if len({(cell.row, cell.column) for cell in cells}) < len(cells):
        raise InputError(f"two rows or two columns of {sweep.name} would have the same name")

    content = [
        # A column's group is left out, since it changes no number.
        [block.sources, [[c.name, c.scores, c.panel] for c in block.benchmark.columns(block.sources)]]
        + [
            [point.resolved.spec.id, point.resolved.scoring.eval_images, point.resolved.scoring.stage]
            for point in block.points
        ]
        for block in blocks
    ]
    shape = [[cell.row, cell.column, cell.cited] for cell in cells]
    overrides = expansion.overrides.text()
    given, used = plugins.used_by(point.resolved.spec for block in blocks for point in block.points)
    return Layout(
        sweep=sweep.name,
        definition=sweep.definition,
        variant=digest([sweep.name, blocks[0].scale, overrides, list(sweep.axes.get("seed", [])), shape, content]),
        title=sweep.title,
        description=describe_method(expansion),
        domains=_domains(blocks),
        scale=blocks[0].scale,
        overrides=overrides,
        axes=[name for name in sweep.axes if name != "seed" or expansion.names_seeds],
        baseline=next(iter(lines[sweep.baseline or expansion.rows[0].name])),
        published_table=table,
        cells=cells,
        arguments=[
            sweep.address,
            *(word for option in expansion.overrides.typed for word in ("--set", option)),
            *(word for path in given for word in ("--plugin", path)),
            *(["--data", "DIR"] if any(block.benchmark.needs_data for block in blocks) else []),
        ],
        plugins=used,
        headings={name: heading for block in blocks for name, heading in block.benchmark.domains.items()},
        points={
            point.label: ({"row": point.row.name} if point.row.name else {}) | point.values
            for point in blocks[0].points
            if point.values
        },
        figure=figure_layout(expansion),
    )


def _columns(blocks: list[Block], further: bool) -> list[list[Column]]:
    """Each block's columns, with the benchmark's name before them where they would be ambiguous."""
    columns = [block.benchmark.columns(block.sources) for block in blocks]
    for block, group in zip(blocks, columns, strict=True):
        group += block.benchmark.further_columns(block.sources) if further else []
    if max(Counter(column.name for group in columns for column in group).values()) == 1:
        return columns
    return [
        [_titled(column, block.benchmark.title) for column in group]
        for block, group in zip(blocks, columns, strict=True)
    ]


def _titled(column: Column, title: str) -> Column:
    return column._replace(name=f"{title} {column.name}", group=f"{title} {column.group}".strip())


def _cell(row: str, column: Column, values: dict[str, float | None], **content: Any) -> CellLayout:
    return CellLayout(
        row, column.name, published=values.get(column.name), panel=column.panel, group=column.group, **content
    )


def _cells(block: Block, point: Point, columns: list[Column], values: dict[str, float | None]) -> list[CellLayout]:
    if reason := point.resolved.impossible:
        return [_cell(point.label, column, values, impossible=reason) for column in columns]
    specs, scoring, method = block.specs(point), point.resolved.scoring, point.resolved.spec.method
    adaptation = METHODS[method.name].is_adaptation(method.settings, block.benchmark.name)

    def reading(spec: RunSpec, scores: list[str]) -> Reading:
        keys = [str(ScoreKey.named(score, scoring.eval_images, stage_readout(scoring.stage))) for score in scores]
        return Reading(spec.id, keys, spec.parent.id if spec.parent else None)

    cells = []
    for column in columns:
        parts = column.scores.items()
        seeds = {seed: [reading(specs[seed, source], scores) for source, scores in parts] for seed in block.seeds}
        cells.append(_cell(point.label, column, values, seeds=seeds, adaptation=adaptation))
    return cells


def _cited_name(sweep: str, table: str | None, row: str) -> str:
    if table is None:
        raise InputError(f"{sweep}: the row {row!r} is cited, but no `published` table is named")
    with located(sweep):
        return choose(f"row of Table {table}", row, published.tables()[table])


def _published(block: Block, table: str | None, row: str) -> dict[str, float | None]:
    """The paper's values, if they are about this benchmark."""
    if table is None or block.benchmark.name not in published.BENCHMARKS[table]:
        return {}
    # The paper's average is over all sources, so it does not belong beside an average over some.
    partial = len(block.sources) < len(block.benchmark.sources)
    values = published.tables()[table].get(row, {})
    return {column: value for column, value in values.items() if not (partial and column == AVERAGE)}


def _domains(blocks: list[Block]) -> dict[str, list[str]]:
    used: dict[str, set[str]] = {}
    for block in blocks:
        names = used.setdefault(block.points[0].resolved.spec.dataset, set())
        names.update(block.sources, *(block.benchmark.targets(source) for source in block.sources))
    return {dataset: sorted(names) for dataset, names in used.items()}
