"""`status`, `cancel`, `delete` and `prune`, on an opened store. It imports no torch."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from typing import Any, Literal

from sdgbench.orchestrator.api.stores import stored_runs
from sdgbench.orchestrator.errors import InputError, fold
from sdgbench.orchestrator.evaluation.scores import SOURCE_VAL, TARGET_MEAN
from sdgbench.orchestrator.layout.table import Rule, rule_named
from sdgbench.orchestrator.planning.sweep.conditions import Condition
from sdgbench.orchestrator.spec import RunSpec
from sdgbench.orchestrator.support.console import columns
from sdgbench.orchestrator.support.wording import plural, some_names
from sdgbench.orchestrator.tracking import maintenance
from sdgbench.orchestrator.tracking.files.store import Store
from sdgbench.orchestrator.tracking.files.versions import VersionIds
from sdgbench.orchestrator.tracking.records import RunRecord, read_records
from sdgbench.orchestrator.tracking.run_choice import Chosen, Use, choose_runs, latest_uses_in, uses_in

_IN_USE = "needed by a running launch"
_KNOWN_EARLY = "row", "source", "target", "seed"  # of a run whose settings a search has yet to decide


@dataclass(frozen=True)
class RunStatus:
    """A stored run. Its two scores are of the last step, and `metrics` has them all."""

    id: str
    name: str
    state: str
    dataset: str
    scale: str | None
    versions: list[str]  # of its plugins, as `versions` lists them
    started: datetime | None
    ended: datetime | None
    metric: str | None
    source_val: float | None
    target_mean: float | None
    error: str | None
    mlflow_run_id: str = field(repr=False)
    settings: dict[str, Any] = field(repr=False)
    metrics: dict[str, float] = field(repr=False)


class Statuses(list[RunStatus]):
    """It prints as the command does."""

    def __repr__(self) -> str:
        has_versions = any(run.versions for run in self)
        lines = [
            [run.id, run.state, run.dataset, run.scale or "", *([", ".join(run.versions)] if has_versions else [])]
            + [f"{date:%Y-%m-%d %H:%M}" if date else "" for date in (run.started, run.ended)]
            + [run.metric or "", *("" if each is None else f"{each:.1f}" for each in (run.source_val, run.target_mean))]
            + [run.name]
            for run in self
        ]
        headings = ["id", "state", "benchmark", "scale", *(["version"] if has_versions else []), "started", "ended"]
        headings += ["metric", "source val", "targets", "name"]
        errors = [f"{run.id}: {run.error}" for run in self if run.error]
        states = (f"{count:,} {state}" for state, count in sorted(Counter(run.state for run in self).items()))
        return "\n".join([columns([headings, *lines]), "", *errors, ", ".join([plural(len(self), "run"), *states])])


@dataclass(frozen=True)
class Affected:
    """By id: the names of the `runs` that a call acts on, and the reason for each that it has `spared`."""

    action: Literal["cancel", "delete", "prune"]
    runs: dict[str, str]
    spared: dict[str, str]
    size: int = 0  # in bytes, of the files that go
    is_done: bool = False  # or only listed

    @property
    def listing(self) -> str:
        lines = [columns([["id", "name"], *map(list, self.runs.items())])] if self.runs else []
        for reason in dict.fromkeys(self.spared.values()):
            ids = [run_id for run_id, own in self.spared.items() if own == reason]
            lines.append(f"Spared {plural(len(ids), 'run')}, {reason}: {some_names(ids)}")
        return "\n".join(lines)

    @property
    def subject(self) -> str:
        runs = plural(len(self.runs), "run")
        if self.action == "cancel":
            return runs
        return f"{'the weights of ' if self.action == 'prune' else ''}{runs}: {self.size / 2**20:,.1f} MiB"

    @property
    def summary(self) -> str:
        if self.action == "cancel" and not self.runs:
            return "Nothing was cancelled." if self.spared else "No such run is training or waiting."
        done = "Cancelled" if self.action == "cancel" else "Deleted"
        return f"{done} {self.subject}" if self.is_done else f"With yes=True, this deletes {self.subject}"

    def __repr__(self) -> str:
        return f"{self.listing}\n{self.summary}".lstrip()


def status(store: Store, words: Sequence[str], only: Sequence[str]) -> Statuses:
    records, versions = stored_runs(store), VersionIds(store)
    ids = _choose(store, words, only, _specs(records)).ids if words or only else list(records)
    return Statuses(_status(records[run_id], versions) for run_id in ids)


def cancel(store: Store, words: Sequence[str], only: Sequence[str]) -> Affected:
    """Every launch is told, since one that waits for a run would take it over."""
    plans = [(driver, driver.planned()) for driver in store.drivers()]
    runs = [run for _, planned in plans for run in planned]
    if not (queued := {run.id: run.name for run in runs if run.is_open}):
        raise InputError(f"no launch is training in {store.folder}, so there is nothing to cancel")
    if any(fold(Condition.parse(option).key) not in _KNOWN_EARLY for option in only):
        queued = {run.id: run.name for run in runs if run.is_open and run.id == run.spec.id}
    rows = {row for run in runs for row in run.rows}
    sweeps = {sweep for sweep, _ in rows}
    # A row that no launch trains must not spare a run.
    uses = {
        run_id: [use for use in each if run_id not in queued or (use.sweep, use.row) in rows]
        for run_id, each in uses_in(layout for layout in store.layouts() if layout.sweep in sweeps).items()
    }
    chosen = choose_runs(words, only, {run.id: run.spec for run in runs}, uses, VersionIds(store), "running sweep")
    found = _affected("cancel", replace(chosen, ids=[run_id for run_id in chosen.ids if run_id in queued]), queued)
    for driver, planned in plans:
        driver.cancelled.add(run.id for run in planned if run.is_open and run.id in found.runs)
    return replace(found, is_done=True)


def to_delete(store: Store, words: Sequence[str], only: Sequence[str]) -> Affected:
    records, versions = stored_runs(store), VersionIds(store)
    chosen = _choose(store, words, only, _specs(records))
    names = {run_id: f"{_name(record, versions)}: {record.state}" for run_id, record in records.items()}
    in_use = dict.fromkeys(store.in_use(), _IN_USE)
    left = records.keys() - _affected("delete", chosen, names, in_use).runs.keys()
    deciding = {run_id: reason for run_id, reason in _deciding_runs(store, left) if run_id not in chosen.named}
    return _with_size(store, _affected("delete", chosen, names, deciding | in_use))


def to_prune(
    store: Store, words: Sequence[str], only: Sequence[str], keep_winners: bool, select: str | None
) -> Affected:
    if select and not keep_winners:
        raise InputError("--select says whose weights --keep-winners keeps, so give both")
    weights = maintenance.weights_by_run(store)
    try:
        records = read_records(store)
    except InputError:  # weights can be freed without MLflow
        if only or keep_winners:
            raise
        records = {}
    chosen = _choose(store, words, only, dict.fromkeys(weights) | _specs(records))
    chosen = replace(chosen, ids=[run_id for run_id in chosen.ids if run_id in weights])
    shown = _shown_runs(store, records, rule_named(select) if select else None) if keep_winners else ()
    reasons = dict.fromkeys(shown, "shown by a table, or in an undecided search") | dict.fromkeys(
        store.in_use(), _IN_USE
    )
    versions = VersionIds(store)
    names = {run_id: _name(records[run_id], versions) if run_id in records else "" for run_id in weights}
    return _with_size(store, _affected("prune", chosen, names, reasons))


def carry_out(store: Store, listed: Affected) -> Affected:
    """Without the runs that a launch has claimed since they were listed."""
    with store.write_lock():
        taken = dict.fromkeys(store.in_use() & listed.runs.keys(), _IN_USE)
        runs = {run_id: name for run_id, name in listed.runs.items() if run_id not in taken}
        done = _with_size(store, replace(listed, runs=runs, spared=listed.spared | taken, is_done=True))
        (maintenance.prune if listed.action == "prune" else maintenance.delete)(store, runs.keys())
    return done


def _specs(records: Mapping[str, RunRecord]) -> dict[str, RunSpec | None]:
    return {run_id: record.spec for run_id, record in records.items()}


def _choose(store: Store, words: Sequence[str], only: Sequence[str], specs: Mapping[str, RunSpec | None]) -> Chosen:
    return choose_runs(words, only, specs, latest_uses_in(store.layouts()), VersionIds(store))


def _deciding_runs(store: Store, left: Collection[str]) -> Iterator[tuple[str, str]]:
    """A row with `settings_from` would lose its results with any candidate of its search. Each with that reason."""
    for layout in (each for each in store.layouts() if each.deciding_runs):
        rows = {use.row for run_id, uses in uses_in([layout]).items() if run_id in left for use in uses}
        for row in (row for row in layout.deciding_runs if row in rows):
            reason = f"in the search that gives the row {row} of {layout.sweep} its settings"
            yield from ((run_id, reason) for run_id in layout.deciding_runs[row])


def _name(record: RunRecord, versions: VersionIds) -> str:
    return ", version ".join([record.name, *versions.of(record.spec)])


def _affected(
    action: Literal["cancel", "delete", "prune"],
    chosen: Chosen,
    names: Mapping[str, str],
    reasons: Mapping[str, str] | None = None,
) -> Affected:
    every = {run_id: _shared_with(use) for run_id, use in chosen.shared.items()} | dict(reasons or {})
    runs = {run_id: names[run_id] for run_id in chosen.ids if run_id not in every}
    return Affected(action, runs, {run_id: every[run_id] for run_id in chosen.ids if run_id in every})


def _shared_with(use: Use) -> str:
    return f"also used by the row {use.row} of {use.sweep}"


def _with_size(store: Store, found: Affected) -> Affected:
    return replace(found, size=maintenance.size_of(store, found.runs, only_weights=found.action == "prune"))


def _shown_runs(store: Store, records: dict[str, RunRecord], rule: Rule | None) -> Collection[str]:
    from sdgbench.orchestrator.report.kept_runs import kept_runs  # imports torch

    return kept_runs(store, records, rule)


def _status(record: RunRecord, versions: VersionIds) -> RunStatus:
    summed = (key.partition("/") for key in record.metrics if key.endswith((TARGET_MEAN, SOURCE_VAL)))
    names = {name for name, _, domain in summed if domain in (TARGET_MEAN, SOURCE_VAL)}
    metric = min(names, key=partial(_rank, record), default=None)
    source_val, target_mean = (record.metrics.get(f"{metric}/{domain}") for domain in (SOURCE_VAL, TARGET_MEAN))
    return RunStatus(
        id=record.id,
        name=record.name,
        state=record.state,
        dataset=record.spec.dataset,
        scale=record.tags.get("scale"),
        versions=versions.of(record.spec),
        started=_date(record.started),
        ended=None if record.is_open else _date(record.ended),
        metric=metric,
        source_val=source_val,
        target_mean=target_mean,
        error=record.error,
        mlflow_run_id=record.mlflow_id,
        settings=record.spec.parameters(),
        metrics=record.metrics,
    )


def _rank(record: RunRecord, metric: str) -> tuple[bool, bool, bool, str]:
    """One with a mean over targets comes first, then plain accuracy, then the whole sets."""
    lacks_mean = math.isnan(record.metrics.get(f"{metric}/{TARGET_MEAN}", math.nan))
    return lacks_mean, not metric.startswith("accuracy"), "_" in metric, metric


def _date(milliseconds: int | None) -> datetime | None:
    return datetime.fromtimestamp(milliseconds // 1000, UTC).astimezone() if milliseconds else None
