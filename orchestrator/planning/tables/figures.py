"""What a sweep's `figure` needs from its runs."""

from dataclasses import dataclass
from typing import get_args

from sdgbench.orchestrator.errors import InputError, choose, located
from sdgbench.orchestrator.evaluation.exhibits import Exhibit, ExhibitKind, exhibit_path, stage_picture_path
from sdgbench.orchestrator.evaluation.scores import SOURCE_VAL, Evaluation
from sdgbench.orchestrator.layout.table import FigureKind, FigureLayout, Shown
from sdgbench.orchestrator.planning.expand.expansion import Block, Expansion, Point
from sdgbench.orchestrator.planning.sweep.loading import Figure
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


def subjects(expansion: Expansion) -> list[Subject]:
    """The first seed of each row and source."""
    figure, block = expansion.sweep.figure, expansion.blocks[0]
    if figure is None or figure.kind in _FROM_SCORES:
        return []
    with located(figure.where):
        if len(expansion.blocks) > 1:
            raise InputError(f"the figure {figure.kind} takes one benchmark")
        if any(point.is_searched for point in block.points):
            raise InputError(f"the figure {figure.kind} shows one run of each row, so its rows cannot be searched")
        return [
            Subject(point, spec, _exhibits(figure, block, point, spec))
            for point in block.points
            for (seed, _), spec in block.specs(point).items()
            if seed == block.seeds[0]
        ]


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
        shown.append(
            Shown(subject.point.label, expansion.blocks[0].heading(subject.spec.source), subject.spec.id, artifacts)
        )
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
