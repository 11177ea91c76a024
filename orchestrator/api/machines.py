"""`doctor` and `node`. Each imports only what it needs: a node needs no torch, and `doctor` no Ray."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from sdgbench.orchestrator.support.files import absolute

if TYPE_CHECKING:
    from sdgbench.orchestrator.api.plans import Plan
    from sdgbench.orchestrator.launch.doctor import Section


def examine(plan: "Plan", store: Path, cache: Path, address: str | None) -> Iterator["Section"]:
    from sdgbench.orchestrator.launch import doctor

    return doctor.examine(plan.planned, absolute(store), absolute(cache), address)


def serve_node(head: str | None, ip: str, port: int, cpus: int | None, gpus: int | None) -> None:
    from sdgbench.orchestrator.execution.ray.node import serve

    serve(head, ip, port, cpus, gpus)
