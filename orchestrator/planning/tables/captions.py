"""The sentences of a caption that say what was trained and scored. Each is true of every row, or names its rows."""

from collections.abc import Iterator

from sdgbench.models.family import Family
from sdgbench.orchestrator.benchmarks.base import AVERAGE
from sdgbench.orchestrator.planning.expand.block import Block, Point
from sdgbench.orchestrator.planning.expand.checkpoint_rows import describe_row
from sdgbench.orchestrator.planning.expand.expansion import Expansion
from sdgbench.orchestrator.planning.expand.sources import describe_held_out
from sdgbench.orchestrator.planning.sweep.assignments import Assignment
from sdgbench.orchestrator.planning.sweep.loading import Sweep
from sdgbench.orchestrator.planning.sweep.owners import Slot
from sdgbench.orchestrator.planning.tables.awaited import awaited_sentences
from sdgbench.orchestrator.planning.tables.shown_metric import describe_columns
from sdgbench.orchestrator.registry.catalog import ADAPTERS, BACKBONES, METHODS
from sdgbench.orchestrator.registry.catalog import AVERAGE as AVERAGED
from sdgbench.orchestrator.registry.settings import weights_setting
from sdgbench.orchestrator.runs import readouts
from sdgbench.orchestrator.spec import as_text
from sdgbench.orchestrator.support.wording import plural

_MOST_NAMED = 4


def describe_method(expansion: Expansion) -> str:
    points = [point for block in expansion.blocks for point in block.variants]
    sentences = [f"Benchmark: {' and '.join(block.benchmark.title for block in expansion.blocks)}."]
    sentences += [sentence for block in expansion.blocks for sentence in _columns(block)]
    trained = [point for point in points if not point.row.checkpoints]
    sentences += _by_value(trained, [_backbone(point) for point in trained])
    sentences += [
        describe_row(point.label, list(block.specs(point).values()), len(point.row.checkpoints), block.benchmark)
        for block in expansion.blocks
        for point in block.points
        if point.row.checkpoints and block.specs(point)
    ]
    sentences += _samples(expansion)
    sentences += _deviations(expansion.blocks)
    sentences += [_fine_tuning(block, point) for block in expansion.blocks for point in block.variants]
    sentences += [*_searches(expansion.blocks[0]), *_tuned(expansion.blocks[0]), *awaited_sentences(expansion)]
    if any(point.resolved.scoring.stage for point in points):
        sentences.append("A row that names a stage shows the model as it was after that stage of a longer run.")
    sentences += _readouts([point for point in points if not point.resolved.impossible])
    sentences += _changed_recipes(expansion)
    return " ".join(dict.fromkeys(filter(None, [*sentences, *_twins(expansion.blocks[0]), expansion.sweep.note])))


def describe_departures(expansion: Expansion) -> list[str]:
    """The sentences on the sample and on changes to the scale's recipe, which no caption may leave out."""
    return list(dict.fromkeys([*_samples(expansion), *_changed_recipes(expansion)]))


def _samples(expansion: Expansion) -> list[str]:
    pairs = [(block, point) for block in expansion.blocks for point in block.variants]
    return _by_value([point for _, point in pairs], [_sample(*pair) for pair in pairs])


def _changed_recipes(expansion: Expansion) -> list[str]:
    points, sentences = [point for block in expansion.blocks for point in block.variants], []
    parts = {("recipe", "recipe"), ("scoring", "scoring")}
    parts |= {("backbone", point.resolved.spec.backbone.name) for point in points}
    overridden = _slots(expansion.overrides.assignments)
    if changes := _recipe_changes(expansion.sweep.assignments, parts, overridden | _varied(expansion.sweep)):
        sentences.append(f"The sweep file has its own recipe: {changes}.")
    for row in expansion.rows:
        if not row.checkpoints and (changes := _recipe_changes(row.assignments, parts, overridden)):
            sentences.append(f"The row {row.name} has its own recipe: {changes}.")
    for point in points:
        replaced = _slots(point.row.assignments) | overridden
        if changes := _recipe_changes(_inherited(point, expansion.sweep), parts, replaced):
            sentences.append(f"The row {point.row.name} inherits a recipe: {changes}.")
    return sentences


def _inherited(point: Point, sweep: Sweep) -> list[Assignment]:
    """What every candidate of its origin states, and this sweep does not."""
    if point.tuned is None:
        return []
    told = [(each.key, each.value) for each in sweep.assignments]
    searched = [each for axis in point.tuned.origin.point.row.grid.values() for own in axis.values() for each in own]
    return [a for a in point.tuned.inherited(point.stated) if a not in searched and (a.key, a.value) not in told]


def _tuned(block: Block) -> list[str]:
    rows: dict[str, list[str]] = {}
    for point in block.points:
        if point.tuned:
            origin = point.tuned.origin
            said = f"{origin.point.label} in {origin.expansion.sweep.name}"
            if origin.point.is_searched:
                said = f"the winner of {said} for each source and seed, by the rule {origin.rule}, and not tuned again"
            rows.setdefault(said, []).append(point.label)
    return [f"{_listed(labels)}: based on the settings of {said}." for said, labels in rows.items()]


def _columns(block: Block) -> Iterator[str]:
    if block.holds_out:
        yield describe_columns(describe_held_out(block.splits, list(block.source_sets.values())), block.metric)
        if block.points[0].resolved.spec.protocol:
            yield "Protocol: DomainBed's, which scores a target on the four fifths of it that the seed decides."
        return
    yield describe_columns(block.benchmark.describe_columns(), block.metric)
    if 1 < len(block.sources) < len(block.benchmark.sources):
        yield f"{AVERAGE} is over these {len(block.sources)} of the {len(block.benchmark.sources)} sources."


def _searches(block: Block) -> list[str]:
    rows: dict[str, list[str]] = {}
    for point in block.points:
        if point.candidates and point.is_searched and not point.resolved.impossible:
            search = point.candidates.search
            stopped = ", of which the weaker may be stopped early" * bool(search and search.early_stopping)
            counts = {len(block.candidates(point, source, seed)) for seed, source in block.specs(point)}
            count = " to ".join(map(str, sorted({min(counts), max(counts)})))
            said = f"{count} candidate{'s' * (count != '1')} for each source and seed{stopped}"
            rows.setdefault(said, []).append(point.label)
    if list(map(len, rows.values())) == [sum(not point.resolved.impossible for point in block.points)]:
        return [f"Every row is chosen among {said}." for said in rows]
    return [f"{_listed(labels)}: chosen among {said}." for said, labels in rows.items()]


def _backbone(point: Point) -> str:
    part = point.resolved.spec.backbone
    setting, others = weights_setting(BACKBONES[part.name]), dict(part.settings)
    weights = others.pop(setting.name, None) if setting else None
    if issubclass(BACKBONES[part.name], Family):
        # Its default recipe depends on the network, and so may differ between rows that state none.
        recipe = point.resolved.spec.recipe.settings
        others = {name: value for name, value in others.items() if name not in ("mean", "std")}
        others |= {name: recipe[name] for name in ("image_size", "optimiser", "lr")}
    details = [f"{name} {as_text(value)}" for name, value in others.items()]
    details.append("no pretrained weights" if weights is None else f"weights {weights}")
    return f"Backbone: {part.name} ({', '.join(details)})"


def _sample(block: Block, point: Point) -> str:
    images = point.resolved.scoring.eval_images
    return "" if images is None else block.benchmark.describe_sample(images)


def _deviations(blocks: list[Block]) -> list[str]:
    """A sentence names its benchmark unless it holds on all of them."""
    found = [_deviations_in(block) for block in blocks]
    return [
        sentence if all(sentence in others for others in found) else f"On {block.benchmark.title}, {sentence}"
        for block, sentences in zip(blocks, found, strict=True)
        for sentence in sentences
    ]


def _deviations_in(block: Block) -> list[str]:
    """A row is named by its lines, or its candidates, where only some of them deviate."""
    lines: dict[str, dict[str, list[str]]] = {}
    for point in block.variants:
        if not point.resolved.impossible:
            method = point.resolved.spec.method
            deviation = METHODS[method.name].describe_deviation(method.settings)
            lines.setdefault(point.row.name or method.name, {}).setdefault(point.label, []).append(deviation)
    rows: dict[str, list[str]] = {}
    for row, by_line in lines.items():
        is_alike = len(set().union(*by_line.values())) == 1
        for line, deviations in by_line.items():
            name = row if is_alike else line if len(set(deviations)) == 1 else f"Some candidates of {line}"
            for deviation in filter(None, deviations):
                rows.setdefault(deviation, []).append(name)
    return [f"{_listed(labels)}: {deviation}." for deviation, labels in rows.items()]


def _readouts(points: list[Point]) -> list[str]:
    rows: dict[str, list[str]] = {}
    for point in points:
        readout = point.resolved.readout
        for role, part in readouts.named_parts(readout):
            settings = ", ".join(f"{name} {as_text(value)}" for name, value in part.settings.items())
            named = f"{part.name} ({settings})" if settings else part.name
            said = f"weights averaged by {named}" if role == AVERAGED else f"adapted to each test set by {named}"
            if role != AVERAGED and not ADAPTERS[part.name].learns_from_targets:
                said = f"predictions by {named}"
            if not (readout.stage or readouts.has_curve(readout) or (readout.adapter and role == AVERAGED)):
                said += ", and scored only after the last step"
            rows.setdefault(said, []).append(point.label)
    return [f"{_listed(labels)}: {said}." for said, labels in rows.items()]


def _fine_tuning(block: Block, point: Point) -> str:
    part, domain = point.resolved.spec.fine_tuning, block.benchmark.few_shot_domain
    if part is None or domain is None:
        return ""
    return (
        f"Rows with shots are fine-tuned on that many images per class of {block.benchmark.domains[domain]}, "
        f"for {plural(part.settings['tuning_steps'], 'step')} at the rate {as_text(part.settings['tuning_lr'])}."
    )


def _by_value(points: list[Point], statements: list[str]) -> list[str]:
    rows: dict[str, list[str]] = {}
    for point, statement in zip(points, statements, strict=True):
        rows.setdefault(statement, []).append(point.label)
    if len(rows) == 1:
        return [f"{statement}." for statement in rows if statement]
    return [f"{statement} for {_listed(labels)}." for statement, labels in rows.items() if statement]


def _slots(assignments: list[Assignment]) -> set[Slot]:
    return {owner.slot for assignment in assignments for owner in assignment.owners.values()}


def _varied(sweep: Sweep) -> set[Slot]:
    """The settings that an axis replaces throughout."""
    return {slot for axis in sweep.axes.values() for slot in set.intersection(*map(_slots, axis.values()))}


def _recipe_changes(assignments: list[Assignment], parts: set[tuple[str, str]], replaced: set[Slot]) -> str:
    """What is stated for these parts, and holds. The stage and the metric have sentences of their own."""
    told = replaced | {("scoring", "scoring", "stage"), ("scoring", "scoring", "metric"), ("backbone", "timm", "model")}
    changes = [a for a in assignments if any(part in parts and o.slot not in told for part, o in a.owners.items())]
    return ", ".join(f"{a.key}={as_text(a.value)}" for a in changes)


def _twins(block: Block) -> list[str]:
    """Rows whose differences have no effect, as a split has none on ERM."""
    rows: dict[str, list[str]] = {}
    for point in block.points:
        if not (point.is_searched or point.tuned):
            rows.setdefault(point.resolved.spec.id, []).append(point.label)
    groups = [labels for labels in rows.values() if len(labels) > 1]
    sentences = [f"The same runs stand behind {_listed(labels)}." for labels in groups[:_MOST_NAMED]]
    if len(groups) > _MOST_NAMED:
        more = plural(len(groups) - _MOST_NAMED, "more group of rows shares its", "more groups of rows share their")
        sentences.append(f"{more} runs.")
    return sentences


def _listed(labels: list[str]) -> str:
    labels = list(dict.fromkeys(labels))
    more = f" and {plural(len(labels) - _MOST_NAMED, 'more row')}" if len(labels) > _MOST_NAMED else ""
    return "; ".join(labels[:_MOST_NAMED]) + more
