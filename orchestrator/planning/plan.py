"""The distinct runs that some sweeps need."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from sdgbench.models.family import Family
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.evaluation.scores import Evaluation
from sdgbench.orchestrator.layout.table import Layout, Rule
from sdgbench.orchestrator.planning.expand.block import Block, Point
from sdgbench.orchestrator.planning.expand.expansion import MOST_RUNS, Expansion
from sdgbench.orchestrator.planning.expand.key_checks import check_keys
from sdgbench.orchestrator.planning.expand.resolve import Resolved
from sdgbench.orchestrator.planning.expand.run_filter import Selection
from sdgbench.orchestrator.planning.expand.search_candidates import Candidate
from sdgbench.orchestrator.planning.expand.tuned_rows import Judge
from sdgbench.orchestrator.planning.sweep.assignments import Assignment, keys, reached
from sdgbench.orchestrator.planning.sweep.loading import Sweep, SweepSource, load_all
from sdgbench.orchestrator.planning.sweep.python_values import Options, only_options, set_options
from sdgbench.orchestrator.planning.sweep.signatures import signature
from sdgbench.orchestrator.planning.tables.awaited import awaited_sentences
from sdgbench.orchestrator.planning.tables.figures import subjects
from sdgbench.orchestrator.planning.tables.search_layout import awaited_id, stopping_group
from sdgbench.orchestrator.planning.tables.tabulation import tabulate
from sdgbench.orchestrator.registry.catalog import BACKBONES
from sdgbench.orchestrator.runs.cost import core_seconds
from sdgbench.orchestrator.runs.early_stopping import Group
from sdgbench.orchestrator.runs.planned import PlannedRun
from sdgbench.orchestrator.spec import Part, RunSpec

# Layouts may be `signed` only in a process that has run none of the user's code. A plan for `counting` is not launched.
Purpose = Literal["any", "signed", "counting"]


@dataclass(frozen=True)
class RunPlan:
    runs: list[PlannedRun]  # seed by seed, so that a whole table arrives early
    layouts: list[Layout]
    weight_files: dict[str, Path]  # by checksum
    warnings: list[str] = field(default_factory=list)  # about input that may not do what its author meant
    datasets: dict[str, Part] = field(default_factory=dict)  # the benchmark of each, whatever `only` selects
    awaited: list[str] = field(default_factory=list)  # why runs that depend on a search's winner are left out
    placeholders: dict[str, PlannedRun] = field(default_factory=dict)  # of those runs, by their ids in the layouts
    rests_on_winners: bool = False  # so that it may change when a search ends


def make_plan(
    sweeps: SweepSource | Sequence[SweepSource],
    *,
    scale: str | None = None,
    seeds: int | None = None,
    overrides: Options = (),
    only: Options = (),
    select: Rule | None = None,
    judge: Judge | None = None,
    purpose: Purpose = "any",
) -> RunPlan:
    overrides, only = set_options(overrides), only_options(only)
    expansions: list[Expansion] = []
    for sweep in load_all([sweeps] if isinstance(sweeps, str | os.PathLike | Mapping) else sweeps):
        expansions.append(Expansion(sweep, scale, seeds, overrides, select, judge=judge))
        if (count := sum(each.size for each in expansions)) > MOST_RUNS:
            raise InputError(f"these sweeps have {count:,} runs or more; a plan may have {MOST_RUNS:,}")
    if not expansions:
        raise InputError("no sweep is given")
    points = [(each.sweep, block, point) for each in expansions for block in each.blocks for point in block.points]
    _refuse_namesakes([point.resolved.spec for _, _, point in points])
    selection = Selection(only, [block for each in expansions for block in each.blocks])
    needed, waiting, placeholders = _Runs(), set(), dict[str, PlannedRun]()
    earlier = [
        point
        for _, block, point in points
        if point.version and any(selection.includes(block, point, spec) for spec in block.specs(point).values())
    ]
    for sweep, block, point in (each for each in points if not each[2].version):
        for (seed, source), spec in block.specs(point).items():
            if block.awaited(point, source, seed):
                if selection.includes(block, point, spec):
                    waiting.add((point, source, seed))
                    run = placeholders.setdefault(awaited_id(point.label, spec), PlannedRun(spec, block.scale, 0))
                    run.rows.append((sweep.name, point.label))
            elif candidates := block.candidates(point, source, seed):
                group = stopping_group(block, point, source, seed)
                for each in (each for each in candidates if selection.includes(block, point, each.spec, each.draw)):
                    needed.add_candidate(sweep, block, point, each, group)
            elif selection.includes(block, point, spec):
                needed.add_shown(sweep, block, point, point.resolved, spec).is_needed_whole = True
    runs = needed.runs
    if not runs and not waiting and not earlier:
        reasons = dict.fromkeys(point.resolved.impossible for _, _, point in points if selection.names(point))
        because = "".join(f": {reason}" for reason in reasons if reason)
        raise InputError(f"no run matches all of --only {' and '.join(only)}{because}")
    for block, subject in ((each.blocks[0], subject) for each in expansions for subject in subjects(each)):
        if subject.point.version:
            continue
        if not subject.is_awaited and selection.includes(block, subject.point, subject.spec, subject.draw):
            run = runs[subject.spec.id]
            run.exhibits = list(dict.fromkeys([*run.exhibits, *subject.exhibits.values()]))
    variants = [point for each in expansions for block in each.blocks for point in block.variants]
    awaited = [line for each in expansions for line in awaited_sentences(each, waiting)]
    awaited += [
        f"{point.label}: {problem}" for point in earlier if point.version and (problem := point.version.problem)
    ]
    if earlier and not runs and not awaited:
        awaited = ["A row with `version` is never trained. `sdgbench report` shows its stored runs."]
    return RunPlan(
        runs=sorted(runs.values(), key=lambda run: run.spec.seed),
        layouts=[
            _signed(each) if purpose == "signed" and not select else tabulate(each, purpose != "counting")
            for each in expansions
        ],
        weight_files=needed.weight_files | _weight_files(a for point in variants for a in point.stated),
        warnings=check_keys([(block, point) for _, block, point in points], [each.overrides for each in expansions]),
        datasets={point.resolved.spec.dataset: point.resolved.spec.benchmark for _, _, point in points},
        awaited=list(dict.fromkeys(awaited)),
        placeholders=placeholders,
        rests_on_winners=any(each.rests_on_winners for each in expansions),
    )


def _signed(expansion: Expansion) -> Layout:
    layout = tabulate(expansion)  # first, since a figure may ask for a winner
    # A report plans such a launch with its seeds, and then names them otherwise.
    has_other_seeds = "seed" in expansion.sweep.axes and not expansion.names_seeds
    if expansion.rests_on_winners or has_other_seeds or any(map(_reads_more, expansion.blocks)):
        return layout
    return replace(layout, signature=signature(layout.address))


def _reads_more(block: Block) -> bool:
    """Whether it depends on a file or a folder that it names, or on what a library says of a network."""
    stated = [each for point in block.variants for each in [*point.stated, *point.row.stated]]
    drawn = [
        owner
        for point in block.points
        if point.candidates and (search := point.candidates.search)
        for each in [*(search.space or ()), *search.further]
        for owner in keys()[each.key]
    ]
    owners = [*drawn, *(owner for each in stated for owner in each.owners.values())]
    return (
        any(each.file for each in stated)
        or any(owner.kind == "path" or owner.setting.holds_paths for owner in owners)
        or any(owner.kind == "weights" for owner in drawn)
        or any(point.row.checkpoints for point in block.points)
        or any(issubclass(BACKBONES[point.resolved.spec.backbone.name], Family) for point in block.variants)
    )


def _refuse_namesakes(specs: list[RunSpec]) -> None:
    """A path is no part of a run's id, so two folders under one label would share their runs.

    So would two ways of reading a user's dataset, such as by two columns of labels.
    """
    first: dict[str, dict[str, object]] = {}
    for spec in specs:
        own = spec.benchmark.outside
        other = first.setdefault(spec.dataset, own)
        for key in own if spec.benchmark.data else ["path"]:
            if other.get(key) != own.get(key):
                both = f"{other.get(key)} and {own.get(key)}"
                both = both if key == "path" else f"the images with {key} {both}"
                raise InputError(f"{both} are both the dataset {spec.dataset}. Give one another `label`.")


def _weight_files(stated: Iterable[Assignment]) -> dict[str, Path]:
    return {str(each.readings["weights"]): each.file for each in stated if each.file}


class _Runs:
    """Gathers what each line of each table needs from a run."""

    def __init__(self) -> None:
        self.runs: dict[str, PlannedRun] = {}
        self.weight_files: dict[str, Path] = {}
        self._costs: dict[object, float] = {}

    def add_shown(self, sweep: Sweep, block: Block, point: Point, resolved: Resolved, spec: RunSpec) -> PlannedRun:
        run = self._add(sweep, block, point, resolved, spec, block.evaluations_of(point, resolved, spec.sources))
        run.keep_weights |= sweep.keep_weights and block.scale != "smoke"
        if (average := resolved.readout.average) and sweep.keep_weights and block.scale != "smoke":
            run.kept_averages |= {average.key}
        run.keep_for_late_targets |= sweep.keep_weights
        return run

    def add_candidate(
        self, sweep: Sweep, block: Block, point: Point, candidate: Candidate, group: Group | None
    ) -> None:
        resolved, is_new = candidate.resolved, candidate.spec.id not in self.runs
        run = self.add_shown(sweep, block, point, resolved, candidate.spec)
        self.weight_files |= _weight_files(candidate.stated)
        details = [f"{axis}={candidate.settings[axis]}" for axis in point.row.grid]
        details += [f"draw {candidate.draw}"] * bool(candidate.draw)
        if is_new:
            run.detail = "".join(f"{detail}, " for detail in details)
        if group and not candidate.spec.parent:
            run.groups |= {group}
        else:
            run.is_needed_whole = True

        stand_ins = candidate.without_source if block.rule == "leave-one-out" else {}
        folds = candidate.on_fold if block.rule == "augmented-val" else {}
        for name, spec in [*stand_ins.items(), *folds.items()]:
            every, is_new = block.evaluations_of(point, resolved, spec.sources), spec.id not in self.runs
            scored = [each for each in every if (each.is_augmented if folds else each.domain == name)]
            stand_in = self._add(sweep, block, point, resolved, spec, scored)
            stand_in.is_needed_whole = True
            if is_new:
                stand_in.detail = "".join(f"{detail}, " for detail in details + [f"{name} fold"] * bool(folds))

    def _add(
        self, sweep: Sweep, block: Block, point: Point, resolved: Resolved, spec: RunSpec, evaluations: list[Evaluation]
    ) -> PlannedRun:
        for each in filter(None, [spec.parent, spec]):
            if each.id not in self.runs:
                if (kind := each.cost_key) not in self._costs:
                    self._costs[kind] = core_seconds(each, block.benchmark)
                self.runs[each.id] = PlannedRun(each, block.scale, self._costs[kind])
        run, scoring = self.runs[spec.id], resolved.scoring
        if spec.parent:
            self.runs[spec.parent.id].children.append(run)
        if (sweep.name, point.label) not in run.rows:
            run.rows.append((sweep.name, point.label))
        run.evaluations = list(dict.fromkeys(run.evaluations + evaluations))
        run.evaluation_count = max(run.evaluation_count, scoring.evaluations)
        if scoring.evaluations > 1 and any(("scoring", "evaluations") in reached(each.key) for each in point.stated):
            run.stated_evaluation_counts |= {scoring.evaluations}
        if scoring.every:
            run.intervals |= {scoring.every}
        return run
