"""What a store and a `train` folder both hold: a lock, launches, data fingerprints, weights and checkpoints."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any, ClassVar, TypeVar, cast

from filelock import FileLock, Timeout
from pydantic import TypeAdapter, ValidationError

from sdgbench.orchestrator.data.images import Fingerprint
from sdgbench.orchestrator.errors import HaltError, InputError
from sdgbench.orchestrator.layout.table import Layout
from sdgbench.orchestrator.spec import RunSpec
from sdgbench.orchestrator.support import checksums, disks
from sdgbench.orchestrator.support.checksums import DamagedError
from sdgbench.orchestrator.support.console import say
from sdgbench.orchestrator.support.files import absolute, replacing, safe_name
from sdgbench.orchestrator.tracking import upgrade
from sdgbench.orchestrator.tracking.files.drivers import Driver, OwnDriver
from sdgbench.orchestrator.tracking.files.inventory import Inventory
from sdgbench.orchestrator.tracking.files.locks import become_holder, held_elsewhere
from sdgbench.orchestrator.tracking.upgrade import NEWEST_FORMAT, OLDEST_FORMAT

STORE_MARKER, TRAIN_MARKER = "store.json", "train.json"
_QUIET_SECONDS = 10  # of waiting for the lock
T = TypeVar("T")


@dataclass(frozen=True)
class Marker:
    format: int


@dataclass(frozen=True)
class _Launch:
    number: int  # orders launches; clocks differ between machines
    time: datetime
    layout: Layout


@dataclass(frozen=True)
class DamagedLaunch:
    error: DamagedError
    owner: str  # the `safe_name` of its sweep; empty in format 1, which has no inventory

    def is_of(self, sweep: str) -> bool:
        return self.owner == safe_name(sweep)


@dataclass(frozen=True)
class PinnedDomain:
    """A domain as the store first saw it."""

    sets: dict[str, Fingerprint]
    notes: list[str]
    left_out: dict[str, str] = field(default_factory=dict)  # what captions say of its copies of each run's `source`
    has_classes_in_ids: bool = False  # as today's runs on a user's dataset have

    def shares_runs_with(self, other: "PinnedDomain") -> bool:
        """Runs on a user's dataset whose ids lack its classes never stand in one table with those that have them."""
        return self.has_classes_in_ids == other.has_classes_in_ids

    def joined(self, later: "PinnedDomain") -> "PinnedDomain":
        """With what a later launch on the same images knows besides."""
        if not self.shares_runs_with(later):
            return later if later.has_classes_in_ids else self
        fuller = {name: new for name, new in later.sets.items() if new.covers(self.sets.get(name, new))}
        return replace(self, sets=self.sets | fuller, left_out=later.left_out | self.left_out)


@dataclass(frozen=True)
class _Pins:
    domains: dict[str, PinnedDomain]


class StoreFiles(ABC):
    """Making one touches nothing on disk. Writing needs `write_lock`. Scores are not here, but with a `Tracker`."""

    marker_name: ClassVar[str]  # of the file that says what the folder is, and its format
    marker_advice: ClassVar[str]  # for when that file is damaged

    def __init__(self, folder: Path) -> None:
        self.folder = absolute(folder).resolve()
        self.spool = self.folder / "spool"
        self._drivers = self.folder / "drivers"
        self._marker = self.folder / self.marker_name
        self._holder = self.folder / "driver.txt"
        self._said: set[str] = set()
        self.listed_weights = Inventory(self.folder / "weights")
        self._listed_launches = Inventory(self.folder / "launches")
        self._listed_pins = Inventory(self.folder / "datasets")
        if self.folder.exists() and not self.folder.is_dir():
            raise InputError(f"the store {self.folder} is a file, not a folder")

    @abstractmethod
    def artifacts_folder(self, spec: RunSpec, mlflow_id: str) -> Path | None:
        """A run's. None where a server keeps them."""

    def _read_marker(self) -> None:
        self._format = read_json(self._marker, Marker, self.marker_advice).format if self.exists else NEWEST_FORMAT
        if not OLDEST_FORMAT <= self._format <= NEWEST_FORMAT:
            raise InputError(
                f"{self.folder} has store format {self._format}, and this sdgbench reads {OLDEST_FORMAT} to "
                f"{NEWEST_FORMAT}. Upgrade."
            )

    def _write_marker(self) -> None:
        write_json(self._marker, Marker(self._format))

    def raise_format(self) -> None:
        """Call it before adding launches or runs, so that an older release refuses what it would misread."""
        if self._format < NEWEST_FORMAT:
            self._format = NEWEST_FORMAT
            self._write_marker()

    @property
    def exists(self) -> bool:
        return self._marker.exists()

    @contextmanager
    def write_lock(self) -> Iterator[None]:
        """Wait for the store's lock, and make the store if it is new. Only a run's claim lets one write without it."""
        try:
            with ExitStack() as held:
                self._become_writer(held)
                self._read_marker()  # another launch may have made the store in the meantime
                if not self.exists:
                    self._write_marker()
                yield
        except Exception as error:
            if disks.has_filled(self.folder, error):
                raise self.full() from None
            raise

    def _become_writer(self, held: ExitStack) -> None:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            try:
                held.enter_context(self._lock().acquire(timeout=_QUIET_SECONDS))
            except Timeout:
                say(f"Waiting for another sdgbench, which is writing to {self.folder}.")
                held.enter_context(self._lock().acquire())
            become_holder(self._holder)
            held.callback(self._drop_holder)
        except OSError as error:
            raise InputError(f"cannot write to the store {self.folder}: {error.strerror}") from None

    def _drop_holder(self) -> None:
        """Where locks stay on their machine, the file keeps other machines out for as long as a launch runs here."""
        if not self.drivers():
            self._holder.unlink(missing_ok=True)

    def join(self) -> OwnDriver:
        """As a running launch. Needs the lock."""
        for driver in map(Driver, self._drivers.glob("[!.]*/")):
            if not driver.is_alive():
                driver.remove()
        return OwnDriver(self._drivers)

    def leave(self, driver: OwnDriver) -> None:
        driver.remove()
        with suppress(OSError), self._lock().acquire(timeout=1):  # or else whoever has the lock does it
            self._drop_holder()

    def drivers(self) -> list[Driver]:
        """The running launches. Those of a machine whose locks we cannot see are taken at their word."""
        found = list(map(Driver, sorted(self._drivers.glob("[!.]*/"))))
        return found if found and held_elsewhere(self._holder) else [each for each in found if each.is_alive()]

    def claimed(self) -> set[str]:
        """Ask before reading the records, since a run's results are stored before its claim is released."""
        return {run_id for driver in self.drivers() for run_id in driver.claims()}

    def in_use(self) -> set[str]:
        """The claimed runs, and those that a launch has yet to fine-tune."""
        parents = {run.spec.parent.id for driver in self.drivers() for run in driver.queued() if run.spec.parent}
        return self.claimed() | parents

    def tell_changed(self, run_ids: Collection[str], but: Driver | None = None) -> None:
        """Before changing these runs, so that no launch acts on what it read of them earlier. Needs the lock."""
        for driver in self.drivers():
            if but is None or driver.folder != but.folder:
                driver.changed.add(run_ids)

    def full(self) -> HaltError:
        return HaltError(
            f"the disk that holds {self.folder} is full. Nothing stored is lost: make room, perhaps with "
            "`sdgbench prune`, and the same command goes on from here."
        )

    def has_driver(self) -> bool:
        """Whether a launch is running, or another command is writing."""
        if self.drivers():
            return True
        if not self._holder.exists():
            return False
        try:
            with self._lock().acquire(timeout=0):
                return held_elsewhere(self._holder) is not None
        except OSError:  # a Timeout, or a store that we may only read, whose holder is then taken at its word
            return True

    def weights(self, run_id: str) -> Path:
        return self.folder / "weights" / f"{run_id}.safetensors"

    def weight_files(self) -> list[Path]:
        return list(self.folder.glob("weights/[!.]*.safetensors"))

    def averaged_weights(self) -> dict[str, dict[str, Path]]:
        """The files of the runs' weight averages, by run id and by the average's key."""
        found: dict[str, dict[str, Path]] = {}
        for path in sorted(self.folder.glob("weights/[!.]*.*.safetensors")):
            run_id, _, key = path.stem.partition(".")
            found.setdefault(run_id, {})[key] = path
        return found

    def checkpoint(self, run_id: str) -> Path:
        return self.folder / "checkpoints" / f"{run_id}.pt"

    def has_whole(self, path: Path) -> bool:
        """For a file that a launch can make again. Says once if it is damaged."""
        problem = checksums.problem_of(path)
        if problem and (problem != checksums.MISSING or self.listed_weights.entry(path).exists()):
            self.say_once(f"{path} {problem}, so it has to be made again.")
        return not problem

    def say_once(self, message: str) -> None:
        """A launch works out what is missing several times."""
        if message not in self._said:
            self._said.add(message)
            say(message)

    def layouts(self) -> list[Layout]:
        """Every variant that was launched and whose file is whole, the latest first."""
        return self.read_launches()[0]

    def read_launches(self) -> tuple[list[Layout], list[DamagedLaunch]]:
        whole, damaged = self._launches()
        return [launch.layout for launch in sorted(whole, key=lambda launch: -launch.number)], damaged

    def save_layouts(self, layouts: list[Layout]) -> list[Layout]:
        """Record a launch. Returns its layouts as stored, with the seeds of earlier launches."""
        whole, damaged = self._launches()
        earlier, lost = {launch.layout.variant: launch for launch in whole}, {d.error.path: d.error for d in damaged}
        first = 1 + max((launch.number for launch in earlier.values()), default=0)
        merged = [new.extending(earlier[new.variant].layout) if new.variant in earlier else new for new in layouts]
        self.raise_format()
        for number, layout in enumerate(merged, start=first):
            path = self.folder / "launches" / f"{layout.variant}.json"
            if path in lost:
                say(f"{path} {lost[path].problem}, so it is written again, with the seeds of this launch alone.")
            write_json(path, _Launch(number, datetime.now(UTC), layout.with_paths(self._relative)))
            self._listed_launches.add(path, safe_name(layout.sweep))
        return merged

    def pinned_data(self, dataset: str) -> dict[str, PinnedDomain]:
        return self._pins_in(self._pin_path(dataset))

    def pin_data(self, dataset: str, domains: dict[str, PinnedDomain]) -> None:
        """Pin what is new to the store."""
        pinned = self.pinned_data(dataset)
        joined = pinned | {name: pinned[name].joined(new) if name in pinned else new for name, new in domains.items()}
        if joined != pinned:
            write_json(self._pin_path(dataset), _Pins(joined))
        if domains:
            self._listed_pins.add(self._pin_path(dataset))

    def damaged_pins(self) -> list[DamagedError]:
        found = []
        for path in sorted({*self.folder.glob("datasets/[!.]*.json"), *self._listed_pins.owners()}):
            try:
                self._pins_in(path)
            except DamagedError as error:
                found.append(error)
        return found

    def _pins_in(self, path: Path) -> dict[str, PinnedDomain]:
        entry = self._listed_pins.entry(path)
        if not path.exists() and not entry.exists():
            return {}
        advice = (
            "It says which images the stored runs on that dataset used, so its tables cannot be run or reported. Put "
            f"back a copy. Or, if your data has not changed since, delete {_those(path, entry)}, and repeat `run`."
        )
        return read_json(path, _Pins, advice).domains

    def _pin_path(self, dataset: str) -> Path:
        return self.folder / "datasets" / f"{safe_name(dataset)}.json"

    def _launches(self) -> tuple[list[_Launch], list[DamagedLaunch]]:
        whole, damaged, owners = [], [], self._listed_launches.owners()
        # Copying from a Mac leaves `._name.json` files.
        for path in sorted({*self.folder.glob("launches/[!.]*.json"), *owners}):
            owner = owners.get(path, "")
            entry = self._listed_launches.entry(path, owner)
            advice = (
                f"It says which runs make {f'the table {owner}' if owner else 'one table'}, which cannot be reported "
                "without it. The runs are unharmed: repeat that table's `run` command with all its seeds, which writes "
                f"the file again. Or, to drop the table, delete {_those(path, entry)}."
            )
            try:
                launch = read_json(path, _Launch, advice)
                whole.append(replace(launch, layout=upgrade.layout(launch.layout).with_paths(self._absolute)))
            except DamagedError as error:
                damaged.append(DamagedLaunch(error, owner))
        return whole, damaged

    def _relative(self, path: str) -> str:
        """So that a project can be moved with its store. The leading dot tells a path from a shipped name."""
        return f"./{os.path.relpath(path, self.folder)}" if Path(path).is_absolute() else path

    def _absolute(self, stored: str) -> str:
        return str(absolute(stored, self.folder)) if stored.startswith("./") else stored

    def _lock(self) -> FileLock:
        return FileLock(self.folder / "driver.lock")


def _those(path: Path, entry: Path) -> str:
    """What has to be deleted for the store to forget a file."""
    return " and ".join(name for name, file in (("the file", path), (str(entry), entry)) if file.exists())


_adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)  # making one takes longer than reading a file


def read_json(path: Path, kind: type[T], advice: str) -> T:
    if problem := checksums.problem_of(path):
        raise DamagedError(path, problem, advice)
    try:
        return cast(T, _adapter(kind).validate_json(path.read_bytes()))
    except ValidationError as error:
        raise DamagedError(path, f"is damaged ({error.errors()[0]['msg']})", advice) from None


def write_json(path: Path, value: object) -> None:
    is_marker = isinstance(value, Marker)  # which users may have to write by hand
    content = _adapter(type(value)).dump_json(value, exclude_none=is_marker)
    with replacing(path) as partial:
        partial.write_bytes(content if is_marker else checksums.added_to_json(content))
