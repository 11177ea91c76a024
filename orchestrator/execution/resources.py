"""What a trial asks for, and how many trials the nodes hold. Imports no Ray."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from sdgbench.orchestrator.errors import InputError, choose
from sdgbench.orchestrator.support import defaults
from sdgbench.orchestrator.support.wording import plural
from sdgbench.orchestrator.training.threads import allowed_threads


@dataclass(frozen=True)
class ResourceRequest:
    """As the user gave it."""

    address: str | None = None
    device: str = "auto"
    cpus_per_trial: int | None = None
    gpus_per_trial: float | None = None
    max_concurrent: int | None = None
    autoscale: bool = False
    retries: int = defaults.RETRIES
    stall_seconds: float = defaults.STALL_SECONDS
    executor: str = "ray"
    is_timed: bool = False  # a table shows training times, which sharing a GPU would lengthen

    def __post_init__(self) -> None:
        object.__setattr__(self, "device", choose("device", self.device, ["auto", "cpu", "cuda"]))
        object.__setattr__(self, "executor", choose("executor", self.executor, ["ray", "local"]))
        if self.is_local and self.address:
            raise InputError("--executor local trains in this process, so it cannot use the cluster at --address")
        if self.is_local and (self.max_concurrent or 1) > 1:
            raise InputError("--executor local trains one run at a time. Leave it out, or leave out --max-concurrent.")
        gpus = self.gpus_per_trial
        if gpus is not None and not (gpus == 0 or 0.01 <= gpus <= 1):
            raise InputError(f"--gpus-per-trial is {gpus:g}. One trial uses at most one GPU: give 0.01 to 1, or 0.")
        if gpus == 0 and self.device == "cuda":
            raise InputError("--device cuda asks for a GPU, and --gpus-per-trial 0 for none")
        if self.autoscale and not self.address:
            raise InputError("--autoscale describes a cluster, and needs its --address")

    @property
    def is_local(self) -> bool:
        return self.executor == "local"

    @property
    def most_at_once(self) -> int | None:
        return 1 if self.is_local else self.max_concurrent

    def device_for(self, share: "TrialResources") -> str:
        return "cuda" if share.gpus and self.device != "cpu" else "cpu"


@dataclass(frozen=True)
class Node:
    name: str
    cpus: int
    gpus: int
    id: str = ""


@dataclass(frozen=True)
class TrialResources:
    cpus: int
    gpus: float
    replicas: int = 1  # each holds that much

    def __str__(self) -> str:
        each = plural(self.cpus, "CPU") + (f" and {self.gpus:g} GPU" if self.gpus else "")
        return each if self.replicas == 1 else f"{self.replicas} times {each}"

    def slots(self, nodes: Sequence[Node]) -> int:
        """A share lies on one card, so 0.4 fits a card twice."""
        per_card = math.floor(1 / self.gpus + 1e-9) if self.gpus else 0
        fits = (min(node.cpus // self.cpus, node.gpus * per_card if self.gpus else node.cpus) for node in nodes)
        return sum(fits) // self.replicas


def this_machine() -> Node:
    import joblib  # a finished sweep does not wait for it

    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    return Node("this machine", int(joblib.cpu_count()), gpus)  # honours the limits of containers and job schedulers


def share_for(request: ResourceRequest, nodes: Sequence[Node]) -> TrialResources:
    """By default a CPU trial takes one core, and a GPU trial its card's share of the cores, for decoding.

    The local executor's one trial has every core that OMP_NUM_THREADS allows, and a whole card.
    """
    cards = [node for node in nodes if node.gpus]
    gpus = request.gpus_per_trial
    if gpus is None:
        if request.autoscale and request.device == "auto" and not cards:
            raise InputError("no node has a GPU yet, so --autoscale needs --device cuda or --device cpu")
        gpus = float(request.device == "cuda" or (request.device == "auto" and bool(cards)))
    cores = min((node.cpus // TrialResources(1, gpus).slots([node]) for node in cards if gpus and node.cpus), default=1)
    if request.is_local:
        cores, gpus = allowed_threads(nodes[0].cpus), float(gpus > 0)
    share = TrialResources(request.cpus_per_trial or cores, gpus)
    if share.slots(nodes) or request.autoscale:
        return share
    advice = " If the cluster grows on demand, say so with --autoscale." if request.address else ""
    if gpus and not cards:
        option = f"--gpus-per-trial {gpus:g}" if request.gpus_per_trial else "--device cuda"
        absence = "no node has one" if request.address else "PyTorch finds none here"
        raise InputError(f"{option} asks for a GPU, and {absence}. Use --device cpu.{advice}")
    largest = max(cards if gpus else nodes, key=lambda node: node.cpus)
    raise InputError(
        f"a trial of {share} is more than the {plural(largest.cpus, 'CPU')} of {largest.name}, "
        f"and fits no node.{advice}"
    )
