"""Keys that set nothing, or more than their author may have meant."""

from collections.abc import Iterator, Sequence

from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.planning.expand.block import Block, Point
from sdgbench.orchestrator.planning.sweep.assignments import Assignment
from sdgbench.orchestrator.planning.sweep.names import shipped
from sdgbench.orchestrator.planning.sweep.overrides import Overrides
from sdgbench.orchestrator.planning.sweep.search_block import Drawn

_MOST_NAMED = 6
Parts = frozenset[tuple[str, str]]


def check_keys(lines: Sequence[tuple[Block, Point]], overrides: Sequence[Overrides]) -> list[str]:
    """Refuses a key that is ambiguous or unused, and returns the plan's warnings.

    An unused key is no mistake of the user's if a shipped sweep states it, or if --set may have replaced its owner.
    """
    points = [each for block, point in lines for each in point.variants(block.most_sources)]
    # A key counts once for each place where it stands, so an option is judged over all sweeps.
    stated: dict[tuple[str, str], tuple[Assignment, set[Parts]]] = {}
    for point in points:
        inherited = point.tuned.inherited(point.stated) if point.tuned else []  # an ablation may leave them unused
        for assignment in (each for each in point.stated if each not in inherited):
            stated.setdefault((assignment.where, assignment.key), (assignment, set()))[1].add(point.resolved.parts)
    for assignment, runs in stated.values():
        _refuse_ambiguous(assignment, runs)
    unused = [(each.where, text) for each, runs in stated.values() if (text := _unused(each, runs))]
    options = {each.where for own in overrides for each in own.assignments}  # not those that narrow an axis
    has_overrides, found = any(own.typed for own in overrides), []
    for where, text in [*unused, *_undrawn(lines)]:
        if where in options or not (has_overrides or where.partition(", line ")[0] in shipped()):
            raise InputError(f"{where}: {text} Remove it.")
        found.append(f"{where}: {text}")
    found += [warning for point in points for warning in point.resolved.warnings]
    return list(dict.fromkeys([*found, *_lacking_candidates(lines)]))


def _refuse_ambiguous(assignment: Assignment, runs: set[Parts]) -> None:
    for parts in runs if assignment.is_bare else ():
        owners = [owner for part, owner in assignment.owners.items() if part in parts]
        if len(owners) > 1 and any(not owner.setting.is_shipped for owner in owners):
            keys = " or ".join(owner.key for owner in owners)
            raise InputError(f"{assignment.where}: {assignment.key} could mean {keys}. Write the key that you mean.")


def _unused(assignment: Assignment, runs: set[Parts]) -> str | None:
    """`runs` holds the parts of each kind of run for which the key is stated."""
    used = {part for parts in runs for part in parts}
    if assignment.key == "feature" and not any(role == "feature" for role, _ in used):
        return "feature has no effect, since no row's method applies a feature perturbation."
    if "weights" in assignment.readings and assignment.value is None:
        return None  # a backbone that takes no weights starts at random, as asked
    if assignment.owners and used.isdisjoint(assignment.owners):
        names = list(dict.fromkeys(owner.part for owner in assignment.owners.values()))
        listed = ", ".join(names[:_MOST_NAMED]) + (", ..." if len(names) > _MOST_NAMED else "")
        return f"{assignment.key} has no effect. It is a setting of {listed}, which no row that it applies to uses."
    return None


def _searched(lines: Sequence[tuple[Block, Point]]) -> list[tuple[Block, Point]]:
    return [(block, point) for block, point in lines if point.is_searched and block.specs(point)]


def _undrawn(lines: Sequence[tuple[Block, Point]]) -> list[tuple[str, str]]:
    """The settings of a space that no row draws."""
    stated: dict[str, Drawn] = {}
    drawn: set[str] = set()
    for block, point in _searched(lines):
        if (candidates := point.candidates) and (search := candidates.search):
            stated |= {each.where + each.key: each for each in (*(search.space or ()), *search.further)}
            spaces = (candidates.space(number, block.most_sources) for number in range(len(candidates.points)))
            drawn |= {each.where + each.key for space in spaces for each in space.drawn}
    unused = [each for name, each in stated.items() if name not in drawn]
    return [(each.where, f"{each.key} is not drawn, since it has no effect in any row.") for each in unused]


def _lacking_candidates(lines: Sequence[tuple[Block, Point]]) -> Iterator[str]:
    for block, point in _searched(lines):
        fewest = min(len(block.candidates(point, source, seed)) for seed, source in block.specs(point))
        if fewest < (count := len(point.candidates or ())):
            yield f"{point.label} has {fewest} of its {count} candidates. The rest are equal or cannot exist."
