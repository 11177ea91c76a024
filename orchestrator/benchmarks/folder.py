"""A user's own dataset."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from sdgbench.orchestrator.benchmarks.base import NO_LISTS
from sdgbench.orchestrator.benchmarks.domainbed import Protocol
from sdgbench.orchestrator.benchmarks.own_data import (
    TAKEN_NAMES,
    Label,
    OwnData,
    domain_name,
    refuse_other_spellings,
    unsplit_domain,
)
from sdgbench.orchestrator.data import class_level as levels
from sdgbench.orchestrator.data import folders
from sdgbench.orchestrator.data.class_names import class_key, distinct, folded
from sdgbench.orchestrator.data.images import Domain
from sdgbench.orchestrator.data.own_images import own_images
from sdgbench.orchestrator.errors import InputError


class Folder(OwnData):
    """Your images as `<path>/<domain>/<class>/<image>`, with PACS's recipes and tables.

    Args:
        path: The folder that holds the domains.
        label: The dataset's name in the store, which is part of a run's id. `none` means the folder's name.
        class_level: How many folders below a domain the classes lie. With `none`, they lie directly in it, and a tree
            that looks otherwise is refused.
    """

    name = "folder"
    outside_id = ("path", "class_level")  # they find the data, which the store knows by its fingerprints

    def __init__(
        self,
        *,
        path: Path,
        label: Label = None,
        class_level: Annotated[int, Field(ge=1, le=20)] | None = None,
        protocol: Protocol = "own",
    ) -> None:
        path = Path(path)
        self._class_level = class_level
        self.title = label or path.name
        try:
            found = folders.class_folders(path, domain_name)
            self._folders = {name: folder for name, folder in sorted(found.items()) if _is_domain(folder)}
        except OSError as error:
            raise InputError(f"cannot read the dataset folder {error.filename}: {error.strerror}") from None
        if len(self._folders) < 2:
            raise InputError(f"{path} needs two or more domains, each as <domain>/<class>/<image>")
        if taken := self._folders.keys() & TAKEN_NAMES:
            raise InputError(f"the name of the domain {self._folders[min(taken)]} is taken by a score. Rename it.")
        self.domains = {name: " ".join(folder.name.split()) for name, folder in self._folders.items()}

    @classmethod
    def simplify(cls, settings: dict[str, Any]) -> dict[str, Any]:
        return settings | {"label": settings["label"] or Path(settings["path"]).name}

    @cached_property
    def sources(self) -> Mapping[str, int]:  # type: ignore[override]
        return {name: sum(1 for _ in folders.image_names(folder)) * 9 // 10 for name, folder in self._folders.items()}

    @cached_property
    def classes(self) -> Sequence[str]:  # type: ignore[override]
        parents = [parent for parents in self._class_parents.values() for parent in parents]
        if self._class_level is None:
            levels.refuse_other_levels(parents)
        by_domain = {
            str(self._folders[domain]): [item for parent in own for item in levels.with_images(parent).items()]
            for domain, own in self._class_parents.items()
        }
        refuse_other_spellings({domain: dict(own) for domain, own in by_domain.items()})
        classes = [folded(name) for name in distinct(folder.name for own in by_domain.values() for _, folder in own)]
        if len(classes) < 2:
            raise InputError(
                f"{parents[0]} has only one class, {classes[0]!r}, so every score would be 100. {levels.LEVEL_ADVICE}"
            )
        return classes

    @cached_property
    def _class_parents(self) -> dict[str, list[Path]]:
        return {name: levels.class_parents(folder, self._class_level) for name, folder in self._folders.items()}

    def read_whole(self, data: Path, domain: str) -> Domain:
        found = self.read(data, domain)
        return Domain({"all": found.sets["test"]}, found.layout, [note for note in found.notes if note != NO_LISTS])

    def read(self, data: Path, domain: str) -> Domain:
        files = folders.class_files(self._folders[domain], self.classes, class_key, self._class_parents[domain])
        by_path = np.argsort(files.names)  # as a manifest's rows are
        present = own_images(files.subset(by_path[np.argsort(files.labels[by_path], kind="stable")]))
        return unsplit_domain(present, f"class folders in {present.root}", self.depth_notes(domain, present))


def _is_domain(folder: Path) -> bool:
    """A folder without subfolders is a stray. One that is only nearly a domain must not drop out of the averages."""
    filled = levels.with_images(folder)
    if folders.subfolders(folder) and not filled:
        raise InputError(f"{folder} has subfolders but no images in them. Fill it, or move it away.")
    return bool(filled)
