"""Reading finished runs' scores at earlier steps, from a store or a `train` folder."""

from collections.abc import Collection
from contextlib import ExitStack

from sdgbench.orchestrator.tracking.files.store import Store
from sdgbench.orchestrator.tracking.files.store_files import StoreFiles
from sdgbench.orchestrator.tracking.files.train_folder import TrainFolder
from sdgbench.orchestrator.tracking.records import Curves, RunRecord
from sdgbench.orchestrator.tracking.run_reader import RunReader


def read_curves(store: StoreFiles, records: Collection[RunRecord], keys: set[str]) -> dict[str, Curves]:
    """Those of the given scores that each finished run has, by its id."""
    if isinstance(store, Store):
        from sdgbench.orchestrator.tracking.mlflow import reader  # importing MLflow takes seconds

        return reader.read_curves(store, records, keys)
    assert isinstance(store, TrainFolder)
    curves: dict[str, Curves] = {record.id: {} for record in records if record.metrics}
    for record in records:
        for (key, step), value in store.read_run(record.id).history().items():
            if key in keys and key in record.metrics:
                curves[record.id].setdefault(key, {})[step] = value
    return curves


def read_history(store: StoreFiles, record: RunRecord) -> dict[tuple[str, int], float]:
    """All that one run logged, by key and step, however it ended."""
    with ExitStack() as held:
        return RunReader(store, held).read(record).history()
