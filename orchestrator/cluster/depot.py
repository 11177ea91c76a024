"""Weights travel through an actor on the driver's node, so workers need no access to the store."""

from pathlib import Path
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from orchestrator.files import replacing


class Depot:
    def __init__(self, paths: dict[str, Path]) -> None:
        self._paths = paths

    def put(self, run_id: str, weights: bytes) -> None:
        with replacing(self._paths[run_id]) as partial:
            partial.write_bytes(weights)

    def get(self, run_id: str) -> bytes:
        return self._paths[run_id].read_bytes()


def start_depot(paths: dict[str, Path]) -> Any:
    """An actor handle. `paths` says where each run's weights lie."""
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    return ray.remote(Depot).options(num_cpus=0, max_restarts=-1, scheduling_strategy=here).remote(paths)
