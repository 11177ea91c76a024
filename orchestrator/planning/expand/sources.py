"""What `source` may say, and the columns of a table whose runs hold domains out."""

from collections.abc import Mapping, Sequence

from sdgbench.orchestrator.benchmarks.base import AVERAGE, Column, declared_metrics
from sdgbench.orchestrator.benchmarks.domainbed import DomainBedSplits
from sdgbench.orchestrator.benchmarks.splits import Splits
from sdgbench.orchestrator.errors import InputError, choose, fold, located
from sdgbench.orchestrator.planning.sweep.loading import Axis

LEAVE_ONE_OUT = "leave-one-out"
Sources = tuple[str, ...]  # those of one run, sorted


def stated_sources(splits: Splits, stated: Axis | None) -> tuple[list[Sources], bool]:
    """Those of each run, and whether the table's columns are held-out domains."""
    holds_out = isinstance(splits, DomainBedSplits)
    if stated is None:
        return (_left_out(splits), True) if holds_out else ([(name,) for name in splits.benchmark.sources], False)
    found: list[Sources] = []
    for (assignment,) in stated.values():
        with located(assignment.where):
            if fold(assignment.value) == fold(LEAVE_ONE_OUT) and not _one_source(splits, assignment.value):
                found, holds_out = found + _left_out(splits), True
            else:
                found.append(named_sources(splits, assignment.value))
            for sources in found:
                splits.benchmark.check_sources(sources)
    alone: list[Sources] = [(name,) for name in _possible_alone(splits) if (name,) in found]
    if holds_out or any(len(sources) > 1 for sources in found):
        return list(dict.fromkeys(found)), True
    return alone, False


def named_sources(splits: Splits, typed: str) -> Sources:
    """From names or headings with + between them. A domain that is itself spelled so comes first."""
    benchmark = splits.benchmark
    if name := _one_source(splits, typed):
        return (name,)
    if "+" not in typed.strip("+"):
        return (choose(f"source of {benchmark.name}", typed, _possible_alone(splits)),)
    splits.require_several()
    possible, kind = list(splits.sizes), f"source of {benchmark.name}"
    names = [_known(splits, each, possible) or choose(kind, each.strip(), possible) for each in typed.split("+")]
    if len(set(names)) < len(names):
        raise InputError(f"{typed} names a source twice")
    if not splits.targets(names):
        raise InputError(f"{typed} leaves no domain of {benchmark.name} to test on")
    return tuple(sorted(names))


def heading(splits: Splits, sources: Sources) -> str:
    return "+".join(splits.benchmark.domains[name] for name in sources)


def held_out_columns(splits: Splits, source_sets: Mapping[str, Sources]) -> list[Column]:
    """A column for each target, and then the mean. Where runs share a target, their sources head their columns."""
    metric, headings = next(iter(declared_metrics(splits.benchmark))), splits.benchmark.domains
    targets = {name: splits.targets(sources) for name, sources in source_sets.items()}
    pairs = [(name, target) for name, own in targets.items() for target in own]
    is_grouped = len({target for _, target in pairs}) < len(pairs)
    columns = []
    for name, target in pairs if is_grouped else sorted(pairs, key=lambda pair: splits.domains.index(pair[1])):
        group = f"From {heading(splits, source_sets[name])}" if is_grouped else ""
        own = {name: [f"{metric}/{target}"]}
        columns.append(Column(f"{group} {headings[target]}".strip(), own, group=group, is_average=False))
    every = {name: [f"{metric}/{target}" for target in own] for name, own in targets.items()}
    return [*columns, Column(AVERAGE, every, is_average=True)] if len(columns) > 1 else columns


def describe_held_out(splits: Splits, source_sets: Sequence[Sources]) -> str:
    if all(len(sources) == len(splits.domains) - bool(splits.benchmark.few_shot_domain) - 1 for sources in source_sets):
        trained = "all the other domains"
    else:
        trained = " or on ".join(heading(splits, sources) for sources in source_sets)
    uneven = len({len(splits.targets(sources)) for sources in source_sets}) > 1
    return (
        f"Columns are held-out domains; a cell is the accuracy (%) on that domain after training on {trained}."
        + f" {AVERAGE} weighs each set of sources alike." * uneven
    )


def _left_out(splits: Splits) -> list[Sources]:
    splits.require_several()
    held = [name for name in splits.domains if name != splits.benchmark.few_shot_domain]
    # A domain that can only be a target is held out when all the others train.
    found = [tuple(sorted(other for other in splits.sizes if other != name)) for name in held]
    return [sources for sources in dict.fromkeys(found) if sources]


def _possible_alone(splits: Splits) -> list[str]:
    return splits.domains if isinstance(splits, DomainBedSplits) else list(splits.benchmark.sources)


def _one_source(splits: Splits, typed: str) -> str | None:
    return _known(splits, typed, _possible_alone(splits))


def _known(splits: Splits, typed: str, names: list[str]) -> str | None:
    spellings = {fold(name): name for name in names} | {fold(splits.benchmark.domains[name]): name for name in names}
    return typed if typed in names else spellings.get(fold(typed))
