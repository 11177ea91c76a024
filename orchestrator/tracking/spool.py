"""Events on disk, from when a trial tells them until MLflow has them."""

import time
from collections import deque
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, ValidationError, create_model

from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.files import replacing
from sdgbench.orchestrator.planning.plan import PlannedRun
from sdgbench.orchestrator.planning.spec import RunSpec
from sdgbench.orchestrator.tracking.store import Store
from sdgbench.orchestrator.training.events import Event


class SpooledEvent(BaseModel):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    spec: RunSpec
    name: str
    scale: str
    time: int  # in milliseconds, as MLflow counts
    event: Event
    rows: list[tuple[str, str]] = []  # each sweep and row that uses the run

    @classmethod
    def of(cls, run: PlannedRun, event: Event) -> Self:
        now = int(time.time() * 1000)
        return cls(spec=run.spec, name=run.name, scale=run.scale, time=now, event=event, rows=run.rows)


# Some events have the same fields, so a file's name says which kind it holds.
_KINDS = {
    kind.__name__: create_model("SpooledEvent", __base__=SpooledEvent, event=(kind, ...)) for kind in Event.__args__
}


class Spool:
    """First in, first out. One thread may add while another removes."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._files = deque(sorted(folder.glob("[0-9]*.json")))
        self._count = int(self._files[-1].name.partition(".")[0]) if self._files else 0

    def __len__(self) -> int:
        return len(self._files)

    def add(self, entry: SpooledEvent) -> None:
        self._count += 1
        path = self._folder / f"{self._count:012}.{type(entry.event).__name__}.json"
        with replacing(path) as partial:
            partial.write_text(entry.model_dump_json(), encoding="utf-8")
        self._files.append(path)

    def first(self) -> SpooledEvent:
        path = self._files[0]
        try:
            return _KINDS[path.stem.partition(".")[2]].model_validate_json(path.read_bytes())
        except (KeyError, ValidationError):
            raise InputError(f"{path} is damaged. Delete it: at worst, one run is trained again.") from None

    def remove_first(self) -> None:
        self._files[0].unlink()
        self._files.popleft()


def waiting_note(store: Store) -> list[str]:
    """While a driver lives, a few events are always on their way."""
    waiting = 0 if store.has_driver() else len(Spool(store.spool))
    return [f"{waiting:,} results are not in MLflow yet, and not counted here. `run` delivers them."] if waiting else []
