"""Marks: what a reader must know before comparing a row with the others. No style of a table can remove one."""

from dataclasses import dataclass

SYMBOLS = "‡§¶°◊"  # of the marks below


@dataclass(frozen=True)
class Mark:
    name: str  # as cells.parquet has it
    symbol: str  # after the row's name
    note: str  # under the table, after the symbol


ADAPTATION = Mark(
    "adaptation", "‡", "Unofficial settings: the method's own are not all known here, so some are sdgbench's."
)


def trained_elsewhere(note: str) -> Mark:
    return Mark("trained-elsewhere", "§", note)


def saw_targets(note: str) -> Mark:
    """For a model that was adapted to unlabelled images of the target on which it is scored."""
    return Mark("saw-targets", "¶", note)


TUNED_BY_ORACLE = Mark(
    "oracle-settings", "◊", "Its settings were chosen by an oracle, on the targets, which inflates the scores."
)


def repeats_bug(effect: str) -> Mark:
    return Mark("domainbed-bug", "°", f"{effect}, which repeats a bug behind DomainBed's published table.")
