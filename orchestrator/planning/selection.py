"""`--only KEY=VALUE[,VALUE]`."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from orchestrator.errors import choose, fold, located
from orchestrator.planning.assignments import assign, describe, keys
from orchestrator.planning.expansion import Expansion, Point, source_name
from orchestrator.planning.overrides import split_option
from orchestrator.planning.spec import RunSpec, as_text


class Selection:
    """A run is selected if, for every key, it has one of the values given for that key."""

    def __init__(self, options: Iterable[str], expansions: Sequence[Expansion]) -> None:
        self._wanted: dict[str, set[str]] = {}
        for option in options:
            typed, values = split_option("--only", option)
            where = f"--only {option}"
            with located(where):
                key = choose("key", typed, ["row", *keys()])
            present = dict.fromkeys(
                value
                for expansion in expansions
                for point in expansion.points
                for spec in point.specs.values()
                for value in _values(key, point, spec)
            )
            # A row's name may itself hold a comma.
            whole = fold(values) in map(fold, present)
            for value in [values] if whole else [item.strip() for item in values.split(",")]:
                if key not in ("row", "source") and value not in present:
                    value = describe(assign(key, value, where, Path()))
                with located(where):
                    if key == "source" and value not in present:
                        value = source_name(expansions[0].benchmark, value)
                    self._wanted.setdefault(key, set()).add(choose(key, value, present))

    def includes(self, point: Point, spec: RunSpec) -> bool:
        return all(wanted.intersection(_values(key, point, spec)) for key, wanted in self._wanted.items())


def _values(key: str, point: Point, spec: RunSpec) -> list[str]:
    if key == "row":
        return [name for name in (point.row, point.label) if name]
    if key in ("source", "seed"):
        return [str(getattr(spec, key))]
    if key in point.values:
        return [point.values[key]]
    owner, _, name = key.rpartition(".")
    parts = [("benchmark", spec.benchmark), ("recipe", spec.recipe), ("backbone", spec.backbone)]
    parts += [("method", spec.method), *(("feature", part) for part in spec.features)]
    if names := [part.name for role, part in parts if role == key]:
        return [as_text(names)]
    return [
        as_text(part.settings[name]) for role, part in parts if name in part.settings and owner in ("", role, part.name)
    ]
