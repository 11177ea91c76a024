"""A cell's accuracy over all of its targets' images together, in place of the plain mean over targets."""

from dataclasses import replace
from statistics import fmean

from sdgbench.orchestrator.evaluation.scores import pooled
from sdgbench.orchestrator.layout.table import Reading
from sdgbench.orchestrator.report.cells import Cell
from sdgbench.orchestrator.report.table import Table


def pooled_cell(table: Table, cell: Cell) -> Cell | None:
    """At the same steps. It needs only the targets' accuracies, so it serves runs that logged no pooled score.

    None if the cell is not measured, or the store does not know how many images a target has.
    """
    if cell.state != "measured":
        return None
    results, keys, rule = table.results, table.layout.keys, table.rule_of(cell.row)
    pinned = results.store.pinned_data(results.records[cell.run_ids[0]].spec.dataset)
    sizes = {name: domain.sets["test"].images for name, domain in pinned.items() if "test" in domain.sets}
    seeds = {seed: cell.place.seeds[seed] for seed in cell.values}
    readings = [reading for of_seed in seeds.values() for reading in of_seed]
    if any(keys[key].domain not in sizes for reading in readings for key in reading.scores):
        return None

    def read(reading: Reading) -> tuple[int | None, float]:
        accuracies = [results.read(rule, cell.row, replace(reading, scores=[key]))[1] for key in reading.scores]
        return cell.readings[reading.run][0], pooled(accuracies, [sizes[keys[key].domain] for key in reading.scores])

    found = {reading.run: read(reading) for reading in readings}
    values = {seed: fmean(found[reading.run][1] for reading in of_seed) for seed, of_seed in seeds.items()}
    return replace(cell, values=values, readings=found)
