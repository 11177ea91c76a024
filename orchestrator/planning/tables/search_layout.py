"""A line's candidates as the layout stores them, and what they need from their runs."""

from sdgbench.orchestrator.data.augmented import groups_of
from sdgbench.orchestrator.evaluation.scores import Evaluation
from sdgbench.orchestrator.layout.table import CandidateLayout, SearchLayout
from sdgbench.orchestrator.planning.expand.block import Block, Point
from sdgbench.orchestrator.planning.tables.shown_metric import metric_named
from sdgbench.orchestrator.registry.catalog import METHODS
from sdgbench.orchestrator.runs.early_stopping import Group
from sdgbench.orchestrator.spec import RunSpec, digest


def search_key(row: str, first: RunSpec) -> str:
    return digest([row, first.id])


def awaited_id(row: str, placeholder: RunSpec) -> str:
    """Stands for a run that a search has yet to decide. No store has it, so its cell is missing."""
    return f"awaited-{search_key(row, placeholder)}"


def search_layout(block: Block, point: Point, source: str, seed: int, is_whole: bool) -> SearchLayout | None:
    """None where a single run needs no more than its own curve to be selected from."""
    candidates = block.candidates(point, source, seed)
    if not candidates:
        return None
    listed = [
        CandidateLayout(
            each.spec.id,
            each.draw,
            each.settings,
            each.resolved.readout.key,
            each.spec.parent.id if each.spec.parent else None,
            {name: spec.id for name, spec in each.without_source.items()} if is_whole else {},
            {name: spec.id for name, spec in each.on_fold.items()},
        )
        for each in candidates
    ]
    group, validation = stopping_group(block, point, source, seed), _validation(block, point, source)
    return SearchLayout(listed, validation.key if validation else "", point.resolved.scoring.every, group and group.key)


def deciding_runs(blocks: list[Block]) -> dict[str, list[str]]:
    """For each row with `settings_from`, the runs without which its search would have no winner."""
    found: dict[str, set[str]] = {}
    for block, point in ((each, point) for each in blocks for point in each.points):
        if point.tuned and (origin := point.tuned.origin).point.is_searched:
            for seed, source in block.specs(point):
                for each in origin.block.candidates(origin.point, source, seed):
                    specs = [each.spec, *each.without_source.values(), *each.on_fold.values()]
                    found.setdefault(point.label, set()).update(spec.id for spec in specs)
    return {row: sorted(ids) for row, ids in found.items()}


def stopping_group(block: Block, point: Point, source: str, seed: int) -> Group | None:
    search = point.candidates and point.candidates.search
    if not (search and search.early_stopping and len(candidates := block.candidates(point, source, seed)) > 1):
        return None
    validation, first = _validation(block, point, source), candidates[0]
    assert validation is not None
    assert point.candidates is not None
    # A model that trains on the groups would be judged by what it has learnt by heart.
    if block.stops_on_augmented and not any(groups_of(c.spec.recipe.settings["augmented"]) for c in candidates):
        validation = validation.augmented
    drawn = repr([(each.key, each.distribution) for each in point.candidates.space(0, len(first.spec.sources)).drawn])
    key = digest(
        [first.spec.id, validation.key, [values for values, _ in point.candidates.points], drawn, search.seed or 0]
    )
    metric = metric_named(validation.metric, block.benchmark, block.metric)
    return Group(key, validation, metric.higher_is_better)


def resembled_groups(spec: RunSpec, has_folds: bool) -> list[str]:
    """The groups of augmented validation that are like something in the run's own training."""
    recipe = spec.recipe.settings
    own = [*METHODS[spec.method.name].resembled_groups(spec.method.settings)]
    own += [] if has_folds and recipe["augmented"] == "all" else groups_of(recipe["augmented"])
    own += ["color"] * any(recipe[name] for name in ("brightness", "saturation", "hue", "grey_chance"))
    return sorted({*own, *["contrast"] * bool(recipe["contrast"])})


def _validation(block: Block, point: Point, source: str) -> Evaluation | None:
    return next(
        (each.plain for each in block.evaluations(point, source) if each.domain == block.validation(point)), None
    )
