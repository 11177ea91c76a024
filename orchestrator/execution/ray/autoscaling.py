"""A cluster whose nodes come and go while a launch gets ready."""

import time
from collections.abc import Sequence

import ray

from sdgbench.orchestrator.errors import HaltError
from sdgbench.orchestrator.execution.ray.connection import live_nodes
from sdgbench.orchestrator.execution.resources import Node, ResourceRequest, TrialResources, share_for
from sdgbench.orchestrator.support.console import say


def nodes_now(
    request: ResourceRequest, share: TrialResources, earlier: Sequence[Node]
) -> tuple[list[Node], TrialResources]:
    """The nodes and a trial's share, which was worked out for the `earlier` ones before the data was read."""
    if not share.gpus or request.cpus_per_trial or any(node.gpus for node in earlier):
        return live_nodes(), share
    say("Waiting for a node with a GPU, to learn how many cores a trial gets.")
    demand = ray.util.placement_group([{"CPU": 1, "GPU": share.gpus}])  # which the autoscaler sees
    deadline = time.monotonic() + request.stall_seconds
    try:
        while not share.slots(nodes := live_nodes()):
            if time.monotonic() > deadline:
                raise HaltError(f"for {request.stall_seconds:g} s, no node of the cluster has had a GPU for a trial.")
            time.sleep(1)
    finally:
        ray.util.remove_placement_group(demand)
    return nodes, share_for(request, nodes)
