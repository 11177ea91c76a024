"""The runs that `status`, `cancel`, `delete` and `prune` are asked about: by sweep, by id, and with `--only`.

It reads the launched tables, and plans nothing. So it needs no plugin or torch, and finds every scale and version.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress

from sdgbench.orchestrator.errors import InputError, choose, fold, nearest
from sdgbench.orchestrator.layout.table import Layout
from sdgbench.orchestrator.planning.sweep.conditions import matching
from sdgbench.orchestrator.planning.sweep.names import file_sweep_name, is_path, spelled_out
from sdgbench.orchestrator.spec import RunSpec, as_text
from sdgbench.orchestrator.tracking.files.versions import VersionIds

_ID = re.compile(r"[0-9a-f]{4,16}")

Facts = dict[str, set[str]]


@dataclass(frozen=True)
class Use:
    """Of a run, by one row of a sweep."""

    sweep: str
    row: str
    facts: Facts = field(default_factory=dict)
    headings: Mapping[str, str] = field(default_factory=dict)  # by domain

    @classmethod
    def of(cls, layout: Layout, row: str, facts: Facts) -> "Use":
        """A line of a grid answers to its label, and to the name of its row."""
        point = layout.points.get(row, {})
        own = {axis: {value} for axis, value in point.items()} | {"row": {row, point.get("row", row)}}
        return cls(layout.sweep, row, own | facts, layout.headings)

    def answers(self, own: Facts) -> Facts:
        """The values that `--only` finds for each key, given the run's `own`."""
        facts = own | self.facts
        for key in facts.keys() & {"source", "target"}:
            facts[key] = facts[key] | {self.headings.get(name, name) for name in facts[key]}
        return facts


@dataclass(frozen=True)
class Chosen:
    ids: list[str]
    shared: dict[str, Use]  # of those, each that a row uses too which was not asked about
    named: set[str]  # by their ids


def uses_in(layouts: Iterable[Layout]) -> dict[str, list[Use]]:
    """By run id."""
    found: dict[str, list[Use]] = defaultdict(list)
    for layout in layouts:
        targets: dict[tuple[str, int, str, str | None, str | None], set[str]] = defaultdict(set)
        for cell in layout.cells:
            for seed, each in ((seed, each) for seed, readings in cell.seeds.items() for each in readings):
                scored = (layout.keys[key].domain for key in each.scores if key in layout.keys)
                targets[cell.row, seed, each.run, each.parent, each.search].update(scored)
        for (row, seed, run, parent, search), domains in targets.items():
            facts = {"seed": {str(seed)}, "target": domains, "draw": {"0"}}
            for ids, stated in _runs(layout, run, parent, search):
                for run_id in filter(None, ids):
                    found[run_id].append(Use.of(layout, row, facts | stated))
    return found


def latest_uses_in(layouts: Iterable[Layout]) -> dict[str, list[Use]]:
    """The latest of `layouts` comes first. After an edit of its sweep, a run is in the rows that have it now."""
    found: dict[str, list[Use]] = defaultdict(list)
    seen: dict[tuple[str, ...], set[str]] = defaultdict(set)
    for layout in layouts:
        later = seen[layout.sweep, layout.scale, *layout.overrides]
        for run_id, uses in uses_in([layout]).items():
            if run_id not in later:
                later.add(run_id)
                found[run_id] += uses
    return found


def runs_in_place_of(awaited: Collection[str], before: Sequence[Layout], after: Sequence[Layout]) -> set[str]:
    """The runs that a search's winners have decided for these awaited ids, unless another cell needs them too."""
    found: dict[bool, set[str]] = {True: set(), False: set()}
    for old, new in zip(before, after, strict=True):
        for then, now in zip(old.cells, new.cells, strict=True):
            for seed, readings in now.seeds.items():
                for earlier, each in zip(then.seeds[seed], readings, strict=True):
                    for ids, _ in _runs(new, each.run, each.parent, each.search):
                        found[earlier.run in awaited].update(filter(None, ids))
    return found[True] - found[False]


def _runs(layout: Layout, run: str, parent: str | None, search: str | None) -> Iterator[tuple[list[str | None], Facts]]:
    """Those behind a reading."""
    if not search:
        yield [run, parent], {}
        return
    for each in layout.searches[search].candidates:
        stated = {key: {value} for key, value in each.settings.items()} | {"draw": {str(each.draw)}}
        yield [each.run, each.parent, *each.without_source.values(), *each.on_fold.values()], stated


def choose_runs(
    words: Sequence[str],
    only: Sequence[str],
    specs: Mapping[str, RunSpec | None],
    uses: Mapping[str, list[Use]],
    versions: VersionIds,
    kind: str = "launched sweep",
) -> Chosen:
    """Among `specs`, which `only` needs. No words stand for all runs."""
    sweeps, named = _named(words, specs, {use.sweep for each in uses.values() for use in each}, kind)

    def is_named(run_id: str, use: Use) -> bool:
        return not words or run_id in named or use.sweep in sweeps

    all_uses = {run_id: uses.get(run_id) or [Use("", "")] for run_id in specs}
    pairs = [(run_id, use) for run_id, each in all_uses.items() for use in each if is_named(run_id, use)]
    if only and pairs:
        own = {run_id: facts_of(spec, versions) if (spec := specs[run_id]) else {} for run_id, _ in pairs}
        facts = [use.answers(own[run_id]) for run_id, use in pairs]
        # A row or a seed that has no run here is no typo.
        facts += [use.answers({}) for each in uses.values() for use in each if not words or use.sweep in sweeps]
        pairs = list(compress(pairs, matching(only, facts)))
    rows = {(run_id, use.sweep, use.row) for run_id, use in pairs}
    ids = list(dict.fromkeys(run_id for run_id, _ in pairs))
    others = ((run_id, use) for run_id in ids if run_id not in named for use in all_uses[run_id])
    return Chosen(ids, {run_id: use for run_id, use in others if (run_id, use.sweep, use.row) not in rows}, named)


def choose_run(typed: str, ids: Collection[str], kind: str = "run") -> str:
    """The start of an id is enough."""
    start = typed.strip().lower()
    found = [run_id for run_id in ids if run_id.startswith(start)] if _ID.fullmatch(start) else []
    if len(found) > 1:
        raise InputError(f"{len(found)} runs start with {typed}. Give more of the id.")
    if not found:
        guess = nearest(start, ids)
        advice = f"Did you mean {guess!r}?" if guess else "`sdgbench status` lists the runs."
        raise InputError(f"unknown {kind} {typed!r}. {advice}")
    return found[0]


def _named(words: Sequence[str], ids: Collection[str], launched: set[str], kind: str) -> tuple[set[str], set[str]]:
    """The sweeps and the runs."""
    sweeps, runs = set(), set()
    # `paper` may name tables that were never launched.
    for word in (word for word in spelled_out(words) if word in words or word in launched):
        if fold(word) in map(fold, launched) or not _ID.fullmatch(word.lower()):
            sweeps.add(choose(kind, file_sweep_name(word) if is_path(word) else word, sorted(launched)))
        else:
            runs.add(choose_run(word, ids, f"{kind} or run"))
    return sweeps, runs


def facts_of(spec: RunSpec, versions: VersionIds) -> Facts:
    """A setting answers to its bare name too."""
    facts: Facts = defaultdict(set)
    for key, value in spec.parameters().items():
        for name in (key, key.rpartition(".")[2]):
            facts[name].add(as_text(value))
    for _, part in [("recipe", spec.recipe), *spec.named_parts]:
        for name, value in part.settings.items():
            facts[f"{part.name}.{name}"].add(as_text(value))
    facts["version"].update(versions.of(spec))
    return dict(facts)
