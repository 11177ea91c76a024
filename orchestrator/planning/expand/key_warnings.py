"""Warnings about keys that set nothing, or more than their author may have meant."""

from collections.abc import Iterator, Sequence

from sdgbench.orchestrator.planning.expand.expansion import Block, Point
from sdgbench.orchestrator.planning.sweep.assignments import Assignment
from sdgbench.orchestrator.planning.sweep.search import Drawn

_MOST_NAMED = 6


def key_warnings(points: Sequence[Point]) -> list[str]:
    """A key counts once for each place where it stands, so an option is judged over all sweeps."""
    stated: dict[tuple[str, str], tuple[Assignment, dict[frozenset[tuple[str, str]], None]]] = {}
    for point in points:
        for assignment in point.stated:
            stated.setdefault((assignment.where, assignment.key), (assignment, {}))[1][point.resolved.parts] = None
    found = [warning for assignment, runs in stated.values() for warning in _warnings(assignment, list(runs))]
    return list(dict.fromkeys(found + [warning for point in points for warning in point.resolved.warnings]))


def search_warnings(lines: Sequence[tuple[Block, Point]]) -> list[str]:
    """About settings of a space that no row draws, and candidates that a row lacks."""
    stated: dict[str, Drawn] = {}
    drawn: set[str] = set()
    found = []
    for block, point in lines:
        if (candidates := point.candidates) is None or not point.is_searched or not block.specs(point):
            continue
        if search := candidates.search:
            stated |= {each.where + each.key: each for each in (*(search.space or ()), *search.further)}
            spaces = (candidates.space(number, block.most_sources) for number in range(len(candidates.points)))
            drawn |= {each.where + each.key for space in spaces for each in space.drawn}
        fewest = min(len(block.candidates(point, source, seed)) for seed, source in block.specs(point))
        if fewest < len(candidates):
            found.append(
                f"{point.label} has {fewest} of its {len(candidates)} candidates. The rest are equal or cannot exist."
            )
    idle = [each for name, each in stated.items() if name not in drawn]
    return [f"{each.where}: {each.key} is not drawn, since it has no effect in any row." for each in idle] + found


def _warnings(assignment: Assignment, runs: list[frozenset[tuple[str, str]]]) -> Iterator[str]:
    """`runs` holds the parts of each kind of run for which the key is stated."""
    start = f"{assignment.where}: {assignment.key}"
    if assignment.key == "feature" and not any(role == "feature" for parts in runs for role, _ in parts):
        yield f"{start} has no effect, since no row's method applies a feature perturbation."
    reached = [[owner for part, owner in assignment.owners.items() if part in parts] for parts in runs]
    if assignment.owners and not any(reached):
        names = list(dict.fromkeys(owner.part for owner in assignment.owners.values()))
        listed = ", ".join(names[:_MOST_NAMED]) + (", ..." if len(names) > _MOST_NAMED else "")
        yield f"{start} has no effect. It is a setting of {listed}, which no row that it applies to uses."
    for owners in reached:
        if assignment.is_bare and len(owners) > 1 and any(not owner.setting.is_shipped for owner in owners):
            yield f"{start} sets {' and '.join(owner.key for owner in owners)}. To set only one, use that key."
