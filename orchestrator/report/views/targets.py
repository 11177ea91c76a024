"""Source by target, for a table whose cells are means over targets."""

from dataclasses import replace

from sdgbench.orchestrator.evaluation.scores import ScoreKey, capitalised
from sdgbench.orchestrator.layout.table import CellLayout
from sdgbench.orchestrator.report import caption
from sdgbench.orchestrator.report.display_table import DisplayCell, DisplayTable, Heading, Panel
from sdgbench.orchestrator.report.table import Table
from sdgbench.orchestrator.report.views.names import row_name


def targets_view(table: Table) -> DisplayTable | None:
    layout = table.layout
    # One run a seed, so one source. An average's parts have columns of their own.
    means = {
        (place.row, place.column): _by_target(place, layout.keys)
        for row in table.begun_rows
        for place in (cell.place for cell in table.rows[row].values())
        if [len(readings) for readings in place.seeds.values()][:1] == [1]
        and not layout.columns[place.column].is_average
    }
    means = {key: targets for key, targets in means.items() if len(targets) > 1}
    if not means:
        return None
    found = dict.fromkeys(target for targets in means.values() for target in targets)
    order = [name for name in layout.headings | found if name in found]
    rows, previous = [], None
    for (row, source), targets in means.items():
        scores = [
            DisplayCell.of(table.measure(targets[name])) if name in targets else DisplayCell("-") for name in order
        ]
        label = DisplayCell("") if row == previous else row_name(table, row)
        rows.append([label, DisplayCell(source), *scores, DisplayCell.of(table.rows[row][source])])
        previous = row
    columns = [Heading(layout.headings.get(name, name), "Target") for name in order]
    panel = Panel([Heading("Method"), Heading("Source"), *columns, Heading("Mean")], rows, labels=2)
    metric = capitalised(table.metric_name(column for _, column in means))
    text = f"{metric} (%) on each target, by the source that was trained on. {caption.conditions(table)}"
    return DisplayTable(
        layout.sweep, "targets", f"{layout.title}: by source and target", [panel], text, " ".join(caption.legend(table))
    )


def _by_target(place: CellLayout, keys: dict[str, ScoreKey]) -> dict[str, CellLayout]:
    (first,) = next(iter(place.seeds.values()))
    return {
        "/".join([keys[key].domain, *keys[key].detail]): replace(
            place,
            seeds={
                seed: [replace(reading, scores=[reading.scores[number]])] for seed, (reading,) in place.seeds.items()
            },
        )
        for number, key in enumerate(first.scores)  # the seeds' winners may be different models of a run
    }
