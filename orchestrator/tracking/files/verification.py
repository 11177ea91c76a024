"""`status --verify`: every file of a store, checked. Changes nothing."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from sdgbench.orchestrator.evaluation.prediction_files import predictions_path
from sdgbench.orchestrator.layout.table import Layout
from sdgbench.orchestrator.support import checksums
from sdgbench.orchestrator.support.checksums import MISSING, DamagedError
from sdgbench.orchestrator.support.console import counted
from sdgbench.orchestrator.tracking import figure_files, predictions
from sdgbench.orchestrator.tracking.files.spool import Spool
from sdgbench.orchestrator.tracking.files.store import Store
from sdgbench.orchestrator.tracking.files.store_files import StoreFiles
from sdgbench.orchestrator.tracking.files.train_folder import TrainFolder, record_of
from sdgbench.orchestrator.tracking.mlflow import database_check
from sdgbench.orchestrator.tracking.records import RunRecord, read_records

# The store's own code reads these, and knows what depends on them. The rest are not the store's to read.
_CHECKED_APART = {"launches", "datasets", "spool", "inventory", "set-aside", "drivers", "retraining"}


@dataclass
class Findings:
    files: int = 0
    damaged: list[DamagedError] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def verify(folder: Path, tracking_uri: str | None = None) -> Findings:
    try:
        store = TrainFolder(folder) if TrainFolder.is_at(folder) else Store.existing(folder, tracking_uri)
    except DamagedError as error:
        return Findings(1, [error], ["The other files cannot be checked without it."])
    return _findings(store)


def refuse_damaged(source: StoreFiles) -> None:
    """Before a merge, after which the user may delete the source. A launch makes again what is merely missing."""
    for each in _findings(source).damaged:
        if each.problem != MISSING or Path(each.path).parent.name == "launches":
            advice = f"Nothing was merged. Copy it again, or see `sdgbench status --verify --store {source.folder}`."
            if Path(each.path).parent.name in ("weights", "checkpoints", "predictions"):
                advice = "Nothing was merged. Copy it again, or delete it to merge the rest. No table needs it."
            raise DamagedError(each.path, each.problem, advice)


def _findings(store: StoreFiles) -> Findings:
    found = Findings(1)
    records = _records(store, found)
    layouts, launches = store.read_launches()
    found.damaged += [*(launch.error for launch in launches), *store.damaged_pins()]
    found.files += len(layouts) + len(launches) + len(list(store.folder.glob("datasets/[!.]*.json")))
    if store.has_driver():
        found.notes.append("A launch is writing to the store, so the results on their way to MLflow were not checked.")
    else:
        _check_spool(store, found)
    shown = _check_figures(store, layouts, records, found) | _check_predictions(store, records, found)
    by_mlflow_id = {record.mlflow_id: record for record in records.values()}
    files = sorted(set(_run_files(store)).difference(shown, store.folder.glob("runs/*/run.json")))
    for path in counted(files, "Checking files", len(files)):
        problem = checksums.problem_of(path)
        # A launch deletes a checkpoint when its run ends.
        if problem and (problem != MISSING or store.listed_weights.entry(path).exists()):
            found.damaged.append(DamagedError(path, problem, _advice(path.relative_to(store.folder), by_mlflow_id)))
    found.files += len(files)
    return found


def _records(store: StoreFiles, found: Findings) -> dict[str, RunRecord]:
    if isinstance(store, TrainFolder):
        return _folder_records(store, found)
    assert isinstance(store, Store)
    if store.is_embedded:
        found.files += 1
    else:
        found.notes.append(f"The scores are kept in {store.address.public}, which was read but not checked.")
    records: dict[str, RunRecord] = {}
    try:
        database_check.check_thoroughly(store)
        records = read_records(store)
        database_check.check_scores(store, [record.mlflow_id for record in records.values()])
    except DamagedError as error:
        found.damaged.append(error)
    return records


def _folder_records(folder: TrainFolder, found: Findings) -> dict[str, RunRecord]:
    records: dict[str, RunRecord] = {}
    for run_id in folder.run_ids():
        found.files += 1
        try:
            records[run_id] = record_of(folder.read_run(run_id))
        except DamagedError as error:
            found.damaged.append(error)
    return records


def _check_spool(store: StoreFiles, found: Findings) -> None:
    spool = Spool(store.spool)
    found.files += len(spool)
    while spool:
        try:
            spool.first()
        except DamagedError as error:
            found.damaged.append(error)
        spool.skip_first()


def _check_figures(
    store: StoreFiles, layouts: list[Layout], records: dict[str, RunRecord], found: Findings
) -> set[Path]:
    """Those that launched figures show, which may be missing or on a server. Returns their places in the store."""
    shown = [each for layout in layouts if layout.figure for each in layout.figure.shown if each.run in records]
    checked = set()
    for run, path in sorted({(each.run, path) for each in shown for path in each.artifacts.values()}):
        if (record := records[run]).state == "finished":
            if folder := store.artifacts_folder(record.spec, record.mlflow_id):
                checked.add(folder / path)
            try:
                found.files += figure_files.read_figure_file(store, record, path) is not None
            except DamagedError as error:
                found.files += 1
                found.damaged.append(error)
    return checked


def _check_predictions(store: StoreFiles, records: dict[str, RunRecord], found: Findings) -> set[Path]:
    """Returns their places in the store."""
    checked = set()
    for record in counted(records.values(), "Checking predictions", len(records)):
        for name in predictions.stored_names(store, record):
            if folder := store.artifacts_folder(record.spec, record.mlflow_id):
                checked.add(folder / predictions_path(name))
            found.files += 1
            try:
                predictions.checked_content(store, record, name)
            except DamagedError as error:
                found.damaged.append(error)
    return checked


def _run_files(store: StoreFiles) -> Iterator[Path]:
    """Found by their suffixes, so that a new kind of file is checked without a word here."""
    yield from store.listed_weights.owners()
    for folder in store.folder.glob("[!.]*/"):
        if folder.name not in _CHECKED_APART:
            yield from (
                path for path in folder.rglob("[!.]*.*") if path.suffix in checksums.SUFFIXES and path.is_file()
            )


def _advice(path: Path, by_mlflow_id: dict[str, RunRecord]) -> str:
    """`path` starts in the store."""
    run_id = path.name.partition(".")[0]
    match path.parts:
        case ["weights", _]:
            return (
                f"It holds weights of the run {run_id}, whose stored scores are not affected. "
                f"They cannot be exported, and a `run` that needs them trains that run again. "
                f"To do so now, add `--rerun {run_id}`."
            )
        case ["checkpoints", _]:
            return f"The unfinished run {run_id} starts again from its first step. Nothing needs to be done."
        case ["artifacts", _, mlflow_id, "artifacts", "exhibits" | "generated" as kind, _] if mlflow_id in by_mlflow_id:
            return figure_files.advice(by_mlflow_id[mlflow_id], kind == "exhibits")
        case ["artifacts", _, _, "artifacts", name] if name in ("spec.json", "routes.png"):
            return "Only the MLflow UI shows it, so no table or figure is affected. You can delete it."
    return "No stored score is affected. Put back a copy, or delete it."
