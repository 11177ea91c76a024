"""Copying runs, data fingerprints and plugins' versions into a bundle."""

import json
import shutil
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.evaluation.prediction_files import PREDICTIONS
from sdgbench.orchestrator.report.anonymous import without_paths
from sdgbench.orchestrator.support import checksums
from sdgbench.orchestrator.support.checksums import DamagedError
from sdgbench.orchestrator.support.files import safe_name
from sdgbench.orchestrator.tracking.files.fingerprints import differences
from sdgbench.orchestrator.tracking.files.run_files import run_files
from sdgbench.orchestrator.tracking.files.store import TAG
from sdgbench.orchestrator.tracking.files.store_files import StoreFiles
from sdgbench.orchestrator.tracking.files.train_folder import TrainFolder, record_of
from sdgbench.orchestrator.tracking.files.versions import read_versions, save_versions
from sdgbench.orchestrator.tracking.recorder import use_tags
from sdgbench.orchestrator.tracking.records import MERGING, RunRecord
from sdgbench.orchestrator.tracking.run_reader import RunReader
from sdgbench.orchestrator.tracking.whole_run import WholeRun

# Tables and figures read these. The other artifacts, such as what a run printed, may name anything.
_ARTIFACTS = (PREDICTIONS, "exhibits", "generated")


class Supply:
    """The runs of a store or of an earlier bundle that no launch will go on with."""

    def __init__(self, store: StoreFiles, records: dict[str, RunRecord], held: ExitStack) -> None:
        self.store = store
        self.records = {
            run_id: record
            for run_id, record in records.items()
            if (record.has_ended or record.stopped_in) and MERGING not in record.tags
        }
        self.reader = RunReader(store, held)
        self._files = run_files(store)

    def copy_binaries(self, record: RunRecord, into: TrainFolder) -> None:
        """Those that are not there yet."""
        with self.reader.artifacts(record) as folder:
            for file in (file for name in _ARTIFACTS for file in folder.glob(f"{name}/[!.]*")):
                _copy(file, into.run_artifacts(record.id) / file.relative_to(folder))
        for file in self._files[record.id]:
            if file.parts[0] == "weights":
                _copy(self.store.folder / file, into.folder / file)


def copy_run(
    run_id: str, supplies: Sequence[Supply], into: TrainFolder, sweeps: Collection[str], weights: bool
) -> RunRecord:
    """From the first supply that has it. A later one may add files of the same training, such as pruned weights."""
    found = [(each, each.reader.read(each.records[run_id])) for each in supplies if run_id in each.records]
    run = _anonymous(found[0][1], sweeps, weights)
    into.write_run(run_id, run)
    for supply, own in found:
        if weights and own.start == run.start:
            supply.copy_binaries(supply.records[run_id], into)
    return record_of(run)


def _anonymous(run: WholeRun, sweeps: Collection[str], has_exhibits: bool) -> WholeRun:
    """In one order, so that the same run is the same file. MLflow's own tags name the user."""
    tags = {key.removeprefix(TAG): value for key, value in run.tags.items() if key.startswith(TAG)}
    own = {f"table.{safe_name(sweep)}" for sweep in sweeps}
    dropped = ["table", "tables", "merged_from"] if has_exhibits else ["table", "tables", "merged_from", "exhibit"]
    spec = json.loads(tags.pop("spec"))
    tags = without_paths({key: text for key, text in tags.items() if key in own or key.split(".")[0] not in dropped})
    tags |= use_tags([], tags) | {"spec": json.dumps(without_paths(spec), separators=(",", ":"))}
    changes = {
        "name": without_paths(run.name),
        "tags": {TAG + key: tags[key] for key in sorted(tags)},
        "parameters": dict(sorted(without_paths(run.parameters).items())),
        "points": sorted(run.points, key=lambda point: (point[3], point[0], point[2])),
    }
    return run.model_copy(update=changes)


def _copy(file: Path, to: Path) -> None:
    if file.suffix in checksums.SUFFIXES and not to.exists():
        if problem := checksums.problem_of(file):
            raise DamagedError(file, problem, "Nothing was bundled. See `sdgbench status --verify`.")
        to.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, to)


def copy_fingerprints(datasets: Collection[str], supplies: Sequence[Supply], into: TrainFolder) -> None:
    for dataset in datasets:
        for store in (supply.store for supply in supplies):
            domains = without_paths(store.pinned_data(dataset))
            if found := differences(into.pinned_data(dataset), domains):
                raise InputError(
                    f"the runs in {store.folder} did not use the {dataset} data that those in "
                    f"{supplies[0].store.folder} used: {'; '.join(found)}. Choose another --out."
                )
            into.pin_data(dataset, domains)


def copy_versions(records: Collection[RunRecord], supplies: Sequence[Supply], into: TrainFolder) -> None:
    """Those of these runs. A commit would lead to the author's repository, and later launches change `used`."""
    used = {(role, part.name, part.revision) for record in records for role, part in record.spec.named_parts}
    for version in (version for supply in supplies for version in read_versions(supply.store)):
        if any((version.role, version.name, each) in used for each in {*version.revisions, *version.earlier_revisions}):
            # Their text is only shown, so it can be changed. No id is worked out from it.
            save_versions(into, [without_paths(replace(version, commit="", used=version.created))])
