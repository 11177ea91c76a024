"""`export`."""

from collections.abc import Sequence
from pathlib import Path

from sdgbench.orchestrator.registry.plugins import load_all
from sdgbench.orchestrator.report.export import export_weights
from sdgbench.orchestrator.support.files import absolute
from sdgbench.orchestrator.tracking.files.store import Store


def export(store: Store, run_id: str, out: Path, average: str | None, plugins: Sequence[Path]) -> dict[str, str]:
    """Write a run's weights. Returns what a user must know to load them."""
    load_all(plugins)
    return export_weights(store, run_id, absolute(out), average)
