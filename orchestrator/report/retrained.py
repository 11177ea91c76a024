"""The old and new scores of the runs that `--rerun` has replaced."""

from collections.abc import Iterable, Sequence

from sdgbench.orchestrator.report.table import Table
from sdgbench.orchestrator.support.console import columns
from sdgbench.orchestrator.tracking.records import RunRecord


def side_by_side(pairs: Iterable[tuple[RunRecord, RunRecord]], tables: Sequence[Table]) -> str:
    """The scores that the tables read from each run, at its last step. Empty if there are none."""
    shown: dict[str, dict[str, None]] = {}
    for table in tables:
        for (_, run_id), scores in table.results.scores.items():
            shown.setdefault(run_id, {}).update(dict.fromkeys(scores))
    lines = [
        [new.id, key, _score(old, key), _score(new, key), _difference(old, new, key)]
        for old, new in pairs
        for key in shown.get(new.id, ())
        if key in old.metrics or key in new.metrics
    ]
    if not lines:
        return ""
    return f"Trained again, and scored at the last step:\n{columns([['run', 'score', 'old', 'new', 'change'], *lines])}"


def _score(record: RunRecord, key: str) -> str:
    if key in record.metrics:
        return f"{record.metrics[key]:.2f}"
    return "none" if record.state == "finished" else record.state


def _difference(old: RunRecord, new: RunRecord, key: str) -> str:
    return f"{new.metrics[key] - old.metrics[key]:+.2f}" if key in old.metrics and key in new.metrics else ""
