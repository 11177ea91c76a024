"""`--set KEY=VALUE`."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from sdgbench.orchestrator.errors import InputError, located
from sdgbench.orchestrator.planning.sweep import search_block, yaml_reader
from sdgbench.orchestrator.planning.sweep.assignments import Assignment, assign, choose_key, keys, reached
from sdgbench.orchestrator.planning.sweep.loading import Axis, Row, Sweep, axis, flattened
from sdgbench.orchestrator.planning.sweep.search_block import Search
from sdgbench.orchestrator.spec import as_text

_SEARCH_KEYS = {f"search.{name}": setting for name, setting in search_block.SETTINGS.items()}


def split_option(flag: str, option: str) -> tuple[str, str]:
    key, _, value = (part.strip() for part in option.partition("="))
    if not key or not value:
        raise InputError(f"{flag} takes KEY=VALUE, not {option!r}")
    return key, value


class Overrides:
    """The `--set` options, read for a sweep with the given axes. A later one replaces an earlier one."""

    def __init__(self, options: Sequence[str], axes: Collection[str], folder: Path = Path()) -> None:
        self.typed = options
        self.folder = folder  # where their relative paths start
        self.axes: dict[str, Axis] = {}
        self.assignments: list[Assignment] = []
        self.search: dict[str, Any] = {}
        for option in options:
            typed, value = split_option("--set", option)
            where = f"--set {option}"
            with located(where):
                key = choose_key(typed, [key for key in _SEARCH_KEYS if key not in keys()])
                if key not in keys():
                    self.search[_SEARCH_KEYS[key].name] = _SEARCH_KEYS[key].parse(value)
                    continue
            parsed = yaml_reader.parse(value, where) if value[0] in "[{" else value
            replaced = [name for name in (*axes, "source", "seed") if reached(name) == reached(key)]
            if replaced:
                values = [item.strip() for item in parsed.split(",")] if isinstance(parsed, str) else parsed
                self.axes[replaced[0]] = axis(key, list(values) if isinstance(values, list) else values, where, folder)
            else:
                for new in assign(key, parsed, where, folder):
                    self.assignments = [old for old in self.assignments if not new.replaces(old)] + [new]

    def text(self) -> list[str]:
        """The options in one spelling and order. They name a variant of a launch, and appear in its captions."""
        # One that undoes a part of another stays after it, so that the text can be given again.
        ranks: list[int] = []
        for later in self.assignments:
            undone = [rank for rank, earlier in zip(ranks, self.assignments, strict=False) if later.overlaps(earlier)]
            ranks.append(max(undone, default=-1) + 1)
        values = [(rank, f"{a.key}={as_text(a.value)}") for rank, a in zip(ranks, self.assignments, strict=True)]
        values += [(0, f"search.{name}={as_text(value)}") for name, value in self.search.items()]
        return [
            text for _, text in sorted(values + [(0, f"{key}={','.join(axis)}") for key, axis in self.axes.items()])
        ]

    def without_other_axes(self, sweep: Sweep) -> list[str]:
        """The options as typed, less those that replace an axis which `sweep` lacks."""
        others = [values for name, values in self.axes.items() if name not in (*sweep.axes, "source", "seed")]
        places = {each.where for values in others for each in flattened(values)}
        return [option for option in self.typed if f"--set {option}" not in places]

    def search_of(self, sweep: Sweep, row: Row) -> Search | None:
        """Where nothing has a search, the options give every row one."""
        if row.settings_from:
            return None
        stated = row.search.within(sweep.search) if row.search else sweep.search
        has_any = sweep.search or any(each.search or each.grid or each.settings_from for each in sweep.rows)
        if self.search and (stated or row.grid or not has_any):
            return (stated or Search("--set")).with_settings(self.search)
        return stated

    def applied_to(self, sweep: Sweep) -> Sweep:
        """The sweep with its axes replaced. Refuses an override that would make its labels untrue."""
        axes = sweep.axes | self.axes
        trained = [row for row in sweep.rows if not row.cited]
        for override in self.assignments:
            by_row = [[a.value for a in row.assignments if a.overlaps(override)] for row in trained]
            varied = [a for row in trained for axis in row.grid.values() for a in flattened(axis)]
            if any(a.overlaps(override) for a in varied) or any(values != by_row[0] for values in by_row):
                raise InputError(f"{override.where}: the rows of {sweep.name} vary {override.key}. Use --only.")
        for name, values in axes.items():
            others = self.assignments + [a for row in trained for a in row.stated]
            others += [a for other in axes.values() if other is not values for a in flattened(other)]
            for own in flattened(values):
                if clash := next((other for other in others if other.overlaps(own)), None):
                    raise InputError(f"{clash.where}: {clash.key} clashes with the axis {name} of {sweep.name}")
        return replace(sweep, axes=axes)
