"""A store: a folder of files, and the MLflow database or server that has its scores. See docs/reference/store.md."""

import uuid
from dataclasses import dataclass
from pathlib import Path

from sdgbench.orchestrator.errors import InputError, nearest
from sdgbench.orchestrator.spec import RunSpec
from sdgbench.orchestrator.support.files import safe_name
from sdgbench.orchestrator.tracking.files.store_files import (
    STORE_MARKER,
    TRAIN_MARKER,
    Marker,
    StoreFiles,
    read_json,
    write_json,
)
from sdgbench.orchestrator.tracking.mlflow.address import Address
from sdgbench.orchestrator.tracking.upgrade import NEWEST_FORMAT

TAG = "sdgbench."  # what the names of our tags in MLflow start with


@dataclass(frozen=True)
class _Marker(Marker):
    tracking_uri: str | None = None
    id: str | None = None  # tells its experiments from those of other stores at that address


class Store(StoreFiles):
    marker_name = STORE_MARKER
    marker_advice = (
        "The store cannot be opened without it. Put back a copy, or if the store has an mlflow.db, "
        f'write {{"format": {NEWEST_FORMAT}}} to it.'
    )

    def __init__(self, folder: Path, tracking_uri: str | None = None) -> None:
        super().__init__(folder)
        self.database = self.folder / "mlflow.db"
        self.artifacts = self.folder / "artifacts"
        if not self.exists and (self.folder / TRAIN_MARKER).exists():
            raise InputError(f"`train` wrote {self.folder}, which is no store. `sdgbench merge` takes it into one.")
        if not self.exists and self.database.exists():
            raise InputError(
                f"{self.folder} holds an mlflow.db but no store.json, so it is not an sdgbench store. If it is one, "
                f'write {{"format": {NEWEST_FORMAT}}} to {self._marker}.'
            )
        self._given = Address.parse(tracking_uri) if tracking_uri else None
        self._read_marker()

    def _read_marker(self) -> None:
        super()._read_marker()  # first, since a newer format's marker may have another shape
        marker = read_json(self._marker, _Marker, self.marker_advice) if self.exists else _Marker(self._format)
        embedded = Address.of_file(self.database)
        remembered = Address.parse(marker.tracking_uri) if marker.tracking_uri else embedded
        self.address = self._given or remembered
        self.remembered = remembered.public
        self.is_embedded = self.address == embedded
        self.id = None if self.is_embedded else marker.id or uuid.uuid4().hex[:12]

    @property
    def is_redirected(self) -> bool:
        """Launched at one address and now given another, which is right only if the runs have moved there."""
        return self.address.public != self.remembered and any(self.folder.glob("launches/*.json"))

    def remember_address(self) -> None:
        if self.address.public != self.remembered or not self.exists:
            self._write_marker()

    def _write_marker(self) -> None:
        write_json(self._marker, _Marker(self._format, None if self.is_embedded else self.address.public, self.id))
        self.remembered = self.address.public

    @classmethod
    def existing(cls, folder: Path, tracking_uri: str | None = None) -> "Store":
        store = cls(folder, tracking_uri)
        if not store.exists:
            others = [str(marker.parent) for marker in store.folder.parent.glob("*/store.json")]
            guess = nearest(str(store.folder), others)
            hint = f"Did you mean {guess}?" if guess else "`sdgbench run` makes one; --store names another."
            raise InputError(f"there is no store at {store.folder}. {hint}")
        return store

    def artifact_root(self, dataset: str) -> str:
        return (self.artifacts / safe_name(dataset)).as_uri()

    def artifacts_folder(self, spec: RunSpec, mlflow_id: str) -> Path | None:
        """Not where MLflow remembers it, since the store may have moved."""
        return None if self.address.is_server else self.artifacts / safe_name(spec.dataset) / mlflow_id / "artifacts"
