"""What is found out before a merge writes anything."""

import os
import shutil
from collections.abc import Iterable, Sequence

from rich.filesize import decimal

from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.support.files import nearest_existing
from sdgbench.orchestrator.tracking.files.fingerprints import differences
from sdgbench.orchestrator.tracking.files.store import Store
from sdgbench.orchestrator.tracking.merge_sources import Source
from sdgbench.orchestrator.tracking.records import RunRecord


def check_sources(sources: Sequence[Source], store: Store, records: dict[str, RunRecord]) -> None:
    _refuse_other_data(sources, store)
    ended = {run_id for run_id, record in records.items() if record.has_ended}
    files = [
        source.store.folder / file
        for source in sources
        for run_id in source.records.keys() - ended
        for file in source.files[run_id]
    ]
    if unreadable := [file for file in files if not os.access(file, os.R_OK)]:
        raise InputError(f"cannot read {unreadable[0]}: Permission denied")
    needed = sum(file.stat().st_size for file in files)
    free = shutil.disk_usage(nearest_existing(store.folder)).free
    if needed > free:
        raise InputError(
            f"the weights and checkpoints take {decimal(needed)}, and the disk of {store.folder} has {decimal(free)} "
            "free. Make room, perhaps with `sdgbench prune`."
        )


def other_code(sources: Sequence[Source], records: dict[str, RunRecord]) -> list[str]:
    """A line for each part whose runs in a source can share no cell with those of its namesake before them."""
    lines, known = [], _revisions(records.values())
    for source in sources:
        theirs = _revisions(source.records.values())
        lines += [
            f"{source.store.folder} has other code for {name} than the runs before it, so they count as different "
            "runs. No cell of a report mixes them."
            for name in sorted({name for name, _ in theirs - known} & {name for name, _ in known})
        ]
        known |= theirs
    return lines


def _revisions(records: Iterable[RunRecord]) -> set[tuple[str, int]]:
    return {(part.name, part.revision) for record in records for _, part in record.spec.named_parts}


def _refuse_other_data(sources: Sequence[Source], store: Store) -> None:
    for number, source in enumerate(sources):
        for dataset, domains in source.pins.items():
            for earlier in [store, *(each.store for each in sources[:number])]:
                if found := differences(earlier.pinned_data(dataset), domains):
                    raise InputError(
                        f"the runs in {source.store.folder} did not use the {dataset} data that those in "
                        f"{earlier.folder} used: {'; '.join(found)}. One table must not mix them, so nothing is merged."
                    )
