"""Weights and checkpoints travel through an actor on the driver's node, so workers need no access to the store."""

import copy
import os
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO, Self

import numpy as np
import ray
from numpy.typing import NDArray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from sdgbench.orchestrator.execution.executor import Key
from sdgbench.orchestrator.support import heartbeat

_CHUNK = 48 * 2**20  # a checkpoint with generated images can be larger than Ray's object store
_AT_ONCE = 8  # calls, so that a file that is being synced to disk holds up no other

# Each has a file of its own until it is committed, as a worker given up for dead may still send.
Upload = tuple[Key, str]


class _FileServer:
    def __init__(self, paths: dict[Key, Path]) -> None:
        self._paths = paths
        self._uploads: dict[Key, Path] = {}  # the latest of each; the next launch clears away any that it loses

    def can_write(self, folder: Path) -> bool:
        return os.access(folder, os.W_OK)

    def write(self, upload: Upload, offset: int, chunk: NDArray[np.uint8]) -> None:
        key, partial = upload[0], self._partial(upload)
        if offset == 0:
            partial.parent.mkdir(exist_ok=True)
            self._uploads.get(key, partial).unlink(missing_ok=True)
            self._uploads[key] = partial
        try:
            with partial.open("rb+" if offset else "wb") as file:
                file.seek(offset)
                file.write(chunk.data)
        except OSError:
            partial.unlink(missing_ok=True)
            raise

    def commit(self, uploads: Sequence[Upload]) -> None:
        try:
            for upload in uploads:
                with self._partial(upload).open("rb+") as file:
                    os.fsync(file.fileno())
                self._partial(upload).replace(self._paths[upload[0]])
        finally:
            for upload in uploads:
                self._partial(upload).unlink(missing_ok=True)

    def _partial(self, upload: Upload) -> Path:
        path = self._paths[upload[0]]
        return path.with_name(f"{path.name}.{upload[1]}.partial")

    def read(self, key: Key, offset: int) -> bytes:
        with self._paths[key].open("rb") as file:
            file.seek(offset)
            return file.read(_CHUNK)

    def has(self, key: Key) -> bool:
        return self._paths[key].exists()


class RemoteRunFiles:
    """Made by the driver, and handed to the workers."""

    def __init__(self, paths: dict[Key, Path]) -> None:
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        options = {"num_cpus": 0, "max_restarts": -1, "max_task_retries": 2, "scheduling_strategy": here}
        self._server: Any = ray.remote(_FileServer).options(**options, max_concurrency=_AT_ONCE).remote(paths)
        self._left: list[Upload] | None = None

    def leaving_weights_in(self, uploads: list[Upload]) -> Self:
        """A copy that only sends new weights. The driver commits them, while the worker starts its next run."""
        own = copy.copy(self)
        own._left = uploads
        return own

    def commit(self, uploads: Sequence[Upload]) -> Any:
        """Returns Ray's future, which is done when the files are on disk under their names."""
        return self._server.commit.remote(uploads)

    def can_write(self, folder: Path) -> bool:
        return bool(ray.get(self._server.can_write.remote(folder)))

    def has(self, key: Key) -> bool:
        return bool(ray.get(self._server.has.remote(key)))

    def put(self, key: Key, source: BinaryIO) -> None:
        upload, offset = (key, uuid.uuid4().hex[:8]), 0
        while chunk := source.read(_CHUNK):
            # Ray would copy `bytes` out of its shared memory, and does not copy an array.
            ray.get(self._server.write.remote(upload, offset, np.frombuffer(chunk, np.uint8)))
            offset += len(chunk)
            heartbeat.beat()
        if self._left is not None and key[0] == "new weights":
            self._left.append(upload)
        else:
            ray.get(self.commit([upload]))

    def get(self, key: Key, target: BinaryIO) -> None:
        while chunk := ray.get(self._server.read.remote(key, target.tell())):
            target.write(chunk)
            heartbeat.beat()
