"""What a sweep's `figure` needs from its runs."""

from dataclasses import dataclass, replace
from typing import get_args

from sdgbench.orchestrator.errors import InputError, choose, located
from sdgbench.orchestrator.evaluation.exhibits import Exhibit, ExhibitKind, exhibit_path, stage_picture_path
from sdgbench.orchestrator.evaluation.scores import SOURCE_VAL, Evaluation
from sdgbench.orchestrator.layout.table import FigureKind, FigureLayout, Rule, Shown
from sdgbench.orchestrator.planning.expand.block import Block, Point
from sdgbench.orchestrator.planning.expand.expansion import Expansion
from sdgbench.orchestrator.planning.sweep.loading import Figure
from sdgbench.orchestrator.planning.tables.search_layout import awaited_id
from sdgbench.orchestrator.runs.training_setup import stage_count
from sdgbench.orchestrator.spec import RunSpec

_FROM_SCORES: tuple[FigureKind, ...] = ("bars", "lines")
_STATISTICS_IMAGES = 128  # as in the paper
_FEATURE_IMAGES = 500


@dataclass(frozen=True)
class Subject:
    """A run that a figure shows."""

    point: Point
    spec: RunSpec
    exhibits: dict[str, Exhibit]  # by their domain's heading
    draw: int = 0
    chosen_by: Rule | None = None  # if its row is searched
    is_awaited: bool = False  # then `spec` only holds the place of a search's winner


def subjects(expansion: Expansion) -> list[Subject]:
    """The first seed of each row and source. Of a searched row, the winner."""
    figure, block = expansion.sweep.figure, expansion.blocks[0]
    if figure is None or figure.kind in _FROM_SCORES:
        return []
    with located(figure.where):
        if len(expansion.blocks) > 1:
            raise InputError(f"the figure {figure.kind} takes one benchmark")
        return [
            _subject(expansion, figure, point, spec)
            for point in block.points
            for (seed, _), spec in block.specs(point).items()
            if seed == block.seeds[0]
        ]


def _subject(expansion: Expansion, figure: Figure, point: Point, first: RunSpec) -> Subject:
    block, judge, rule = expansion.blocks[0], expansion.judge, None
    if point.is_searched:
        origin = expansion.origin(None, point.label, point.values, block.stated_benchmark, block.scale)
        rule = judge.select if judge and judge.select else origin.rule
        winner = origin.winner(judge, first.sources, first.seed, rule)
    elif point.tuned:
        winner = next(iter(block.candidates(point, first.source, first.seed)), "")
    else:
        return Subject(point, first, _exhibits(figure, block, point, first))
    if isinstance(winner, str):
        return Subject(point, first, _exhibits(figure, block, point, first), is_awaited=True)
    exhibits = _exhibits(figure, block, replace(point, resolved=winner.resolved), winner.spec)
    return Subject(point, winner.spec, exhibits, winner.draw, rule)


def figure_layout(expansion: Expansion) -> FigureLayout | None:
    figure, benchmark = expansion.sweep.figure, expansion.blocks[0].benchmark
    if figure is None:
        return None
    shown = []
    for subject in subjects(expansion):
        artifacts = {heading: exhibit_path(exhibit.name) for heading, exhibit in subject.exhibits.items()}
        if figure.kind == "generated":
            stages = stage_count(subject.spec)
            artifacts = {str(stage): stage_picture_path(stage) for stage in range(1, stages + 1)}
        row, source = subject.point.label, expansion.blocks[0].heading(subject.spec.source)
        run = awaited_id(row, subject.spec) if subject.is_awaited else subject.spec.id
        shown.append(Shown(row, source, run, artifacts, subject.chosen_by))
    with located(figure.where):
        target = benchmark.domains[choose("domain", figure.target, benchmark.domains)] if figure.target else None
    return FigureLayout(figure.kind, target, shown, list(benchmark.classes) if shown else [])


def _exhibits(figure: Figure, block: Block, point: Point, spec: RunSpec) -> dict[str, Exhibit]:
    benchmark, sample = block.benchmark, point.resolved.scoring.eval_images
    if figure.kind == "generated":
        if not stage_count(spec):
            raise InputError(f"{point.label} generates no domains to show")
        return {}
    if benchmark.task != "classification" or not benchmark.has_source_val or point.resolved.readout.key:
        raise InputError(f"the figure {figure.kind} needs classes, a source validation set and the final model")
    source, targets = block.heading(spec.source), block.splits.targets(spec.sources)
    kind: ExhibitKind = next((each for each in get_args(ExhibitKind) if each == figure.kind), "statistics")
    if kind == "statistics":
        return {source: Exhibit(kind, (Evaluation(SOURCE_VAL, _STATISTICS_IMAGES),))}
    own = {source: Exhibit(kind, (Evaluation(SOURCE_VAL, sample),))}
    if kind == "low-frequency" and spec.checkpoint:
        raise InputError(f"{point.label} is not trained here, so it has no curve to show")
    if kind == "low-frequency":
        return own
    if kind == "grad-cam":
        return {benchmark.domains[name]: Exhibit(kind, (Evaluation(name, sample),)) for name in targets} | own
    target = choose(f"target of {spec.source}", figure.target or targets[0], targets)
    if kind == "confusion":
        return {benchmark.domains[target]: Exhibit(kind, (Evaluation(target, sample),))}
    count = min(sample or _FEATURE_IMAGES, _FEATURE_IMAGES)
    return {benchmark.domains[target]: Exhibit(kind, (Evaluation(SOURCE_VAL, count), Evaluation(target, count)))}
