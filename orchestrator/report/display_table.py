"""A view of a table, as plain text with structure."""

from dataclasses import dataclass, field
from typing import Literal

from sdgbench.orchestrator.layout.table import Width
from sdgbench.orchestrator.report.anonymous import ELSEWHERE
from sdgbench.orchestrator.report.cells import Cell

Rank = Literal["best", "second"]


@dataclass(frozen=True)
class Latex:
    """What a sweep gives for a name, to be passed on as it is."""

    source: str
    after: str = ""  # text that must still follow it, such as a mark


@dataclass(frozen=True)
class DisplayCell:
    text: str
    rank: Rank | None = None
    gain: str = ""  # shown after the text, and not emphasised with it
    cell: Cell | None = None  # what it opens to
    latex: Latex | None = None
    rule_below: bool = False  # for a row's first cell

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
    latex: Latex | None = None
    group_latex: Latex | None = None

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
    own_caption: str | None = None  # shown in place of `caption`
    warnings: str = ""  # what `caption` says and no other caption may leave out
    latex_title: str | None = None
    latex_caption: str | None = None
    latex_notes: dict[str, Latex] = field(default_factory=dict)  # by a phrase of the notes
    width: Width | None = None
    suffix: str = ""  # its layout's

    @property
    def file_name(self) -> str:
        return self.sweep + self.suffix

    @property
    def named_title(self) -> str:
        """A sweep without a title has its name for one."""
        return ": ".join(dict.fromkeys([self.sweep, self.title]))

    @property
    def text_below(self) -> str:
        """The caption and the notes, for formats other than LaTeX."""
        parts = [self.own_caption, self.warnings] if self.own_caption else [self.caption]
        return " ".join(filter(None, [*parts, self.notes]))


def placeholders(command: str | None) -> list[str]:
    """What the reader must put into a command."""
    meanings = {
        "--data DIR": "DIR stands for the folder that holds your datasets.",
        ELSEWHERE: f"{ELSEWHERE} stands for the start of a path, which a report leaves out.",
    }
    return [meaning for sign, meaning in meanings.items() if sign in (command or "")]


def signed(value: float, decimals: int = 1) -> str:
    return f"{round(value, decimals) + 0.0:+.{decimals}f}"
