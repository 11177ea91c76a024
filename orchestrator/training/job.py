"""What a worker is given."""

import math
from dataclasses import dataclass, field
from pathlib import Path

from sdgbench.orchestrator.data.cache import Cache
from sdgbench.orchestrator.data.images import Fingerprint
from sdgbench.orchestrator.planning.plan import PlannedRun
from sdgbench.orchestrator.planning.plugins import Plugin
from sdgbench.orchestrator.training.device import can_compile


@dataclass(frozen=True)
class Job:
    run: PlannedRun
    from_weights: bool = False  # evaluate the run's stored weights, and train nothing


def average_name(run_id: str, key: str) -> str:
    """What stands for a run's id in the name of the file that has the weights of one of its averages."""
    return f"{run_id}.{key}"


@dataclass(frozen=True)
class WorkerConfig:
    """Where jobs run and find their inputs. None of it enters a run's id."""

    data: Path | None
    cache: Cache
    device: str = "cpu"
    weight_files: dict[str, Path] = field(default_factory=dict)  # by hub name or checksum
    fingerprints: dict[str, dict[str, dict[str, Fingerprint]]] = field(default_factory=dict)  # by dataset, domain, set
    plugins: tuple[Plugin, ...] = ()
    checkpoint_seconds: float = math.inf
    compile: str = "auto"
    deadline: float = math.inf  # by `time.monotonic`: the first step to end after it is saved, and the launch stops
    # The driver's, for other nodes to compare theirs with.
    versions: dict[str, str] = field(default_factory=dict)
    weight_sums: dict[str, str] = field(default_factory=dict)

    def compiles(self, run: PlannedRun) -> bool:
        """Compiling takes about a minute, which only a long run on a GPU earns back."""
        pays = self.device == "cuda" and run.scale == "paper"
        return self.compile == "on" or (self.compile == "auto" and pays and can_compile(self.device))
