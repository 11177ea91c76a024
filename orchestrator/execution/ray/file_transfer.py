"""Weights and checkpoints travel through an actor on the driver's node, so workers need no access to the store."""

import os
import uuid
from pathlib import Path
from typing import Any, BinaryIO

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from sdgbench.orchestrator.execution.executor import Key
from sdgbench.orchestrator.support import heartbeat

_CHUNK = 32 * 2**20  # a checkpoint with generated images can be larger than Ray's object store


class _FileServer:
    def __init__(self, paths: dict[Key, Path]) -> None:
        self._paths = paths
        self._uploads: dict[Key, Path] = {}  # the latest of each; the next launch clears away any that it loses

    def can_write(self, folder: Path) -> bool:
        return os.access(folder, os.W_OK)

    def write(self, key: Key, upload: str, offset: int, chunk: bytes) -> None:
        """An empty chunk ends the file. Each upload has its own, as a worker given up for dead may still send."""
        path = self._paths[key]
        partial = path.with_name(f"{path.name}.{upload}.partial")
        if offset == 0:
            path.parent.mkdir(exist_ok=True)
            self._uploads.get(key, partial).unlink(missing_ok=True)
            self._uploads[key] = partial
        try:
            with partial.open("rb+" if offset else "wb") as file:
                file.seek(offset)
                file.write(chunk)
                if not chunk:
                    os.fsync(file.fileno())
            if not chunk:
                partial.replace(path)
        except OSError:
            partial.unlink(missing_ok=True)
            raise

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
        self._server: Any = ray.remote(_FileServer).options(**options).remote(paths)

    def can_write(self, folder: Path) -> bool:
        return bool(ray.get(self._server.can_write.remote(folder)))

    def has(self, key: Key) -> bool:
        return bool(ray.get(self._server.has.remote(key)))

    def put(self, key: Key, source: BinaryIO) -> None:
        upload = uuid.uuid4().hex[:8]
        while True:
            offset, chunk = source.tell(), source.read(_CHUNK)
            ray.get(self._server.write.remote(key, upload, offset, chunk))
            if not chunk:
                return
            heartbeat.beat()

    def get(self, key: Key, target: BinaryIO) -> None:
        while chunk := ray.get(self._server.read.remote(key, target.tell())):
            target.write(chunk)
            heartbeat.beat()
