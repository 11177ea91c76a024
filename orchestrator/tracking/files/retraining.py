"""A second training of a stored run. Its results wait in `retraining/<id>/` until it has ended, and then replace all.

So a retraining that fails costs nothing, and no run ever has scores or weights of two models.
"""

import shutil
from collections.abc import Callable, Collection

from sdgbench.orchestrator.support.checksums import DamagedError
from sdgbench.orchestrator.support.console import say
from sdgbench.orchestrator.support.files import replacing
from sdgbench.orchestrator.tracking.files.run_files import delete_run_files, run_files
from sdgbench.orchestrator.tracking.files.spool import Spool, SpooledEvent
from sdgbench.orchestrator.tracking.files.store_files import StoreFiles
from sdgbench.orchestrator.training.events import RESULTS


class Retraining:
    def __init__(self, store: StoreFiles, run_id: str) -> None:
        self._store, self._id = store, run_id
        self.folder = store.folder / "retraining" / run_id
        self.checkpoint = self.folder / "checkpoint.pt"
        self._events = self.folder / "events"

    def keep(self, entry: SpooledEvent) -> None:
        Spool(self._events).add(entry)

    @property
    def has_ended(self) -> bool:
        return any(any(self._events.glob(f"[0-9]*.{kind.__name__}.json")) for kind in RESULTS)

    def replace_stored(self, deliver: Callable[[SpooledEvent], None]) -> None:
        """If this is cut short, repeating it gives the same."""
        try:
            first, *others = Spool(self._events).entries()
        except DamagedError as error:
            say(f"{error.path} {error.problem}, so the run {self._id} keeps its earlier results.")
        else:
            for listed in self._store.listed_weights.owners():
                if listed.name.startswith(self._id):
                    self._store.listed_weights.remove(listed)
            delete_run_files(self._store, run_files(self._store)[self._id])
            for weights in self.folder.glob("[!.]*.safetensors"):
                with replacing(self._store.weights(weights.stem)) as partial:
                    shutil.copyfile(weights, partial)
            for entry in [first.model_copy(update={"replaces": True}), *others]:
                deliver(entry)
        self.discard()

    def discard(self) -> None:
        if self.folder.exists():
            # Moved first, so that a kill leaves none with only some of its files.
            shutil.rmtree(discarded := self.folder.with_name(f".{self._id}"), ignore_errors=True)
            shutil.rmtree(self.folder.rename(discarded))


def ended_retrainings(store: StoreFiles, claimed: Collection[str] = ()) -> list[Retraining]:
    """Those whose launch died before they had replaced their runs."""
    found = (Retraining(store, path.name) for path in store.folder.glob("retraining/[!.]*") if path.name not in claimed)
    return [each for each in found if each.has_ended]
