"""The distinct runs that some sweeps need."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.evaluation.exhibits import Exhibit
from sdgbench.orchestrator.evaluation.scores import Evaluation, ReadoutPart
from sdgbench.orchestrator.planning.assignments import reached
from sdgbench.orchestrator.planning.cost import core_seconds
from sdgbench.orchestrator.planning.expansion import MOST_RUNS, Block, Expansion, Point
from sdgbench.orchestrator.planning.figures import subjects
from sdgbench.orchestrator.planning.key_warnings import key_warnings
from sdgbench.orchestrator.planning.layout import Layout
from sdgbench.orchestrator.planning.python_values import Options, only_options, set_options
from sdgbench.orchestrator.planning.run_filter import Selection
from sdgbench.orchestrator.planning.spec import Part, RunSpec
from sdgbench.orchestrator.planning.sweep import Sweep, SweepSource, load_all
from sdgbench.orchestrator.planning.tabulation import tabulate


@dataclass
class PlannedRun:
    """A run, with everything that the sweeps which share it want from it."""

    spec: RunSpec
    scale: str
    core_seconds: float
    rows: list[tuple[str, str]] = field(default_factory=list)  # each sweep and row that uses it
    evaluations: list[Evaluation] = field(default_factory=list)
    evaluation_count: int = 1
    stated_evaluation_counts: frozenset[int] = frozenset()  # those that users asked for, which a stored run must have
    keep_weights: bool = False
    keep_for_late_targets: bool = False
    children: list["PlannedRun"] = field(default_factory=list)  # the runs that fine-tune it
    exhibits: list[Exhibit] = field(default_factory=list)
    kept_averages: frozenset[str] = frozenset()  # the keys of those whose weights are stored

    @property
    def averages(self) -> list[ReadoutPart]:
        return list(dict.fromkeys(each.average for each in self.evaluations if each.average))

    @property
    def evaluation_counts(self) -> frozenset[int]:
        return self.stated_evaluation_counts | {self.evaluation_count}

    @property
    def tested(self) -> list[Evaluation]:
        """The images that its scores and exhibits need."""
        scored = dict.fromkeys(each.plain for each in self.evaluations)
        return list(scored) + [each for exhibit in self.exhibits for each in exhibit.sets]

    @property
    def name(self) -> str:
        if not self.rows:
            return f"Parent of {self.children[0].name}"
        sweep, row = self.rows[0]
        return (
            f"{row}, {self.spec.source}, seed {self.spec.seed} ({', '.join(dict.fromkeys([sweep, self.spec.dataset]))})"
        )


@dataclass(frozen=True)
class Plan:
    runs: list[PlannedRun]  # seed by seed, so that a whole table arrives early
    layouts: list[Layout]
    weight_files: dict[str, Path]  # by checksum
    warnings: list[str] = field(default_factory=list)  # about input that may not do what its author meant
    datasets: dict[str, Part] = field(default_factory=dict)  # the benchmark of each, whatever `only` selects


def make_plan(
    sweeps: SweepSource | Sequence[SweepSource],
    *,
    scale: str | None = None,
    seeds: int | None = None,
    overrides: Options = (),
    only: Options = (),
) -> Plan:
    overrides, only = set_options(overrides), only_options(only)
    expansions: list[Expansion] = []
    for sweep in load_all([sweeps] if isinstance(sweeps, str | os.PathLike | Mapping) else sweeps):
        expansions.append(Expansion(sweep, scale, seeds, overrides))
        if (count := sum(each.size for each in expansions)) > MOST_RUNS:
            raise InputError(f"these sweeps have {count:,} runs or more; a plan may have {MOST_RUNS:,}")
    if not expansions:
        raise InputError("no sweep is given")
    points = [(each.sweep, block, point) for each in expansions for block in each.blocks for point in block.points]
    _refuse_namesakes([point.resolved.spec for _, _, point in points])
    selection = Selection(only, [block for each in expansions for block in each.blocks])
    runs: dict[str, PlannedRun] = {}
    for sweep, block, point in points:
        costs: dict[tuple[str, bool], float] = {}  # a row's seeds cost the same
        for spec in block.specs(point).values():
            if selection.includes(point, spec):
                for each in filter(None, [spec.parent, spec]):
                    if each.id not in runs:
                        if (kind := (each.source, each is spec)) not in costs:
                            costs[kind] = core_seconds(each, block.benchmark)
                        runs[each.id] = PlannedRun(each, block.scale, costs[kind])
                _add_needs(runs[spec.id], sweep, block, point)
                if spec.parent:
                    runs[spec.parent.id].children.append(runs[spec.id])
    if not runs:
        reasons = dict.fromkeys(point.resolved.impossible for _, _, point in points if selection.names(point))
        because = "".join(f": {reason}" for reason in reasons if reason)
        raise InputError(f"no run matches all of --only {' and '.join(only)}{because}")
    for subject in (subject for each in expansions for subject in subjects(each)):
        if selection.includes(subject.point, subject.spec):
            run = runs[subject.spec.id]
            run.exhibits = list(dict.fromkeys([*run.exhibits, *subject.exhibits.values()]))
    return Plan(
        runs=sorted(runs.values(), key=lambda run: run.spec.seed),
        layouts=[tabulate(expansion) for expansion in expansions],
        weight_files={str(a.readings["weights"]): a.file for _, _, point in points for a in point.stated if a.file},
        warnings=key_warnings([point for _, _, point in points]),
        datasets={point.resolved.spec.dataset: point.resolved.spec.benchmark for _, _, point in points},
    )


def _refuse_namesakes(specs: list[RunSpec]) -> None:
    """A path is no part of a run's id, so two folders under one label would share their runs."""
    paths: dict[str, str | None] = {}
    for spec in specs:
        path = spec.benchmark.outside.get("path")
        if (other := paths.setdefault(spec.dataset, path)) != path:
            raise InputError(f"{other} and {path} are both the dataset {spec.dataset}. Give one another `label`.")


def _add_needs(run: PlannedRun, sweep: Sweep, block: Block, point: Point) -> None:
    scoring = point.resolved.scoring
    run.rows.append((sweep.name, point.label))
    run.evaluations = list(dict.fromkeys(run.evaluations + block.evaluations(point, run.spec.source)))
    run.evaluation_count = max(run.evaluation_count, scoring.evaluations)
    if scoring.evaluations > 1 and any(("scoring", "evaluations") in reached(each.key) for each in point.stated):
        run.stated_evaluation_counts |= {scoring.evaluations}
    run.keep_weights |= sweep.keep_weights and block.scale != "smoke"
    if (average := point.resolved.readout.average) and sweep.keep_weights and block.scale != "smoke":
        run.kept_averages |= {average.key}
    run.keep_for_late_targets |= sweep.keep_weights
