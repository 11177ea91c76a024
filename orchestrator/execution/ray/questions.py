"""Calling one function on each node, for `doctor`."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from sdgbench.orchestrator.execution.failure import failure
from sdgbench.orchestrator.execution.resources import Node

T = TypeVar("T")
_PATIENCE = 600  # seconds


def ask_nodes(nodes: Sequence[Node], function: Callable[..., T], *arguments: object) -> dict[Node, T | str]:
    """Each node's answer, or the text of its error. It takes no CPU, so a busy node answers too."""
    task = ray.remote(num_cpus=0, max_calls=1, max_retries=0)(lambda: function(*arguments))
    asked = {
        node: task.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node.id, soft=False)).remote()
        for node in nodes
    }
    ready, _ = ray.wait(list(asked.values()), num_returns=len(asked), timeout=_PATIENCE)
    answers: dict[Node, T | str] = {}
    for node, answer in asked.items():
        try:
            answers[node] = ray.get(answer) if answer in ready else f"It gave no answer in {_PATIENCE} s."
        except RayError as error:
            answers[node] = failure(error).error
    return answers
