"""Which files a store should have. A checksum cannot tell that its file is gone, nor whose a damaged file was."""

from pathlib import Path


class Inventory:
    """Of one folder. Each entry is an empty file `inventory/<folder>/<name>@<owner>`, so none can be damaged.

    A file is listed after it is written, and taken off before it is deleted. Format 1 may list none.
    """

    def __init__(self, folder: Path) -> None:
        self._folder, self._entries = folder, folder.parent / "inventory" / folder.name

    def owners(self) -> dict[Path, str]:
        """The listed files, each with the run or the sweep that it belongs to."""
        names = (entry.name.rpartition("@") for entry in self._entries.glob("[!.]*@*"))
        return {self._folder / name: owner for name, _, owner in names}

    def entry(self, path: Path, owner: str = "") -> Path:
        return self._entries / f"{path.name}@{owner}"

    def add(self, path: Path, owner: str = "") -> None:
        self._entries.mkdir(parents=True, exist_ok=True)
        self.entry(path, owner).touch()

    def remove(self, path: Path, owner: str = "") -> None:
        self.entry(path, owner).unlink(missing_ok=True)
