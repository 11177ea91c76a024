"""A user's own dataset."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from sdgbench.orchestrator.benchmarks.base import AVERAGE, NO_LISTS
from sdgbench.orchestrator.benchmarks.class_folders import Transfer, split_sets
from sdgbench.orchestrator.data import folders
from sdgbench.orchestrator.data.images import Domain
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.evaluation.scores import SOURCE_VAL, TARGET_MEAN


class Folder(Transfer):
    """Your images as <path>/<domain>/<class>/<image>, with PACS's recipes and tables."""

    name = "folder"
    outside_id = ("path",)
    needs_data = False

    def __init__(self, *, path: Path, label: Annotated[str, Field(min_length=1, max_length=200)] | None = None) -> None:
        path = Path(path)
        self.title = label or path.name
        try:
            found = folders.class_folders(path, _domain_name)
            self._folders = {name: folder for name, folder in sorted(found.items()) if _is_domain(folder)}
        except OSError as error:
            raise InputError(f"cannot read the dataset folder {error.filename}: {error.strerror}") from None
        if len(self._folders) < 2:
            raise InputError(f"{path} needs two or more domains, each as <domain>/<class>/<image>")
        if taken := self._folders.keys() & {SOURCE_VAL, TARGET_MEAN, AVERAGE.lower()}:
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
        return sorted({name for folder in self._folders.values() for name in _class_folders(folder)})

    def describe_columns(self) -> str:
        domains = ", ".join(self.domains.values())
        return f"{len(self.classes)} classes in the domains {domains}. {super().describe_columns()}"

    def read(self, data: Path, domain: str) -> Domain:
        present = folders.class_files(self._folders[domain], self.classes, _class_name)
        folders.refuse_missing_classes(present, self.classes, self.classes)
        return Domain(
            split_sets(present, *folders.split_90_10(present)), f"class folders in {present.root}", [NO_LISTS]
        )


def _is_domain(folder: Path) -> bool:
    """A folder without subfolders is a stray. One that is only nearly a domain must not drop out of the averages."""
    classes = set(_class_folders(folder))
    if folders.subfolders(folder) and not classes:
        raise InputError(f"{folder} has subfolders but no images in them. Fill it, or move it away.")
    if "train" in classes and classes <= {"train", "val", "valid", "validation", "crossval", "test"}:
        raise InputError(f"{folder} holds splits where classes belong. The layout is <domain>/<class>/<image>.")
    return bool(classes)


def _class_folders(domain: Path) -> list[str]:
    found = folders.class_folders(domain, _class_name)
    return [name for name, folder in found.items() if any(folders.image_names(folder))]


def _class_name(name: str) -> str:
    # Punctuation is kept, since it may be all that tells `1-11` from `11-1`. macOS decomposes accents.
    return unicodedata.normalize("NFC", name).casefold()


def _domain_name(name: str) -> str:
    """A name that is safe in MLflow's metric keys and in `--only`."""
    return re.sub(r"[^\w-]+", "_", _class_name(name))
