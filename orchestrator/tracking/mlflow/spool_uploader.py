"""Uploading events from the spool to MLflow, so that training never waits for it."""

import threading
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.support.checksums import DamagedError
from sdgbench.orchestrator.support.console import say
from sdgbench.orchestrator.support.wording import plural
from sdgbench.orchestrator.tracking.files.spool import Spool, SpooledEvent
from sdgbench.orchestrator.tracking.files.store import Store
from sdgbench.orchestrator.tracking.mlflow import database, database_check
from sdgbench.orchestrator.tracking.mlflow.database import RefusedError, root_cause
from sdgbench.orchestrator.tracking.mlflow.writer import Writer
from sdgbench.orchestrator.training.events import Failed

_FIRST_PAUSE, _LONGEST_PAUSE = 2.0, 30.0


@dataclass
class _Held:
    """The events of a run from the first that is damaged or refused. Without that one, the rest would be half a run."""

    reason: str
    files: list[Path] = field(default_factory=list)


def _deliver_first(spool: Spool, writer: Writer, held: dict[str, _Held]) -> None:
    """Or hold it back, so that one run's trouble never blocks the others."""
    try:
        entry = spool.first()
    except DamagedError as error:
        if not (owner := spool.first_owner()):
            raise
        held.setdefault(owner, _Held(f"{error.path} {error.problem}")).files.append(spool.skip_first())
        return
    if entry.spec.id not in held:
        # The further MLflow falls behind, the more it gets in one call, and so it catches up.
        following = spool.reports_after_first()
        try:
            writer.write(entry, *following.values())
        except RefusedError as error:
            held[entry.spec.id] = _Held(str(error).removesuffix("."))
            with suppress(RefusedError):
                failed = Failed(f"MLflow refuses its results: {error}", "")
                writer.write(entry.bare().model_copy(update={"event": failed}))
        else:
            spool.remove_first()
            for path in following:
                spool.remove(path)
            return
    held[entry.spec.id].files.append(spool.skip_first())


def deliver_waiting(store: Store, claimed: Collection[str] = ()) -> None:
    """What an earlier launch left in the spool. Needs the store's lock."""
    if not (spool := Spool(store.spool, claimed)):
        return
    say(f"Delivering {plural(len(spool), 'result')} that an earlier launch left waiting.")
    database_check.check(store, curves=True)
    writer = Writer(store)
    held: dict[str, _Held] = {}
    while spool:
        _deliver_first(spool, writer, held)
    if held:
        database.check_writable(store)  # or else the fault is not theirs
    aside = store.folder / "set-aside" / f"{datetime.now(UTC):%Y-%m-%d-%H%M%S-%f}"
    for run_id, each in held.items():
        # Its checkpoint is past the lost result. The file at fault goes last, so that a kill leaves it to be found.
        for path in [store.checkpoint(run_id), *reversed(each.files)]:
            if path.exists():
                (aside / path.parent.name).mkdir(parents=True, exist_ok=True)
                path.rename(aside / path.parent.name / path.name)
            spool.unlist(path)
        moved = f" Its waiting files are now in {aside}." * aside.exists()
        say(f"The run {run_id} has to be trained again: {each.reason}.{moved}")


class SpoolUploader:
    """Of one launch, for the runs that it has claimed."""

    def __init__(self, store: Store, writer: Writer) -> None:
        self._store = store
        self._writer: Writer | None = writer
        self._spool = Spool(store.spool, is_own=True)
        self._held: dict[str, _Held] = {}
        self._added, self._closed = threading.Event(), threading.Event()
        self.trouble: str | None = None  # why events are waiting
        # A daemon, since a call to a server that has gone silent may never return.
        self._thread = threading.Thread(target=self._carry, daemon=True)
        self._thread.start()

    def add(self, entry: SpooledEvent) -> None:
        self._spool.add(entry)
        self._added.set()

    def holds(self, run_id: str) -> bool:
        return self._spool.holds(run_id)

    def close(self, patience: float) -> int:
        """Wait until all is delivered, or nothing was for `patience` seconds. Returns how many events still wait."""
        try:
            if self.trouble:
                say(f"Waiting up to {patience:g} s for MLflow to take {plural(len(self._spool), 'result')}.")
            waiting, since = len(self._spool), time.monotonic()
            while self._spool and time.monotonic() - since < patience:
                time.sleep(0.05)
                if len(self._spool) < waiting:
                    waiting, since = len(self._spool), time.monotonic()
        finally:
            self._closed.set()
            self._added.set()
        self._thread.join(_FIRST_PAUSE)
        for run_id, held in list(self._held.items()):
            say(f"The results of the run {run_id} stay in {self._store.spool} for the next `run`: {held.reason}.")
        return len(self._spool)

    def _carry(self) -> None:
        pause = _FIRST_PAUSE
        while not self._closed.is_set():
            if not self._spool:
                self._added.wait()
                self._added.clear()
            elif self._deliver_one():
                pause = _FIRST_PAUSE
            else:
                self._closed.wait(pause)
                pause = min(2 * pause, _LONGEST_PAUSE)

    def _deliver_one(self) -> bool:
        try:
            self._writer = self._writer or Writer(self._store)
            _deliver_first(self._spool, self._writer, self._held)
        except Exception as error:
            # A call that failed may still have taken effect, so the next writer reads what is there.
            self._writer = None
            reason = str(error) if isinstance(error, InputError) else self._store.address.scrub(root_cause(error))
            if self.trouble is None:
                say(f"MLflow takes no results. Training goes on, and they wait in {self._store.spool}: {reason}")
            self.trouble = reason
            return False
        if self.trouble is not None:
            say("MLflow takes results again.")
        self.trouble = None
        return True
