"""Which runs make each cell of a table. A launch stores this, so its table outlives changes to code and files."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Literal, cast, get_args

from sdgbench.orchestrator.data.images import Fingerprint
from sdgbench.orchestrator.errors import choose
from sdgbench.orchestrator.evaluation.scores import Metric, ScoreKey
from sdgbench.orchestrator.layout.labels import PlotPoint
from sdgbench.orchestrator.layout.marks import ADAPTATION, Mark

FigureKind = Literal[
    "bars",
    "lines",
    "route-statistics",
    "mixpatch-statistics",
    "dsu-statistics",
    "low-frequency",
    "confusion",
    "grad-cam",
    "features",
    "generated",
]
Spread = Literal["std", "sem", "domainbed", "none"]
Width = Literal["column", "page"]
AddedColumn = Literal["worst_target", "calibration_error", "parameters", "flops", "train_time"]
Rule = Literal["last", "source-val", "augmented-val", "leave-one-out", "oracle", "oracle-per-target"]
RowRule = Literal["last", "source-val", "oracle", "oracle-per-target"]  # those that need no further runs or scores

ORACLES: tuple[Rule, ...] = ("oracle", "oracle-per-target")  # the only rules that look at the targets
ROW_HEADING = "Method"
DIFFERENCE = "Δ"  # the heading of a column of differences


@dataclass(frozen=True)
class TableStyle:
    """What a sweep's `table` block says."""

    columns: list[str] = field(default_factory=list)  # none for all
    decimals: int = 1
    error: Spread = "std"
    difference_from: str | None = None
    rules_after: list[str] = field(default_factory=list)
    latex: dict[str, str] = field(default_factory=dict)  # by the name of a row, a heading or a quoted source
    latex_title: str | None = None
    latex_caption: str | None = None
    caption: str | None = None
    compare: list[str] = field(default_factory=list)  # the two rows of the sweep's `compare`, or none
    add_columns: list[AddedColumn] = field(default_factory=list)
    width: Width | None = None  # None for whichever the table needs
    settings_as_columns: bool = False
    latex_settings: dict[str, str] = field(default_factory=dict)  # by a setting's name, as the table spells it


@dataclass(frozen=True)
class Quote:
    """A number from a paper that the sweep names. It stays text, so that it gains no digit."""

    source: str
    symbol: str
    mean: str | None = None
    spread: str | None = None


@dataclass(frozen=True)
class Reading:
    """The mean of some scores of one run."""

    run: str
    scores: list[str]
    parent: str | None = None  # if it diverged, the run never starts
    search: str | None = None  # the key of the candidates, if a rule chooses among some
    candidate: int = 0  # the one that the other fields are of


@dataclass(frozen=True)
class CandidateLayout:
    run: str
    draw: int
    settings: dict[str, str]
    readout: str
    parent: str | None
    without_source: dict[str, str]  # the run that also holds out each source, for `leave-one-out`
    on_fold: dict[str, str]  # the run that trains on each fold, for `augmented-val`


@dataclass(frozen=True)
class SearchLayout:
    """The candidates of one row, set of sources and seed."""

    candidates: list[CandidateLayout]
    validation: str  # the trained model's score on the sources' validation sets
    interval: int | None  # between the steps that DomainBed's rules look at
    stopping: str | None  # the key of their group, if they may be stopped early


@dataclass(frozen=True)
class CellLayout:
    row: str
    column: str
    seeds: dict[int, list[Reading]] = field(default_factory=dict)  # a seed's value is the mean of its readings
    published: float | None = None
    cited: bool = False
    impossible: str | None = None
    adaptation: bool = False
    panel: str = ""
    group: str = ""
    marks: list[Mark] = field(default_factory=list)  # besides that of an adaptation
    quote: Quote | None = None  # in a cited cell that is not the CPerb paper's

    @property
    def printed(self) -> float | None:
        """A paper's number for this cell."""
        return float(self.quote.mean) if self.quote and self.quote.mean else self.published

    @property
    def all_marks(self) -> list[Mark]:
        return [ADAPTATION] * self.adaptation + self.marks


@dataclass(frozen=True)
class ColumnLayout:
    heading: str  # its name without its panel or group
    metric: Metric
    is_average: bool  # of other columns


@dataclass(frozen=True)
class Shown:
    """A run in a figure."""

    row: str
    source: str  # its heading
    run: str
    artifacts: dict[str, str]  # their paths, by a domain's heading or a stage
    chosen_by: Rule | None = None  # if it is the winner of its row's search


@dataclass(frozen=True)
class FigureLayout:
    kind: FigureKind
    target: str | None  # its heading
    shown: list[Shown]  # none in a figure of the table's own cells
    classes: list[str]


@dataclass(frozen=True)
class Layout:
    sweep: str
    definition: str  # a digest of what its file said, besides its `table` block
    variant: str  # the same for launches that differ only in `--only` and the number of seeds
    title: str
    description: str
    domains: dict[str, list[str]]  # those that it uses, by dataset
    scale: str
    overrides: list[str]
    axes: list[str]
    baseline: str
    published_table: str | None
    cells: list[CellLayout]  # row by row
    # Stored launches may lack the rest.
    arguments: list[str] = field(default_factory=list)  # those of `run`, without the scale and the seeds
    plugins: dict[str, str] = field(default_factory=dict)  # the digest of each file's code, by its path
    headings: dict[str, str] = field(default_factory=dict)  # by domain
    points: dict[str, dict[str, str]] = field(default_factory=dict)  # in a grid, each row's value on each axis
    figure: FigureLayout | None = None
    cited_table: str | None = None  # where cited rows are from, if not from `published_table`
    style: TableStyle = field(default_factory=TableStyle)
    # `tracking/upgrade.py` infers these for a launch that lacks them.
    columns: dict[str, ColumnLayout] = field(default_factory=dict)
    keys: dict[str, ScoreKey] = field(default_factory=dict)  # of the readings' scores
    searched_keys: list[str] = field(default_factory=list)  # those of a grid that validates on the set `search`
    plot_points: dict[str, PlotPoint] = field(default_factory=dict)  # by row
    components: dict[str, list[str]] = field(default_factory=dict)  # those that are ticked, by row
    ticks: dict[str, str] = field(default_factory=dict)  # the heading of each component's column
    protocol: str = ""
    domainbed_table: str = ""  # the benchmark, if the columns are those of DomainBed's published table
    select: Rule | None = None  # the rule that the sweep asks for
    row_rules: dict[str, RowRule] = field(default_factory=dict)  # of the rows that ask for their own
    rivals_benchmark: str = ""  # if the rivals' published numbers on it are shown beside the table
    searches: dict[str, SearchLayout] = field(default_factory=dict)
    deciding_runs: dict[str, list[str]] = field(default_factory=dict)  # of the search that a row has `settings_from`
    spaces: dict[str, str] = field(default_factory=dict)  # what each searched row draws
    resembled: dict[str, list[str]] = field(default_factory=dict)  # the groups of augmented validation, by row
    departures: list[str] | None = None  # the sentences of `description` on the sample and on changes to the recipe
    declared_scale: str = ""  # the one that the sweep has without --scale
    content: str = ""  # of a sweep that was given as a dict, as JSON
    folder: str = ""  # where the relative paths of `content` and of --set start
    is_merged: bool = False  # it came from another store, so a report runs no file that it names
    bundled_by: str = ""  # the version that planned it for a bundle, with the very files that the bundle holds
    signature: str = ""  # of all that it was planned from, if that is only its file and sdgbench's own
    # Only in a report: what sets its files apart from those of the sweep as it is declared, such as `@smoke`.
    suffix: str = ""
    is_as_launched: bool = False  # only in a report: today's code and files may not give it
    # Only in a report of a sweep that names its own images: what they are now, by dataset, domain and set.
    images: dict[str, dict[str, dict[str, Fingerprint]]] = field(default_factory=dict)

    @property
    def file_name(self) -> str:
        return self.sweep + self.suffix

    @property
    def launch_name(self) -> str:
        """What asks a report for this very launch."""
        return f"{self.sweep}@{self.variant[:8]}"

    @property
    def address(self) -> str:
        """The shipped name or the file that was launched. Empty for a dict, and where that was not stored."""
        return next(iter(self.arguments), "")

    def given(self, option: str) -> list[str]:
        """The values that the launch had for --set or --plugin."""
        return [value for flag, value in pairwise(self.arguments[1:]) if flag == option]

    def with_paths(self, convert: Callable[[str], str]) -> "Layout":
        """With the paths of its file, its plugins and its folder converted."""
        flagged = zip([None, *self.arguments], self.arguments, strict=False)
        return replace(
            self,
            arguments=[convert(word) if flag in (None, "--plugin") else word for flag, word in flagged],
            plugins={convert(path): code for path, code in self.plugins.items()},
            folder=convert(self.folder),
        )

    def seeds(self) -> list[int]:
        return sorted({seed for cell in self.cells for seed in cell.seeds})

    def run_ids(self) -> set[str]:
        """With every candidate."""
        readings = [reading for cell in self.cells for of_seed in cell.seeds.values() for reading in of_seed]
        searched = {reading.search for reading in readings if reading.search}
        return {reading.run for reading in readings} | {
            c.run for key in searched for c in self.searches[key].candidates
        }

    def stand_in_ids(self, rule: Rule) -> set[str]:
        """The further runs that a rule needs."""
        keys = {reading.search for cell in self.cells for of_seed in cell.seeds.values() for reading in of_seed}
        candidates = [each for key in keys if key for each in self.searches[key].candidates]
        if rule == "leave-one-out":
            return {run for each in candidates for run in each.without_source.values()}
        return {run for each in candidates for run in each.on_fold.values() if rule == "augmented-val"}

    def extending(self, earlier: "Layout") -> "Layout":
        """This layout, keeping the seeds of an earlier launch of the same variant."""
        pairs = zip(earlier.cells, self.cells, strict=True)
        cells = [replace(new, seeds=_united(old, new)) for old, new in pairs]
        searches, keys = earlier.searches | self.searches, earlier.keys | self.keys
        deciding = {row: sorted({*ids, *earlier.deciding_runs.get(row, ())}) for row, ids in self.deciding_runs.items()}
        both = replace(self, cells=cells, searches=searches, keys=keys, deciding_runs=deciding)
        return self if both == self else replace(both, signature="")

    def limited_to(self, seeds: int) -> "Layout":
        cells = [replace(cell, seeds={s: r for s, r in cell.seeds.items() if s < seeds}) for cell in self.cells]
        return replace(self, cells=cells)


def default_rule(protocol: str) -> Rule:
    return "source-val" if protocol else "last"


def rule_named(typed: str) -> Rule:
    return cast(Rule, choose("--select rule", typed, get_args(Rule)))


def _united(old: CellLayout, new: CellLayout) -> dict[int, list[Reading]]:
    """A row's checkpoints stand for whichever seeds a launch has, and each counts once."""
    if new.marks:
        return {seed: each for seed, each in old.seeds.items() if each not in new.seeds.values()} | new.seeds
    return old.seeds | new.seeds
