"""A trial with several replicas. Each is an actor in the trial's placement group, and the trial passes on their events.

The trial itself computes nothing. So when one replica fails, it can end the others, wherever they are stuck.
"""

import os
import queue
import threading
import time
import uuid
from collections.abc import Iterator, Sequence
from datetime import timedelta
from functools import partial
from typing import Any

import psutil
import ray
import torch.distributed as dist
from ray.exceptions import RayError
from ray.experimental import internal_kv
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy
from torch._C._distributed_c10d import Store

from sdgbench.orchestrator.execution.executor import RunFiles, job_events
from sdgbench.orchestrator.execution.failure import failure
from sdgbench.orchestrator.execution.queue import Attempt
from sdgbench.orchestrator.execution.ray.worker import Flush, Tell, work
from sdgbench.orchestrator.training import readiness
from sdgbench.orchestrator.training.distributed import as_replica
from sdgbench.orchestrator.training.events import LAST_EVENTS, Event, Finished
from sdgbench.orchestrator.training.follower import follow
from sdgbench.orchestrator.training.job import WorkerConfig

# The others wait while the first one evaluates. A real stall is found by --stall-timeout.
_PATIENCE = timedelta(days=7)


def lead_replicas(
    attempt: Attempt, worker: WorkerConfig, files: RunFiles, tell: Tell, heartbeat_seconds: float
) -> None:
    share, meeting = attempt.share, f"sdgbench/{uuid.uuid4().hex}/"
    group, replicas = ray.util.get_current_placement_group(), []
    assert group
    try:
        for rank in range(share.replicas):
            place = PlacementGroupSchedulingStrategy(group, rank)
            actor: Any = ray.remote(num_cpus=share.cpus, num_gpus=share.gpus, scheduling_strategy=place)(_Replica)
            replicas.append(actor.remote(attempt, worker, files, rank, meeting, heartbeat_seconds))
        tell(_last_event(replicas, tell))
    finally:
        for replica in replicas:
            ray.kill(replica)
        internal_kv._internal_kv_del(meeting, del_by_prefix=True)


def _last_event(replicas: Sequence[Any], tell: Tell) -> Event:
    """The first one's result, once all have finished, or else the first bad end. Earlier events are told."""
    asked = {replica.next_event.remote(): rank for rank, replica in enumerate(replicas)}
    finished: dict[int, Event] = {}
    while asked:
        (answer,), _ = ray.wait(list(asked))
        rank = asked.pop(answer)
        try:
            event: Event | None = ray.get(answer)
        except RayError as error:
            return failure(error)
        if isinstance(event, Finished):
            finished[rank] = event
        elif isinstance(event, LAST_EVENTS):
            return event
        else:
            tell(event)
            asked[replicas[rank].next_event.remote()] = rank
    return finished[0]


class _Replica:
    def __init__(
        self, attempt: Attempt, worker: WorkerConfig, files: RunFiles, rank: int, meeting: str, heartbeat_seconds: float
    ) -> None:
        self._told: queue.Queue[Event | None] = queue.Queue()
        self._has_told = False
        events = partial(_replica_events, attempt, files, rank, meeting)
        arguments = events, worker, attempt.share.cpus, self._tell, heartbeat_seconds, f"_replica-{rank + 1}"
        threading.Thread(target=work, args=arguments, daemon=True).start()

    def next_event(self) -> Event | None:
        """Asking for one says that the one before is stored."""
        if self._has_told:
            self._told.task_done()
        self._has_told = True
        return self._told.get()

    def _tell(self, event: Event | None) -> None:
        self._told.put(event)
        self._told.join()


def _replica_events(
    attempt: Attempt, files: RunFiles, rank: int, meeting: str, worker: WorkerConfig, flush: Flush
) -> Iterator[Event]:
    readiness.require(attempt.job, worker)
    # Left to itself, gloo would listen wherever this machine's name resolves to.
    ip = ray.util.get_node_ip_address()
    for interface, addresses in psutil.net_if_addrs().items():
        if ip in (each.address for each in addresses):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
            os.environ.setdefault("NCCL_SOCKET_IFNAME", f"={interface}")
    backend, store = "cpu:gloo,cuda:nccl" if worker.device == "cuda" else "gloo", _RayStore(meeting)
    dist.init_process_group(backend, store=store, rank=rank, world_size=attempt.share.replicas, timeout=_PATIENCE)
    _STORES.append(store)
    with as_replica(dist.group.WORLD):
        yield from follow(attempt.job.run, worker) if rank else job_events(attempt.job, worker, files, flush)


class _RayStore(Store):
    """Where replicas learn each other's addresses. Torch's own would open a port to anyone, and ask a name server."""

    def __init__(self, prefix: str) -> None:
        super().__init__()
        self._prefix = prefix

    def set(self, key: str, value: str | bytes) -> None:
        internal_kv._internal_kv_put(self._prefix + key, value)

    def get(self, key: str) -> bytes:
        self.wait([key])
        return bytes(internal_kv._internal_kv_get(self._prefix + key))

    def check(self, keys: list[str]) -> bool:
        return all(internal_kv._internal_kv_exists(self._prefix + key) for key in keys)

    def wait(self, keys: list[str], timeout: timedelta | None = None) -> None:
        while not self.check(keys):
            time.sleep(0.05)


_STORES: list[_RayStore] = []  # torch's own threads may use one for as long as the process lives
