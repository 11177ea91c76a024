"""The winners of searches, for the planning of rows and figures that depend on them."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from sdgbench.orchestrator.layout.table import Rule
from sdgbench.orchestrator.registry.versions import Version
from sdgbench.orchestrator.report.model_selection import Results, UnservedError
from sdgbench.orchestrator.spec import RunSpec
from sdgbench.orchestrator.tracking.files.store_files import StoreFiles
from sdgbench.orchestrator.tracking.files.versions import read_versions
from sdgbench.orchestrator.tracking.records import RunRecord

if TYPE_CHECKING:
    from sdgbench.orchestrator.planning.expand.expansion import Expansion


class StoreJudge:
    """It chooses as the search's own table does, among the runs of today's code."""

    def __init__(self, store: StoreFiles, read: Callable[[], dict[str, RunRecord]], select: Rule | None) -> None:
        self._store, self._read, self.select = store, read, select
        self._results: dict[Expansion, Results] = {}

    @cached_property
    def _records(self) -> dict[str, RunRecord]:
        return self._read()

    @cached_property
    def versions(self) -> list[Version]:
        return read_versions(self._store)

    def winner(self, expansion: "Expansion", row: str, first: RunSpec, rule: Rule) -> int | str:
        # They import torch, which a report that plans nothing does without.
        from sdgbench.orchestrator.planning.expand.tuned_rows import UNFINISHED
        from sdgbench.orchestrator.planning.tables.search_layout import search_key
        from sdgbench.orchestrator.planning.tables.tabulation import tabulate

        if expansion not in self._results:
            self._results[expansion] = Results(tabulate(expansion), self._records, self._store)
        try:
            choice = self._results[expansion].choice(rule, search_key(row, first))
        except UnservedError as error:
            return str(error)
        if choice.winner is None:
            return UNFINISHED if choice.awaited else "all of its candidates diverged"
        return choice.winner
