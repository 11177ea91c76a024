"""The difference between two cells, as every view prints it."""

from dataclasses import dataclass
from statistics import fmean

from sdgbench.orchestrator.report.cells import Cell
from sdgbench.orchestrator.report.display_table import signed


@dataclass(frozen=True)
class Change:
    points: float
    remark: str  # says how many seeds it is over, if the two cells have different ones


def change(cell: Cell, base: Cell) -> Change | None:
    """Over the seeds that both have. If those are all, it is of the printed means, so a reader's subtraction agrees."""
    seeds = cell.values.keys() & base.values.keys()
    if cell.mean is None or base.mean is None or not seeds:
        return None
    if cell.values.keys() == base.values.keys():
        return Change(round(cell.mean, cell.style.decimals) - round(base.mean, cell.style.decimals), "")
    planned = len(cell.place.seeds.keys() | base.place.seeds.keys())
    points = fmean(cell.values[seed] - base.values[seed] for seed in seeds)
    return Change(round(points, cell.style.decimals), f" ({len(seeds)}/{planned} seeds)")


def change_text(cell: Cell, base: Cell) -> str:
    found = change(cell, base)
    return "-" if found is None else signed(found.points, cell.style.decimals) + found.remark
