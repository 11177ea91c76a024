"""What a table rests on: its runs, its sweeps and its plugins."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sdgbench.orchestrator.layout.table import Layout
from sdgbench.orchestrator.planning.expand.expansion import Expansion
from sdgbench.orchestrator.planning.expand.tuned_rows import Judge
from sdgbench.orchestrator.planning.tables.tabulation import tabulate
from sdgbench.orchestrator.registry import plugins
from sdgbench.orchestrator.registry.plugins import Given, Plugin
from sdgbench.orchestrator.report.replanning import Source


@dataclass(frozen=True)
class Contents:
    layout: Layout
    run_ids: set[str]  # stored or not
    origins: list[str]  # the addresses of the other sweeps that `settings_from` names
    plugins: Sequence[Plugin]


def contents_of(layout: Layout, given: Sequence[Given], judge: Judge) -> Contents:
    """`layout` was planned just now, with the `given` plugins and those that it names."""
    loaded = plugins.load_all([*given, *layout.given("--plugin")])
    sweep = Source.of_launch(layout).load()
    expansion = Expansion(sweep, layout.scale, layout.seeds(), layout.given("--set"), None, Path(layout.folder), judge)
    origins = [point.tuned.origin for block in expansion.blocks for point in block.points if point.tuned]
    searched = {each: tabulate(each) for each in {origin.expansion for origin in origins}}
    run_ids = _run_ids(layout)
    for origin in origins:
        whole = searched[origin.expansion]
        run_ids |= _run_ids(replace(whole, cells=[cell for cell in whole.cells if cell.row == origin.point.label]))
    addresses = {each.sweep.address for each in searched} - {sweep.address}
    return Contents(layout, run_ids, sorted(addresses), loaded)


def _run_ids(layout: Layout) -> set[str]:
    """With those that any rule selects by, and those that others are fine-tuned from."""
    readings = [reading for cell in layout.cells for of_seed in cell.seeds.values() for reading in of_seed]
    candidates = [each for reading in readings if reading.search for each in layout.searches[reading.search].candidates]
    parents = {each.parent for each in readings} | {each.parent for each in candidates}
    shown = {each.run for each in layout.figure.shown} if layout.figure else set()
    stand_ins = layout.stand_in_ids("leave-one-out") | layout.stand_in_ids("augmented-val")
    return layout.run_ids() | stand_ins | shown | set(filter(None, parents))
