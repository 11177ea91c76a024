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

_ID = re.compile(r"[0-9a-f]{4,16}")

Facts = dict[str, set[str]]


@dataclass(frozen=True)
class Use:
    """Of a run, by one row of a sweep."""

    sweep: str
    row: str
    facts: Facts = field(default_factory=dict)


@dataclass(frozen=True)
class Chosen:
    ids: list[str]
    shared: dict[str, Use]  # of those, each that a row uses too which was not asked about


def uses_in(layouts: Iterable[Layout]) -> dict[str, list[Use]]:
    """By run id."""
    found: dict[str, list[Use]] = defaultdict(list)
    for layout in layouts:
        targets: dict[tuple[str, str, str | None, str | None], set[str]] = defaultdict(set)
        for cell in layout.cells:
            for each in (each for readings in cell.seeds.values() for each in readings):
                scored = (layout.keys[key].domain for key in each.scores if key in layout.keys)
                targets[cell.row, each.run, each.parent, each.search].update(scored)
        for (row, run, parent, search), domains in targets.items():
            point = layout.points.get(row, {})
            name = row.removesuffix("".join(f", {axis}={value}" for axis, value in point.items()))
            facts = {"row": {row, name}, "target": domains, "draw": {"0"}} | {k: {v} for k, v in point.items()}
            for ids, stated in _runs(layout, search) if search else [([run, parent], {})]:
                for run_id in filter(None, ids):
                    found[run_id].append(Use(layout.sweep, row, facts | stated))
    return found


def _runs(layout: Layout, search: str) -> Iterator[tuple[list[str | None], Facts]]:
    for each in layout.searches[search].candidates:
        stated = {key: {value} for key, value in each.settings.items()} | {"draw": {str(each.draw)}}
        yield [each.run, each.parent, *each.without_source.values(), *each.on_fold.values()], stated


def choose_runs(
    words: Sequence[str],
    only: Sequence[str],
    specs: Mapping[str, RunSpec | None],
    uses: Mapping[str, list[Use]],
    kind: str = "launched sweep",
) -> Chosen:
    """Among `specs`, which `only` needs. No words stand for all runs."""
    sweeps, named = _named(words, specs, {use.sweep for each in uses.values() for use in each}, kind)

    def is_named(run_id: str, use: Use) -> bool:
        return not words or run_id in named or use.sweep in sweeps

    all_uses = {run_id: uses.get(run_id) or [Use("", "")] for run_id in specs}
    pairs = [(run_id, use) for run_id, each in all_uses.items() for use in each if is_named(run_id, use)]
    if only and pairs:
        own = {run_id: _facts(specs[run_id]) for run_id, _ in pairs}
        facts = [own[run_id] | use.facts for run_id, use in pairs]
        # A row that has no run here is no typo.
        facts += [use.facts for each in uses.values() for use in each if not words or use.sweep in sweeps]
        pairs = list(compress(pairs, matching(only, facts)))
    rows = {(run_id, use.sweep, use.row) for run_id, use in pairs}
    ids = list(dict.fromkeys(run_id for run_id, _ in pairs))
    others = ((run_id, use) for run_id in ids if run_id not in named for use in all_uses[run_id])
    return Chosen(ids, {run_id: use for run_id, use in others if (run_id, use.sweep, use.row) not in rows})


def _named(words: Sequence[str], ids: Collection[str], launched: set[str], kind: str) -> tuple[set[str], set[str]]:
    """The sweeps and the runs. The start of an id is enough."""
    sweeps, runs = set(), set()
    # `paper` may name tables that were never launched.
    for word in (word for word in spelled_out(words) if word in words or word in launched):
        if fold(word) in map(fold, launched) or not _ID.fullmatch(start := word.lower()):
            sweeps.add(choose(kind, file_sweep_name(word) if is_path(word) else word, sorted(launched)))
        elif len(found := [run_id for run_id in ids if run_id.startswith(start)]) == 1:
            runs.update(found)
        elif found:
            raise InputError(f"{len(found)} runs start with {word}. Give more of the id.")
        else:
            guess = nearest(start, ids)
            raise InputError(f"{word} is no {kind}, nor a run of one." + (f" Did you mean {guess}?" if guess else ""))
    return sweeps, runs


def _facts(spec: RunSpec | None) -> Facts:
    """A setting answers to its bare name too."""
    facts: Facts = defaultdict(set)
    for key, value in spec.parameters().items() if spec else ():
        for name in (key, key.rpartition(".")[2]):
            facts[name].add(as_text(value))
    for _, part in [("recipe", spec.recipe), *spec.named_parts] if spec else ():
        for name, value in part.settings.items():
            facts[f"{part.name}.{name}"].add(as_text(value))
    return dict(facts)
