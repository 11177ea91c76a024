"""What a reader must know to trust a table."""

import shlex
from collections.abc import Iterable

from sdgbench.orchestrator.layout.table import Rule
from sdgbench.orchestrator.report.cells import Cell
from sdgbench.orchestrator.report.table import Table
from sdgbench.orchestrator.support.wording import plural, some_names
from sdgbench.orchestrator.tracking.files.train_folder import TrainFolder

_SCALE_REMARKS = {
    "medium": " (a shortened recipe, not comparable with published numbers)",
    "small": " (a short recipe at low resolution, not comparable with published numbers)",
    "smoke": " (a check of the wiring; the numbers mean nothing)",
}
_SPREADS = {"std": "Mean ± sample standard deviation", "sem": "Mean ± standard error", "none": "Mean"}
_SPREADS["domainbed"] = "Mean ± DomainBed's error (the population deviation, over the root of the count)"
_MOST_NAMED = 4


def caption(table: Table) -> str:
    return " ".join([table.layout.description, conditions(table)])


def conditions(table: Table, spread: bool = True) -> str:
    """The part of the caption that every view and figure repeats."""
    seeds = table.layout.seeds()
    count = plural(len(seeds), "seed")
    count += "" if seeds == list(range(len(seeds))) else f" ({', '.join(map(str, seeds))})"
    sentences = [
        scale(table),
        f"{_SPREADS[table.layout.style.error]} over {count}." if spread and len(seeds) > 1 else f"{count}.",
        f"Selection: {_selection(table)}.",
    ]
    return " ".join([*sentences, *circumstances(table), *_gaps(table)])


def warnings(table: Table) -> list[str]:
    """The part of the caption that stays under a table with a caption of its own."""
    layout = table.layout
    sentences = [] if layout.scale == "paper" else [scale(table)]
    sentences += [layout.description] if layout.departures is None else layout.departures
    if table.has_oracle or len(table.rules) > 1:
        sentences.append(f"Selection: {_selection(table)}.")
    return [*sentences, *circumstances(table), *_gaps(table)]


def scale(table: Table) -> str:
    return f"Scale: {table.layout.scale}{_SCALE_REMARKS.get(table.layout.scale, '')}."


def circumstances(table: Table) -> list[str]:
    """Where the runs depart from what the scale alone would say."""
    sentences = [f"Overrides: {'; '.join(table.layout.overrides)}."] if table.layout.overrides else []
    precisions = {p for run in _runs(table) for p in table.results.records[run].precisions}
    if len(precisions) > 1:
        sentences.append(f"The runs mix precisions: {' and '.join(sorted(precisions))}.")
    sentences += [*_mixed_downloads(table), *_mixed_trainings(table)]
    sentences += _optimistic(table) if table.rule == "augmented-val" else []
    return [*sentences, *_as_launched(table), *data_notes(table), *_absent_data(table)]


def _optimistic(table: Table) -> list[str]:
    """Folds spare a searched row the groups that it trains on, but not its method's own augmentations."""
    rows: dict[str, list[str]] = {}
    for row, groups in table.layout.resembled.items():
        rows.setdefault(", ".join(groups), []).append(row)
    named = [
        f"{', '.join(own[:_MOST_NAMED])}{', ...' * (len(own) > _MOST_NAMED)} ({groups})" for groups, own in rows.items()
    ]
    return [
        f"Augmented validation is optimistic for rows that train on changes like its own: {'; '.join(named)}."
    ] * bool(named)


def _mixed_downloads(table: Table) -> list[str]:
    """A run's id has a hub's name for its weights, and the hub may have replaced the file between two runs."""
    files: dict[str, set[str]] = {}
    for record in (table.results.records[run] for run in _runs(table)):
        if checksum := record.tags.get("pretrained_checksum"):
            backbone = record.spec.backbone
            files.setdefault(str(backbone.settings.get("weights") or backbone.settings), set()).add(checksum)
    return [f"The runs started from different files of {name}." for name in sorted(files) if len(files[name]) > 1]


def _mixed_trainings(table: Table) -> list[str]:
    """Store formats 1 and 2 added a second training's scores to those of the first, and they cannot be told apart."""
    runs = sorted(run for run in _runs(table) if "retrained" in table.results.records[run].tags)
    if not runs:
        return []
    return [
        f"{plural(len(runs), 'run has', 'runs have')} scores of two trainings, which differ on a GPU. "
        f"`--rerun` replaces them: {some_names(runs)}."
    ]


def _as_launched(table: Table) -> list[str]:
    if not table.layout.is_as_launched:
        return []
    return ["Shown as it was launched: today's code and files may give other numbers."]


def data_notes(table: Table) -> list[str]:
    results = table.results
    pinned = [
        (results.store.pinned_data(dataset), used)
        for dataset, used in table.layout.domains.items()
        if dataset not in results.other_images
    ]
    shown = [domains[name] for domains, used in pinned for name in domains if name in used]
    sources = {results.records[run].spec.source for run in _runs(table)}
    copies = [note for domain in shown for source, note in domain.left_out.items() if source in sources]
    return list(dict.fromkeys([*(note for domain in shown for note in domain.notes), *copies]))


def legend(table: Table) -> list[str]:
    """What the marks in the cells mean."""
    states, sentences = {cell.state for cell in table.cells}, []
    if "diverged" in states:
        lost = {table.results.records[run].state for c in table.cells for runs in c.diverged.values() for run in runs}
        causes = {"diverged": "training diverged", "finished": "the averaged or adapted model diverged"}
        sentences.append(f"N/A: {', or '.join(cause for state, cause in causes.items() if state in lost)}.")
    if any(cell.cited and cell.published is not None for cell in table.layout.cells):
        number = table.layout.cited_table or table.layout.published_table
        sentences.append(f"† Cited from Table {number} of the CPerb paper, not measured here, and not ranked.")
    quoted = {cell.quote.source: cell.quote.symbol for cell in table.layout.cells if cell.quote}
    sentences += [f"{sign} {cited_from(source)} not measured here, and not ranked." for source, sign in quoted.items()]
    sentences += _unranked(table)
    return [*sentences, *footnotes(table), *not_applicable(table.cells), *_failures(table)]


def _unranked(table: Table) -> list[str]:
    columns = table.summary_columns if table.ranks_on_validation else []
    measured = sum(cell.state == "measured" and cell.column in columns for cell in table.cells)
    if measured == sum(len(table.ranked(column)) for column in columns):
        return []
    fix = "Launch with --select augmented-val."
    if table.rule != "augmented-val":
        fix = "Only --select oracle ranks by the targets."
    return [f"Points that lack the rule's validation score are not ranked. {fix}"]


def cited_from(source: str) -> str:
    return f"Cited from {source},"


def footnotes(table: Table) -> list[str]:
    """What the symbols after the rows' names mean."""
    notes: dict[str, dict[str, None]] = {}
    for mark in (mark for cell in table.layout.cells for mark in cell.all_marks):
        notes.setdefault(mark.symbol, {})[mark.note] = None
    return [" ".join([symbol, *texts]) for symbol, texts in notes.items()]


def not_applicable(cells: Iterable[Cell]) -> list[str]:
    return list(dict.fromkeys(f"Not applicable: {cell.reason}." for cell in cells if cell.state == "not-applicable"))


def _failures(table: Table) -> list[str]:
    errors = {run: error for cell in table.cells for run, error in cell.failures.items()}
    if not errors:
        return []
    rows = list(dict.fromkeys(cell.row for cell in table.cells if cell.failures))
    named = "; ".join(rows[:_MOST_NAMED])
    if len(rows) > _MOST_NAMED:
        named += f" and {plural(len(rows) - _MOST_NAMED, 'more row')}"
    first = next(iter(errors.values())).removesuffix(".")
    if len(errors) == 1:
        return [f"A run of {named} failed: {first}."]
    return [f"{len(errors):,} runs of {named} failed, which `sdgbench status` lists. The first: {first}."]


def command(table: Table) -> str:
    """The one that trains and scores whatever the table lacks."""
    layout, store, seeds = table.layout, table.results.store, table.layout.seeds()
    stored = [layout.sweep, *(word for override in layout.overrides for word in ("--set", override)), "--data", "DIR"]
    sweep, *options = layout.arguments or stored
    if not sweep:
        return "sdgbench.run(plan)  # in Python, since this sweep has no file"
    verb, into = ("train", "--out") if isinstance(store, TrainFolder) else ("run", "--store")
    words = ["sdgbench", verb, sweep, "--scale", layout.scale]
    if "seed" not in layout.axes:
        # A gap comes from launching a file that names its seeds both with and without --seeds.
        gapless = seeds == list(range(len(seeds)))
        words += ["--seeds", str(len(seeds))] if gapless else ["--set", f"seed={','.join(map(str, seeds))}"]
    if table.rule in ("augmented-val", "leave-one-out") and table.rule != layout.select:
        words += ["--select", table.rule]
    return shlex.join([*words, into, str(store.folder), *options])


def is_complete(table: Table) -> bool:
    return not _gaps(table)


def _runs(table: Table) -> set[str]:
    return {run for cell in table.cells for run in cell.run_ids}


def _selection(table: Table) -> str:
    rows: dict[Rule, list[str]] = {}
    for row in table.rows:
        rows.setdefault(table.rule_of(row), []).append(row)
    if len(rows) == 1:
        return _rule_text(table, *rows.popitem())
    common = [_rule_text(table, table.rule, rows.pop(table.rule))] if table.rule in rows else []
    return "; ".join(
        [*common, *(f"for {' and '.join(own)}, {_rule_text(table, rule, own)}" for rule, own in rows.items())]
    )


def _rule_text(table: Table, rule: Rule, rows: list[str]) -> str:
    is_searched, metric = bool(table.layout.spaces), table.metric_name(table.layout.columns)
    if rule == "last":
        return "last step" + f", of the candidate with the best {metric} on the source's validation set" * is_searched
    if rule == "augmented-val" and not is_searched:
        return "augmented-val, which shows the last step"
    if rule == "augmented-val":
        return f"augmented-val, the last step of the candidate with the best {metric} on augmented validation images"
    chosen = "candidate and step" if is_searched else "step"
    if rule == "leave-one-out":
        return f"leave-one-out, the {chosen} with the best mean {metric} on each source, in runs that held it out too"
    if table.layout.protocol and rule == "oracle":
        return (
            "DomainBed's oracle, the last evaluated step of the candidate that does best on a held-out fifth of the "
            "target, which inflates the scores"
        )
    if table.layout.protocol and rule == "source-val":
        return f"source-val, the {chosen} with the best mean {metric} on the sources' held-out fifths"
    cells = [cell for row in rows for cell in table.rows[row].values()]
    counts = {len(table.results.evaluated_steps(cell.row, run)) for cell in cells for run in cell.readings}
    span = " to ".join(map(str, dict.fromkeys([min(counts), max(counts)]))) if counts else ""
    chosen = "the candidate and step" if is_searched else "each run's step"
    among = f", among {span} evaluated" if span else ""
    if rule == "source-val":
        return f"source-val, {chosen} with the best {metric} on the source's validation set{among}"
    if rule == "oracle-per-target":
        return f"oracle-per-target, each target at its own best step{among}, which inflates the scores"
    return f"oracle, {chosen} with the best mean on the targets themselves{among}, which inflates the scores"


def _absent_data(table: Table) -> list[str]:
    notes = [
        f"The stored runs on {dataset} used other images than this sweep names, so none is shown. "
        "Give these images another `label`, or use another store."
        for dataset in sorted(table.results.other_images)
    ]
    for dataset, used in table.layout.domains.items():
        pinned = table.results.store.pinned_data(dataset)
        if pinned and (absent := [name for name in used if name not in pinned]):
            notes.append(f"No data yet for {', '.join(absent)}.")
    return notes


def _gaps(table: Table) -> list[str]:
    cells = table.trainable_cells
    counts = {
        ("is missing", "are missing"): sum(cell.state == "missing" for cell in cells),
        ("lacks some seeds", "lack some seeds"): sum(cell.lacks_seeds for cell in cells),
    }
    return [
        f"Incomplete: {count:,} of {plural(len(cells), 'cell')} {one if count == 1 else several}."
        for (one, several), count in counts.items()
        if count
    ]
