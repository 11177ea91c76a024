"""`--only KEY=VALUE[,VALUE]`, and `KEY!=VALUE[,VALUE]`."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from sdgbench.orchestrator.errors import choose, fold, located
from sdgbench.orchestrator.planning.expand.block import Block, Point
from sdgbench.orchestrator.planning.sweep.assignments import assign, choose_key, describe, keys
from sdgbench.orchestrator.planning.sweep.conditions import Condition
from sdgbench.orchestrator.spec import RunSpec, as_text

_OWN_KEYS = ("row", "target", "draw")


class Selection:
    """A run is selected if, for every key, it has one of the values given for that key, and none that is negated."""

    def __init__(self, options: Iterable[str], blocks: Sequence[Block]) -> None:
        self._wanted: dict[tuple[str, bool], set[str]] = {}  # by their key, and whether they are negated
        for option in options:
            condition = Condition.parse(option)
            where = f"--only {option}"
            with located(where):
                key = choose_key(condition.key, _OWN_KEYS)
            present = dict.fromkeys(
                value
                for block in blocks
                for point in block.points
                for spec, draw in _runs(block, point, key)
                for value in _values(key, block, point, spec, draw)
            )
            for value in condition.values(list(present)):
                if value not in present and key in ("source", "target"):
                    value = _by_heading(value, blocks)
                elif value not in present and key not in _OWN_KEYS:
                    value = describe(assign(key, value, where, Path()))
                with located(where):
                    self._wanted.setdefault((key, condition.is_negated), set()).add(choose(key, value, present))

    def names(self, point: Point) -> bool:
        """Whether the point's row was asked for by name."""
        return not self._wanted.get(("row", False), set()).isdisjoint([point.row.name, point.label])

    def includes(self, block: Block, point: Point, spec: RunSpec, draw: int = 0) -> bool:
        return all(
            wanted.isdisjoint(_values(key, block, point, spec, draw)) == is_negated
            for (key, is_negated), wanted in self._wanted.items()
        )


def _runs(block: Block, point: Point, key: str) -> list[tuple[RunSpec, int]]:
    """Each with its draw."""
    if key == "row":
        return [(point.resolved.spec, 0)]
    if not point.is_searched or key in ("source", "seed", "target"):
        return [(spec, 0) for spec in block.specs(point).values()]
    return [
        (each.spec, each.draw) for seed, source in block.specs(point) for each in block.candidates(point, source, seed)
    ]


def _by_heading(typed: str, blocks: Sequence[Block]) -> str:
    """One domain or several, by their names."""
    domains = [pair for block in blocks for pair in block.benchmark.domains.items()]
    names = {fold(word): name for name, heading in domains for word in (name, heading)}
    return names.get(fold(typed)) or "+".join(sorted(names.get(fold(each), each) for each in typed.split("+")))


def _values(key: str, block: Block, point: Point, spec: RunSpec, draw: int) -> list[str]:
    """What a run answers to: the value in its spec, and the one that its row or axis states."""
    if key == "row":
        return [name for name in (point.row.name, point.label) if name]
    if key in ("source", "seed"):
        return [str(getattr(spec, key))]
    if key in ("target", "draw"):
        return block.splits.targets(spec.sources) if key == "target" else [str(draw)]
    if key in point.values:
        return [point.values[key]]
    values: list[object] = [names] if (names := [part.name for role, part in spec.named_parts if role == key]) else []
    for role, part in [("recipe", spec.recipe), ("fine-tuning", spec.fine_tuning), *spec.named_parts]:
        owned = (owner.setting.name for owner in keys()[key] if part and (owner.role, owner.part) == (role, part.name))
        values += [part.settings[name] for name in owned if part and name in part.settings]
    values += [assignment.value for assignment in point.row.assignments if assignment.key == key]
    return [as_text(value) for value in values]
