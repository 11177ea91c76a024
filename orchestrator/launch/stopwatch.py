"""The time that a launch has worked, without that in which it was suspended by Ctrl-Z or a scheduler."""

import threading
import time

_TICK_SECONDS = 0.2
_PAUSE_SECONDS = 10.0  # a longer wait for a tick means that the process did not run


class Stopwatch:
    def __init__(self) -> None:
        self.seconds = 0.0
        self._stopped = threading.Event()
        threading.Thread(target=self._count, name="stopwatch", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _count(self) -> None:
        last = time.monotonic()
        while not self._stopped.wait(_TICK_SECONDS):
            now = time.monotonic()
            self.seconds += now - last if now - last < _PAUSE_SECONDS else 0
            last = now
