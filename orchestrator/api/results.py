"""What `sdgbench.run` and `sdgbench.report` return. All of it has been read, so none of it needs the store again."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from sdgbench.orchestrator.api.notebook import html_paragraph, html_table
from sdgbench.orchestrator.report.formats.text import texts
from sdgbench.orchestrator.report.sweep_report import summary
from sdgbench.orchestrator.report.table import Table
from sdgbench.orchestrator.report.views.paper import paper_view
from sdgbench.orchestrator.support import host

if TYPE_CHECKING:
    import pandas as pd


class SweepTable:
    """One sweep's table. As text, it is what the commands print."""

    def __init__(self, table: Table) -> None:
        self._text = summary(table)
        self._display = paper_view(table, marks=False)

    def __repr__(self) -> str:
        return self._text

    def _repr_html_(self) -> str:
        display = self._display
        parts = [
            html_paragraph(f"{display.sweep}: {display.title}", "h4"),
            *(html_table(texts(panel)) for panel in display.panels),
            html_paragraph(display.text_below),
        ]
        return "".join(parts)


class Report:
    """`tables` by their sweeps' names, `cells` as cells.parquet has them, and `messages` about what is shown."""

    def __init__(self, tables: Sequence[Table], messages: list[str], hides_empty: bool = False) -> None:
        self.tables = {table.layout.sweep: SweepTable(table) for table in tables}
        self.file_names = [table.layout.file_name for table in tables]
        self._tables = tables
        self.messages = messages
        self._shown = [self.tables[table.layout.sweep] for table in tables if table.has_results or not hides_empty]

    @cached_property
    def cells(self) -> "pd.DataFrame":
        with host.left_as_it_was():  # pandas swaps the warning filters, which a call in another thread might save
            import pandas as pd  # the commands do not wait for it

            from sdgbench.orchestrator.report.formats.frames import CELL_SCHEMA, cells_frame

            # Through the file's format, so that the columns have the same types.
            return pd.read_parquet(io.BytesIO(cells_frame(self._tables).to_parquet(index=False, schema=CELL_SCHEMA)))

    @property
    def text(self) -> str:
        """The tables as the commands print them."""
        return "\n".join(map(str, self._shown))

    def __repr__(self) -> str:
        return "\n".join([self.text, *self._notes()])

    def _repr_html_(self) -> str:
        return "".join([*(table._repr_html_() for table in self._shown), *map(html_paragraph, self._notes())])

    def _notes(self) -> list[str]:
        return self.messages


@dataclass(frozen=True)
class UnfinishedRun:
    id: str
    name: str
    state: str  # `cancelled`, or as `status` has it: `finished` if only a further evaluation is lacking
    error: str | None

    def __str__(self) -> str:
        return f"{self.name}: {self.error or self.state}"


class RunResult(Report):
    """The tables of a launch, and in `unfinished` the runs that a repetition would take up.

    `messages` names the rows that still wait for a search's winner.
    """

    def __init__(
        self,
        tables: Sequence[Table],
        messages: list[str],
        unfinished: list[UnfinishedRun],
        run_count: int,
        retrained: str = "",
    ) -> None:
        super().__init__(tables, messages)
        self.unfinished, self.run_count = unfinished, run_count
        self._retrained = retrained

    @property
    def text(self) -> str:
        """The tables, and after `rerun` the old and new scores."""
        return "\n".join(filter(None, [super().text, self._retrained]))

    def _repr_html_(self) -> str:
        return super()._repr_html_() + (html_paragraph(self._retrained, "pre") if self._retrained else "")

    def _notes(self) -> list[str]:
        return [*self.messages, *(f"Did not finish: {run}" for run in self.unfinished)]
