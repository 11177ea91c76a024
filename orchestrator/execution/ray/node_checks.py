"""Checking, before anything trains, that every node can train what the driver planned."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import ray
from ray.exceptions import NodeDiedError, RayError, TaskUnschedulableError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.execution.failure import failure
from sdgbench.orchestrator.execution.resources import Node
from sdgbench.orchestrator.support.console import say
from sdgbench.orchestrator.training import readiness
from sdgbench.orchestrator.training.job import Job, WorkerConfig


def check_nodes(nodes: Sequence[Node], jobs: Sequence[Job], worker: WorkerConfig) -> None:
    names = list(worker.versions)

    # Nested, so that it travels as code and runs where our packages cannot even be imported.
    def versions() -> dict[str, str]:
        from importlib.metadata import distributions

        return {name: d.version.partition("+")[0] for name in names for d in list(distributions(name=name))[:1]}

    problems = _ask(
        {node: _on(node, versions) for node in nodes}, lambda v: readiness.other_versions(v, worker.versions)
    )
    shared = ray.put(list(jobs))
    asked = {
        node: _on(node, readiness.problems, shared, replace(worker, cache=replace(worker.cache, workers=node.cpus)))
        for node in nodes
        if problems.get(node) == []
    }
    problems |= _ask(asked, list)
    if lines := [f"{node.name}: {problem}" for node, found in problems.items() for problem in found]:
        raise InputError("\n  ".join(["not every node can train these runs:", *lines]))


def _on(node: Node, function: Callable[..., object], *arguments: object) -> Any:
    """Takes no CPU, so it runs on a busy node too, and its process ends with it."""
    there = NodeAffinitySchedulingStrategy(node.id, soft=False)
    return ray.remote(num_cpus=0, max_calls=1)(function).options(scheduling_strategy=there).remote(*arguments)


def _ask(answers: dict[Node, Any], problems_in: Callable[[Any], list[str]]) -> dict[Node, list[str]]:
    """Without the nodes that have gone, as an autoscaler's idle ones do."""
    problems = {}
    for node, answer in answers.items():
        try:
            problems[node] = problems_in(ray.get(answer))
        except (NodeDiedError, TaskUnschedulableError):
            say(f"The {node.name} has left the cluster, so it is not checked.")
        except RayError as error:
            problems[node] = [failure(error).error]
    return problems
