"""Events on disk, from when a trial tells them until MLflow has them."""

import threading
import time
from collections import OrderedDict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from functools import cache
from importlib.metadata import distributions
from itertools import islice, takewhile
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, ValidationError, create_model

from sdgbench.orchestrator.runs.planned import PlannedRun
from sdgbench.orchestrator.spec import RunSpec
from sdgbench.orchestrator.support import checksums, version
from sdgbench.orchestrator.support.checksums import DamagedError
from sdgbench.orchestrator.support.files import replacing
from sdgbench.orchestrator.support.wording import plural
from sdgbench.orchestrator.tracking.files.inventory import Inventory
from sdgbench.orchestrator.tracking.files.store import Store
from sdgbench.orchestrator.training.events import Event, Progress, Reports, Started


class SpooledEvent(BaseModel):
    model_config = ConfigDict(
        ser_json_bytes="base64", val_json_bytes="base64", ser_json_inf_nan="constants", defer_build=True
    )

    spec: RunSpec
    name: str
    scale: str
    time: int  # in milliseconds, as MLflow counts
    event: Event
    rows: list[tuple[str, str]] = []  # each sweep and row that uses the run
    tags: dict[str, str] = {}  # for the run
    replaces: bool = False  # it is the first event of a retraining that has ended, so the stored run goes
    is_of_retraining: bool = False  # the output or the failure of one that has not, so the stored run stays

    @classmethod
    def of(cls, run: PlannedRun, event: Event) -> Self:
        if isinstance(event, Started):  # now, since another version may deliver the event
            event = replace(event, environment=event.environment | _versions())
        now = int(time.time() * 1000)
        return cls(spec=run.spec, name=run.name, scale=run.scale, time=now, event=event, rows=run.rows)

    def bare(self) -> Self:
        """For another event of the same run."""
        return self.model_copy(update={"tags": {}, "replaces": False})


def _versions() -> dict[str, str]:
    """Those of the launching process."""
    return _installed() | {"version.sdgbench": version.VERSION, "commit": version.commit() or "unknown"}


@cache
def _installed() -> dict[str, str]:
    """`train` may lack Ray and MLflow."""
    return {f"version.{name}": each.version for name in ("ray", "mlflow") for each in [*distributions(name=name)][:1]}


# Some events have the same fields, so a file's name says which kind it holds.
_KINDS = {
    kind.__name__: create_model("SpooledEvent", __base__=SpooledEvent, event=(kind, ...)) for kind in Event.__args__
}


_DIGITS = 12
_MOST_TOGETHER = 100  # files


def _run_of(path: Path) -> str:
    """Empty in formats 1 and 2."""
    return path.name.partition(".")[0][_DIGITS + 1 :]


def _kind_of(path: Path) -> str:
    return path.stem.partition(".")[2]


def _has_reports(path: Path) -> bool:
    return _kind_of(path) in (Progress.__name__, Reports.__name__)


def _read(path: Path) -> SpooledEvent | None:
    """None if it is damaged."""
    if not checksums.problem_of(path):
        with suppress(KeyError, ValidationError):
            return _KINDS[_kind_of(path)].model_validate_json(path.read_bytes())
    return None


class Spool:
    """Each run's events leave in the order in which they came. One thread may add while another removes.

    Launches share the folder. A file's name has its run's id, and only the launch that has claimed a run touches it.
    """

    def __init__(self, folder: Path, claimed: Collection[str] = (), is_own: bool = False) -> None:
        """With the files that are there, but for those of `claimed` runs. A launch's own starts empty."""
        self._folder, self._listed = folder, Inventory(folder)
        owners = self._listed.owners()
        found = sorted({*folder.glob("[0-9]*.json"), *owners})
        self._count = int(found[-1].name[:_DIGITS]) if found else 0
        self._files = OrderedDict.fromkeys(path for path in found if not is_own and _run_of(path) not in claimed)
        self._listing = threading.Lock()  # for `_files`, which must not grow while it is gone through
        self._owners = {path: owners[path] for path in self._files if path in owners}

    def holds(self, run_id: str) -> bool:
        return run_id in list(self._owners.values())  # a copy, since another thread may remove one

    def entries(self) -> list[SpooledEvent]:
        """All of them. They stay on disk."""
        found = []
        while self._files:
            found.append(self.first())
            self.skip_first()
        return found

    def __len__(self) -> int:
        return len(self._files)

    def add(self, entry: SpooledEvent) -> None:
        self._count += 1
        path = self._folder / f"{self._count:0{_DIGITS}}-{entry.spec.id}.{type(entry.event).__name__}.json"
        with replacing(path) as partial:
            partial.write_bytes(checksums.added_to_json(entry.model_dump_json().encode()))
        self._listed.add(path, entry.spec.id)
        self._owners[path] = entry.spec.id
        with self._listing:
            self._files[path] = None

    @property
    def _first(self) -> Path:
        with self._listing:
            return next(iter(self._files))

    def first(self) -> SpooledEvent:
        if entry := _read(path := self._first):
            return entry
        if owner := self.first_owner():
            advice = f"It held a result of the run {owner} on its way to MLflow. `run` trains that run again."
        else:
            advice = (
                "It held a result on its way to MLflow, and later ones wait behind it. Delete it to go on. "
                "One run is then trained again, or lacks one step of its curves."
            )
        raise DamagedError(path, checksums.problem_of(path) or "is damaged (it holds no result)", advice)

    def reports_after_first(self) -> dict[Path, SpooledEvent]:
        """If the first event is a report, its run's further ones, up to any other event or a damaged file."""
        if not (_has_reports(self._first) and (run_id := _run_of(self._first))):
            return {}
        with self._listing:
            of_run = (path for path in islice(self._files, 1, None) if run_id in path.name)
            paths = list(islice(takewhile(_has_reports, of_run), _MOST_TOGETHER))
        found = {}
        for path in paths:
            if not (entry := _read(path)) or entry.replaces:
                break
            found[path] = entry
        return found

    def first_owner(self) -> str | None:
        """The id of the first event's run, even if its file is damaged. None in format 1, which may list none."""
        return self._owners.get(self._first)

    def skip_first(self) -> Path:
        """It stays on disk, for the next launch."""
        with self._listing:
            return self._files.popitem(last=False)[0]

    def remove_first(self) -> None:
        self.remove(self._first)

    def remove(self, path: Path) -> None:
        self._listed.remove(path, self._owners.get(path, ""))
        path.unlink()
        self._owners.pop(path, None)  # last, since the run's claim may then be released
        with self._listing:
            del self._files[path]

    def unlist(self, path: Path) -> None:
        self._listed.remove(path, self._owners.pop(path, ""))


def waiting_note(store: Store) -> list[str]:
    """While a driver lives, a few events are always on their way."""
    waiting = 0 if store.has_driver() else len(Spool(store.spool))
    results = plural(waiting, "result is", "results are")
    return [f"{results} not in MLflow yet, and not counted here until the next `run`."] if waiting else []
