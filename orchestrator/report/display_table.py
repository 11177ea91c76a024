"""A view of a table, as plain text with structure."""

from dataclasses import dataclass
from typing import Literal

from sdgbench.orchestrator.report.cells import Cell

Rank = Literal["best", "second"]


@dataclass(frozen=True)
class DisplayCell:
    text: str
    rank: Rank | None = None
    gain: str = ""  # shown after the text, and not emphasised with it
    cell: Cell | None = None  # what it opens to

    @classmethod
    def of(cls, cell: Cell) -> "DisplayCell":
        return cls(cell.text, cell=cell)

    @property
    def plain(self) -> str:
        return f"{self.text} {self.gain}".strip()


@dataclass(frozen=True)
class Heading:
    text: str
    group: str = ""

    @property
    def plain(self) -> str:
        return f"{self.group} {self.text}".strip()


@dataclass(frozen=True)
class Panel:
    headings: list[Heading]
    rows: list[list[DisplayCell]]
    labels: int = 1  # how many columns name the row
    ticked: bool = False  # whether tick columns say all that the first one does

    def groups(self) -> list[tuple[str, list[Heading]]]:
        """Neighbours under their shared heading. A column without one stands alone."""
        groups: list[tuple[str, list[Heading]]] = []
        for heading in self.headings:
            if not (heading.group and groups and groups[-1][0] == heading.group):
                groups.append((heading.group, []))
            groups[-1][1].append(heading)
        return groups


@dataclass(frozen=True)
class DisplayTable:
    sweep: str
    view: str  # its folder in the report; empty for the table itself
    title: str
    panels: list[Panel]
    caption: str
    notes: str = ""  # on marks in the cells
    command: str | None = None  # that would fill it


def signed(value: float) -> str:
    return f"{round(value, 1) + 0.0:+.1f}"
