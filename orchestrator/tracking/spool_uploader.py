"""Uploading events from the spool to MLflow, so that training never waits for it."""

import threading
import time

from sdgbench.orchestrator.console import say
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.planning.plan import PlannedRun
from sdgbench.orchestrator.tracking.database import root_cause
from sdgbench.orchestrator.tracking.spool import Spool, SpooledEvent
from sdgbench.orchestrator.tracking.store import Store
from sdgbench.orchestrator.tracking.writer import Writer
from sdgbench.orchestrator.training.events import Event

_FIRST_PAUSE, _LONGEST_PAUSE = 2.0, 30.0


def deliver_waiting(store: Store) -> None:
    """What an earlier launch left in the spool. Needs the store's lock."""
    if spool := Spool(store.spool):
        say(f"Delivering {len(spool):,} results that an earlier launch left waiting.")
        writer = Writer(store)
        while spool:
            writer.write(spool.first())
            spool.remove_first()


class SpoolUploader:
    """Needs the store's lock."""

    def __init__(self, store: Store, writer: Writer) -> None:
        self._store = store
        self._writer: Writer | None = writer
        self._spool = Spool(store.spool)
        self._added, self._closed = threading.Event(), threading.Event()
        self.trouble: str | None = None  # why events are waiting
        # A daemon, since a call to a server that has gone silent may never return.
        self._thread = threading.Thread(target=self._carry, daemon=True)
        self._thread.start()

    def record(self, run: PlannedRun, event: Event) -> None:
        """The event is on disk when this returns."""
        self._spool.add(SpooledEvent.of(run, event))
        self._added.set()

    def close(self, patience: float) -> int:
        """Wait until all is delivered, or nothing was for `patience` seconds. Returns how many events still wait."""
        try:
            if self.trouble:
                say(f"Waiting up to {patience:g} s for MLflow to take {len(self._spool):,} results.")
            waiting, since = len(self._spool), time.monotonic()
            while self._spool and time.monotonic() - since < patience:
                time.sleep(0.05)
                if len(self._spool) < waiting:
                    waiting, since = len(self._spool), time.monotonic()
        finally:
            self._closed.set()
            self._added.set()
        self._thread.join(_FIRST_PAUSE)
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
            self._writer.write(self._spool.first())
            self._spool.remove_first()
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
