"""`--only KEY=VALUE[,VALUE]`."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from sdgbench.orchestrator.errors import choose, fold, located
from sdgbench.orchestrator.planning.assignments import assign, choose_key, describe, keys
from sdgbench.orchestrator.planning.expansion import Block, Point
from sdgbench.orchestrator.planning.overrides import split_option
from sdgbench.orchestrator.planning.spec import RunSpec, as_text


class Selection:
    """A run is selected if, for every key, it has one of the values given for that key."""

    def __init__(self, options: Iterable[str], blocks: Sequence[Block]) -> None:
        self._wanted: dict[str, set[str]] = {}
        headings = {fold(block.benchmark.domains[name]): name for block in blocks for name in block.sources}
        for option in options:
            typed, values = split_option("--only", option)
            where = f"--only {option}"
            with located(where):
                key = choose_key(typed, ["row"])
            present = dict.fromkeys(
                value
                for block in blocks
                for point in block.points
                for spec in ([point.resolved.spec] if key == "row" else block.specs(point).values())
                for value in _values(key, point, spec)
            )
            # A row's name may itself hold a comma.
            whole = fold(values) in map(fold, present)
            for value in [values] if whole else [item.strip() for item in values.split(",")]:
                if value not in present and key == "source":
                    value = headings.get(fold(value), value)
                elif value not in present and key != "row":
                    value = describe(assign(key, value, where, Path()))
                with located(where):
                    self._wanted.setdefault(key, set()).add(choose(key, value, present))

    def names(self, point: Point) -> bool:
        """Whether the point's row was asked for by name."""
        return not self._wanted.get("row", set()).isdisjoint(_values("row", point, point.resolved.spec))

    def includes(self, point: Point, spec: RunSpec) -> bool:
        return all(wanted.intersection(_values(key, point, spec)) for key, wanted in self._wanted.items())


def _values(key: str, point: Point, spec: RunSpec) -> list[str]:
    """What a run answers to: the value in its spec, and the one that its row or axis states."""
    if key == "row":
        return [name for name in (point.row.name, point.label) if name]
    if key in ("source", "seed"):
        return [str(getattr(spec, key))]
    if key in point.values:
        return [point.values[key]]
    values: list[object] = [names] if (names := [part.name for role, part in spec.named_parts if role == key]) else []
    for role, part in [("recipe", spec.recipe), ("fine-tuning", spec.fine_tuning), *spec.named_parts]:
        owned = (owner.setting.name for owner in keys()[key] if part and (owner.role, owner.part) == (role, part.name))
        values += [part.settings[name] for name in owned if part and name in part.settings]
    values += [assignment.value for assignment in point.row.assignments if assignment.key == key]
    return [as_text(value) for value in values]
