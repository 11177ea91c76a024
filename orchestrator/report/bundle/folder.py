"""A bundle's folder. It lists the files that it was given, so that bundling again touches no others."""

import filecmp
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from sdgbench.orchestrator.errors import FULL_DISK, InputError
from sdgbench.orchestrator.support.checksums import problem_of
from sdgbench.orchestrator.support.files import nearest_existing, replacing
from sdgbench.orchestrator.tracking.files.store_files import TRAIN_MARKER, Marker, write_json
from sdgbench.orchestrator.tracking.files.train_folder import TrainFolder
from sdgbench.orchestrator.tracking.upgrade import NEWEST_FORMAT

LISTING = "bundle.txt"


class BundleFolder(TrainFolder):
    def __init__(self, folder: Path) -> None:
        if folder.is_dir() and any(folder.glob("[!.]*")) and not (folder / LISTING).is_file():
            raise InputError(f"{folder} has files, and is no bundle. Give --out a new folder, or an earlier bundle.")
        super().__init__(folder)

    def listed(self) -> set[Path]:
        """A bundle may be someone else's, so a name that leads out of it does not count."""
        listing = self.folder / LISTING
        names = map(Path, listing.read_text(encoding="utf-8").splitlines() if listing.exists() else [])
        return {name for name in names if self.folder in (self.folder / name).resolve().parents}

    @contextmanager
    def replaced(self) -> Iterator[TrainFolder]:
        """Yield an empty folder, whose files become the bundle's if the block succeeds."""
        try:
            with TemporaryDirectory(prefix=".sdgbench-", dir=nearest_existing(self.folder)) as scratch:
                new = TrainFolder(Path(scratch))
                write_json(new.folder / TRAIN_MARKER, Marker(NEWEST_FORMAT))
                yield new
                self._take(new.folder)
        except OSError as error:
            cause = "its disk is full" if error.errno in FULL_DISK else error
            raise InputError(f"cannot write the bundle to {self.folder}: {cause}") from None

    def _take(self, new: Path) -> None:
        """If this is cut short, the same command completes it. A run's record comes first, and goes last."""
        old, files = self.listed(), {path.relative_to(new) for path in new.rglob("*") if path.is_file()}
        self._list(old | files)
        for name in sorted(files, key=lambda name: len(name.parts)):
            if not _is_same(new / name, self.folder / name):
                (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
                (new / name).replace(self.folder / name)
        for name in sorted(old - files, key=lambda name: -len(name.parts)):
            (self.folder / name).unlink(missing_ok=True)
            with suppress(OSError):  # at the first folder that has other files
                for parent in name.parents[:-1]:
                    (self.folder / parent).rmdir()
        self._list(files)

    def _list(self, files: set[Path]) -> None:
        with replacing(self.folder / LISTING) as partial:
            partial.write_text("".join(f"{name.as_posix()}\n" for name in sorted(files)), encoding="utf-8")


def _is_same(new: Path, old: Path) -> bool:
    if not old.is_file():
        return False
    if new.parent.name == "launches":  # each has the time of its writing
        with suppress(ValueError, KeyError):
            first, second = (json.loads(path.read_bytes()) for path in (new, old))
            return not problem_of(old) and all(first[key] == second[key] for key in ("number", "layout"))
    return filecmp.cmp(new, old, shallow=False)
