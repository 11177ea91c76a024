"""The launches that are running on a store, and the runs that each has claimed. See docs/reference/store.md.

Each has a folder in `drivers/`, and holds the lock of a file there. The system frees that lock however the process
ends, so the claims of a dead launch count for nothing. Claims are made under the store's lock, so no two overlap.
"""

import fcntl
import secrets
import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import TypeAdapter

from sdgbench.orchestrator.spec import RunSpec
from sdgbench.orchestrator.support.files import replacing


@dataclass(frozen=True)
class QueuedRun:
    id: str  # a placeholder's, while a search has yet to decide the run
    spec: RunSpec
    name: str
    rows: list[tuple[str, str]]  # each sweep and row that uses it
    is_open: bool = True  # the launch trains it, will train it or waits for it


_QUEUE = TypeAdapter(list[QueuedRun])


class IdLog:
    """A file of run ids that only grows, so that a reader reads each once."""

    def __init__(self, file: Path) -> None:
        self._file, self._offset = file, 0
        self._ids: set[str] = set()

    def add(self, run_ids: Iterable[str]) -> None:
        if lines := "".join(f"{run_id}\n" for run_id in run_ids):
            with suppress(FileNotFoundError), self._file.open("a") as file:  # its launch may just have ended
                file.write(lines)

    def read(self) -> set[str]:
        with suppress(FileNotFoundError), self._file.open("rb") as file:
            file.seek(self._offset)
            lines, newline, _ = file.read().rpartition(b"\n")
            self._offset += len(lines + newline)
            self._ids.update(lines.decode().split())
        return self._ids

    def start_from(self, run_ids: Iterable[str]) -> None:
        """Forget what the file holds so far."""
        self.read()
        self._ids = set(run_ids)


class Driver:
    """A launch, as any process sees it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.progress = folder / "progress.json"  # of its running trials
        self.changed = IdLog(folder / "changed")  # the runs that others have claimed, merged, pruned or deleted
        self.cancelled = IdLog(folder / "cancelled")
        self.ended = IdLog(folder / "ended")
        self._lock, self._claims, self._queue = folder / "lock", folder / "claims", folder / "queue.json"

    def is_alive(self) -> bool:
        try:
            with self._lock.open("rb") as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return not isinstance(error, FileNotFoundError)
        return False

    def claims(self) -> set[str]:
        with suppress(FileNotFoundError):
            return {claim.name for claim in self._claims.iterdir()}
        return set()

    def planned(self) -> list[QueuedRun]:
        with suppress(FileNotFoundError):
            over = self.ended.read() | self.cancelled.read()
            runs = _QUEUE.validate_json(self._queue.read_bytes())
            return [replace(run, is_open=False) if run.id in over else run for run in runs]
        return []

    def queued(self) -> list[QueuedRun]:
        return [run for run in self.planned() if run.is_open]

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)


class OwnDriver(Driver):
    """This process's launch. Joining and claiming need the store's lock."""

    def __init__(self, drivers: Path) -> None:
        super().__init__(drivers / secrets.token_hex(6))
        self._claims.mkdir(parents=True)
        self._held = self._lock.open("wb")
        fcntl.flock(self._held, fcntl.LOCK_EX)

    def announce(self, runs: list[QueuedRun]) -> None:
        with replacing(self._queue) as partial:
            partial.write_bytes(_QUEUE.dump_json(runs))

    def claim(self, run_id: str) -> None:
        (self._claims / run_id).touch()

    def release(self, run_id: str) -> None:
        (self._claims / run_id).unlink(missing_ok=True)

    def remove(self) -> None:
        self._held.close()
        super().remove()
