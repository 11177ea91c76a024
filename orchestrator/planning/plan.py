"""The distinct runs that some sweeps need."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from orchestrator.errors import InputError
from orchestrator.evaluation.scores import Evaluation
from orchestrator.planning.expansion import Expansion, Point
from orchestrator.planning.layout import Layout
from orchestrator.planning.selection import Selection
from orchestrator.planning.spec import RunSpec
from orchestrator.planning.sweep import Sweep, load


@dataclass
class PlannedRun:
    """A run, with everything that the sweeps which share it want from it."""

    spec: RunSpec
    scale: str
    rows: list[tuple[str, str]] = field(default_factory=list)  # each sweep and row that uses it
    evaluations: list[Evaluation] = field(default_factory=list)
    evaluation_count: int = 1
    keep_weights: bool = False

    @property
    def name(self) -> str:
        sweep, row = self.rows[0]
        return f"{sweep}: {row}, {self.spec.source}, seed {self.spec.seed}"


@dataclass(frozen=True)
class Plan:
    runs: list[PlannedRun]  # seed by seed, so that a whole table arrives early
    layouts: list[Layout]
    weight_files: dict[str, Path]  # by checksum


def make_plan(
    sweeps: Sequence[str],
    *,
    scale: str | None = None,
    seeds: int | None = None,
    overrides: Sequence[str] = (),
    only: Sequence[str] = (),
) -> Plan:
    expansions = [Expansion(sweep, scale, seeds, overrides) for sweep in _distinct(sweeps)]
    selection = Selection(only, expansions)
    runs: dict[str, PlannedRun] = {}
    for expansion in expansions:
        for point in expansion.points:
            for spec in point.specs.values():
                if selection.includes(point, spec):
                    _add_needs(runs.setdefault(spec.id, PlannedRun(spec, expansion.scale)), expansion, point)
    if not runs:
        raise InputError(f"no run matches all of --only {' and '.join(only)}")
    return Plan(
        runs=sorted(runs.values(), key=lambda run: run.spec.seed),
        layouts=[expansion.layout() for expansion in expansions],
        weight_files={key: file for expansion in expansions for key, file in expansion.weight_files.items()},
    )


def _distinct(names: Sequence[str]) -> list[Sweep]:
    sweeps: dict[str, Sweep] = {}
    for name in names:
        sweep = load(name)
        if sweeps.setdefault(sweep.name, sweep) != sweep:
            raise InputError(f"two sweeps are called {sweep.name}, so their tables would collide. Rename one file.")
    return list(sweeps.values())


def _add_needs(run: PlannedRun, expansion: Expansion, point: Point) -> None:
    scoring = point.resolved.scoring
    wanted = expansion.benchmark.evaluations(run.spec.source, scoring.eval_images)
    run.rows.append((expansion.sweep.name, point.label))
    run.evaluations = list(dict.fromkeys(run.evaluations + wanted))
    run.evaluation_count = max(run.evaluation_count, scoring.evaluations)
    run.keep_weights |= expansion.sweep.keep_weights and expansion.scale != "smoke"
