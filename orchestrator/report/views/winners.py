"""What a search chose, what the oracle would have added, and how the score grows with the draws."""

from dataclasses import replace
from statistics import fmean

from sdgbench.orchestrator.layout.table import Reading
from sdgbench.orchestrator.report import caption
from sdgbench.orchestrator.report.cells import Cell
from sdgbench.orchestrator.report.differences import change_text
from sdgbench.orchestrator.report.display_table import DisplayCell, DisplayTable, Heading, Panel
from sdgbench.orchestrator.report.table import Table
from sdgbench.orchestrator.report.views.names import row_name, settings_latex


def winners_view(table: Table) -> DisplayTable | None:
    layout = table.layout
    rows = [row for row in table.rows if row in layout.spaces and any(c.run_ids for c in table.rows[row].values())]
    if not rows:
        return None
    cells = [table.rows[row][column] for row in rows for column in table.summary_columns]
    panels = [_summary(table, cells), _chosen(table, rows)] if cells else [_chosen(table, rows)]
    spaces: dict[str, list[str]] = {}
    for row in rows:
        spaces.setdefault(layout.spaces[row], []).append(row)
    sentences = [
        "Under a count of draws stands what the search would have given with only that many.",
        "The oracle chooses on the targets, which no real user has.",
    ]
    if any(search.stopping for search in layout.searches.values()):
        sentences.append("Neither can choose a candidate that was stopped early, as all the draws together decided.")
    sentences += [f"{'; '.join(named)}: {space}." for space, named in spaces.items()]
    text = " ".join([*sentences, caption.conditions(table)])
    reasons = caption.not_applicable(each.cell for line in panels[0].rows for each in line if each.cell)
    notes = " ".join(dict.fromkeys([*caption.legend(table), *reasons]))
    return DisplayTable(layout.sweep, "winners", f"{layout.title}: the winners", panels, text, notes)


def _summary(table: Table, cells: list[Cell]) -> Panel:
    most = 1 + max(each.draw for search in table.layout.searches.values() for each in search.candidates)
    fewer = [2**power for power in range(most.bit_length()) if 2**power < most]
    cut, oracle = [replace(table, results=table.results.with_draws(n)) for n in fewer], table.under("oracle")
    rows = []
    for cell in cells:
        best = oracle.measure(cell.place)
        gain = change_text(best, cell)
        scores = [*(each.measure(table.planned(cell)) for each in cut), cell, best]
        rows.append(
            [row_name(table, cell.row), DisplayCell(cell.column), *map(DisplayCell.of, scores), DisplayCell(gain)]
        )
    counts = [Heading(str(count), "Draws") for count in fewer]
    headings = [Heading("Method"), Heading("Column"), *counts, *map(Heading, ["Chosen", "Oracle", "Oracle - chosen"])]
    return Panel(headings, rows, labels=2)


def _chosen(table: Table, rows: list[str]) -> Panel:
    lines = []
    for row in rows:
        for source, seed, settings, *rest in (_line(table, row, each) for each in _decided(table, row)):
            drawn = DisplayCell(settings, latex=settings_latex(table, settings))
            lines.append([row_name(table, row), DisplayCell(source), DisplayCell(seed), drawn, *map(DisplayCell, rest)])
    names = ["Method", "Source", "Seed", "Settings", "Draw", "Step", "Chosen by", "Targets", "Stopped", "Diverged"]
    return Panel(list(map(Heading, names)), lines, labels=4)


def _decided(table: Table, row: str) -> list[Reading]:
    """A reading for each of the row's searches that has a winner, or that lost all its candidates."""
    readings: dict[str | None, Reading] = {}
    for cell in table.rows[row].values():
        for seed in sorted([*cell.values, *cell.diverged]):
            for reading in cell.place.seeds[seed]:
                if seed in cell.values or _all_diverged(table, row, reading):
                    known = readings.setdefault(reading.search, reading)
                    readings[reading.search] = replace(known, scores=list(dict.fromkeys(known.scores + reading.scores)))
    return list(readings.values())


def _all_diverged(table: Table, row: str, reading: Reading) -> bool:
    choice = table.results.choice(table.rule_of(row), str(reading.search))
    return choice.winner is None and bool(choice.diverged)


def _line(table: Table, row: str, reading: Reading) -> list[str]:
    assert reading.search is not None
    results, layout, decimals = table.results, table.layout, table.layout.style.decimals
    choice = results.choice(table.rule_of(row), reading.search)
    # A run whose parent diverged never starts.
    spec = results.records[reading.run if reading.run in results.records else choice.diverged[0]].spec
    place = ["+".join(layout.headings.get(name, name) for name in spec.sources), str(spec.seed)]
    lost = [str(choice.stopped), str(len(choice.diverged))]
    if choice.winner is None:
        return [*place, "no winner", "-", "-", "-", "N/A", *lost]
    winner = layout.searches[reading.search].candidates[reading.candidate]
    # A target's own summary stands for its parts.
    keys = [key for key in reading.scores if not layout.keys[key].detail] or reading.scores
    targets = fmean(results.read(table.rule_of(row), row, replace(reading, scores=[key]))[1] for key in keys)
    return [
        *place,
        ", ".join(f"{key}={value}" for key, value in winner.settings.items()) or "the row's own",
        str(winner.draw),
        "each target's" if table.rule_of(row) == "oracle-per-target" else str(choice.step),
        "-" if choice.score is None else f"{choice.score:.{decimals}f}",
        f"{targets:.{decimals}f}",
        *lost,
    ]
