"""Writing a bundle, or bringing an earlier one up to date."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from rich.filesize import decimal

from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.report.bundle.contents import Contents
from sdgbench.orchestrator.report.bundle.folder import BundleFolder
from sdgbench.orchestrator.report.bundle.project import Project
from sdgbench.orchestrator.report.bundle.readme import readme
from sdgbench.orchestrator.report.bundle.results import Supply, copy_fingerprints, copy_run, copy_versions
from sdgbench.orchestrator.support.console import counted
from sdgbench.orchestrator.support.wording import plural
from sdgbench.orchestrator.tracking.files.folder_tracker import FolderTracker
from sdgbench.orchestrator.tracking.files.store_files import StoreFiles
from sdgbench.orchestrator.tracking.records import RunRecord


@dataclass(frozen=True)
class BundleResult:
    folder: Path
    runs: list[str]  # the ids of those that it holds
    lacking: list[str]  # of the tables' runs that have not finished
    removed: list[str]  # from the earlier bundle
    size: int  # in bytes

    def __str__(self) -> str:
        lines = [f"Wrote {plural(len(self.runs), 'run')} to {self.folder} ({decimal(self.size)})."]
        if self.lacking:
            lines.append(f"It lacks {plural(len(self.lacking), 'run that has', 'runs that have')} not finished.")
        if self.removed:
            lines.append(f"Removed {plural(len(self.removed), 'run')} that the tables no longer use.")
        return "\n".join(lines)


def write_bundle(
    tables: Sequence[Contents], store: StoreFiles, records: dict[str, RunRecord], out: BundleFolder, weights: bool
) -> BundleResult:
    """The runs of an earlier bundle stay where the store lacks them. Nothing changes unless all can be written."""
    wanted = {run_id for each in tables for run_id in each.run_ids}
    with ExitStack() as held:
        supplies = own, old = Supply(store, records, held), Supply(out, FolderTracker(out).read_records(), held)
        removed = old.records.keys() - wanted
        _refuse_losses(removed - own.records.keys(), out, weights)
        run_ids = sorted(wanted & (own.records.keys() | old.records.keys()))
        names = [each.layout.sweep for each in tables]
        if not run_ids:
            raise InputError(f"{store.folder} has no finished run of {' or '.join(names)}, so nothing was bundled.")
        with out.replaced() as new:
            project = Project(new.folder)
            launches = [project.add(each) for each in tables]
            new.save_layouts(launches)
            copy_fingerprints({dataset for each in launches for dataset in each.domains}, supplies, new)
            runs = {
                run_id: copy_run(run_id, supplies, new, names, weights)
                for run_id in counted(run_ids, "Bundling", len(run_ids))
            }
            copy_versions(runs.values(), supplies, new)
            text = readme(launches, runs, project, weights)
            (new.folder / "README.md").write_text(text, encoding="utf-8")
    lacking = {run_id for each in tables for run_id in each.layout.run_ids()} - runs.keys()
    size = sum((out.folder / name).stat().st_size for name in out.listed())
    return BundleResult(out.folder, run_ids, sorted(lacking), sorted(removed), size)


def _refuse_losses(only_there: set[str], out: BundleFolder, weights: bool) -> None:
    """The bundle may have the last copy."""
    if only_there:
        raise InputError(
            f"{out.folder} has {plural(len(only_there), 'run')}, such as {min(only_there)}, that neither these tables "
            "use nor the store has. Give all of its sweeps and --seeds, merge it into the store first, or choose "
            "another --out."
        )
    if not weights and any("weights" in name.parts[:1] or "artifacts" in name.parts[2:3] for name in out.listed()):
        raise InputError(
            f"{out.folder} has weights or predictions. Add --weights to keep them, or choose another --out."
        )
