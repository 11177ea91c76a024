"""The numbers printed in the CPerb paper, in DomainBed's table, and for the rivals."""

import csv
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from sdgbench import sweeps

RIVALS = "rivals"  # the value of a sweep's `published` that asks for them
# What each table was measured on.
BENCHMARKS = {table: ["pacs"] for table in ("I", "II", "IV", "V", "VI", "IX", "XII")} | {
    "III": ["cifar10", "cifar100"],
    "VII": ["reid"],
    "VIII": ["imagenet"],
    "X": ["domainnet"],
    "XI": ["office-home"],
}
BACKBONES = dict.fromkeys(("I", "II", "IV", "V", "X", "XII"), "resnet18") | {
    "III": "wideresnet",
    "VI": "resnet50",
    "VII": "osnet",
    "VIII": "resnet50",
    "IX": "vit",
    "XI": "resnet50",
}
# Rows that it probably quotes from code built on Dassl, which pools the targets' images. It does not say so.
PROBABLY_POOLED = {"I": ("pAdaIN", "EFDMix"), "VI": ("MixStyle", "EFDMix")}
# The paper gives no recipe for these, so ours cannot be held to its numbers.
WITHOUT_RECIPE = ("VIII", "IX", "X", "XI")
_NUMERALS = ("I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX", "X", "XI", "XII")


def shipped_sweep(table: str) -> str:
    return f"table-{_NUMERALS.index(table) + 1:02}"


def counterpart(table: str, backbones: Collection[str]) -> str | None:
    """The table, or else the first on its benchmark, that was measured with one of the backbones."""
    alike = [table, *(other for other in _NUMERALS if BENCHMARKS[other] == BENCHMARKS[table])]
    return next((other for other in alike if BACKBONES[other] in backbones), None)


@cache
def tables() -> dict[str, dict[str, dict[str, float | None]]]:
    """Values by table, row and column. None stands for the paper's N/A."""
    found: dict[str, dict[str, dict[str, float | None]]] = {}
    with Path(sweeps.__file__).with_name("published.csv").open(encoding="utf-8", newline="") as file:
        for line in csv.DictReader(file):
            row = found.setdefault(line["table"], {}).setdefault(line["row"], {})
            row[line["column"]] = None if line["value"] == "N/A" else float(line["value"])
    return found


@cache
def domainbed() -> dict[tuple[str, str], dict[str, dict[str, tuple[float, float]]]]:
    """DomainBed's table: each mean and error, by benchmark and rule, row and column."""
    found: dict[tuple[str, str], dict[str, dict[str, tuple[float, float]]]] = {}
    with Path(sweeps.__file__).with_name("domainbed.csv").open(encoding="utf-8", newline="") as file:
        for line in csv.DictReader(file):
            row = found.setdefault((line["benchmark"], line["rule"]), {}).setdefault(line["row"], {})
            row[line["column"]] = float(line["mean"]), float(line["error"])
    return found


@dataclass(frozen=True)
class RivalNumber:
    """A published accuracy of a method under its own authors' pipeline."""

    rows: list[str]  # the names under which sweeps have the method
    column: str
    value: str  # text, so that it gains no digit
    spread: str
    rule: str  # by which its step was selected
    targets: str  # how several were combined: `mean`, `pooled` or `unknown`. Empty for one target.
    source: str
    is_first_hand: bool  # read in the material of those who ran it
    obstacle: str  # why our run cannot be held to it


@cache
def rivals() -> dict[str, list[RivalNumber]]:
    """By benchmark."""
    found: dict[str, list[RivalNumber]] = {}
    with Path(sweeps.__file__).with_name("rivals.csv").open(encoding="utf-8", newline="") as file:
        for line in csv.DictReader(file):
            benchmark, rows, first_hand = line.pop("benchmark"), line.pop("rows").split(";"), line.pop("first_hand")
            found.setdefault(benchmark, []).append(RivalNumber(rows, is_first_hand=first_hand == "yes", **line))
    return found
