"""The runs whose weights `prune --keep-winners` keeps."""

from sdgbench.orchestrator.layout.table import Rule
from sdgbench.orchestrator.report.model_selection import Results, UnservedError
from sdgbench.orchestrator.report.table import Table
from sdgbench.orchestrator.tracking.files.store_files import StoreFiles
from sdgbench.orchestrator.tracking.records import RunRecord


def kept_runs(store: StoreFiles, records: dict[str, RunRecord], rule: Rule | None) -> set[str]:
    """Those of every launched table's cells, and all candidates of a search that is not decided yet."""
    shown: set[str | None] = set()
    for layout in store.layouts():
        table = Table.of(Results(layout, records, store), rule)
        readings = ((cell.row, each) for cell in layout.cells for of_seed in cell.seeds.values() for each in of_seed)
        for row, reading in readings:
            try:
                winner, choice = table.results.chosen(table.rule_of(row), reading)
                is_decided = choice is None or choice.winner is not None
            except UnservedError:
                winner, is_decided = reading, False
            candidates = [] if is_decided else layout.searches[str(reading.search)].candidates
            shown |= {winner.run, winner.parent, *(run for each in candidates for run in (each.run, each.parent))}
    return set(filter(None, shown))
