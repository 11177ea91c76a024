"""What a worker is given."""

from dataclasses import dataclass, field
from pathlib import Path

from orchestrator.data.cache import Cache
from orchestrator.data.images import Fingerprint
from orchestrator.planning.plan import PlannedRun


@dataclass(frozen=True)
class Job:
    run: PlannedRun
    from_weights: bool = False  # evaluate the run's stored weights, and train nothing


@dataclass(frozen=True)
class Site:
    """Where jobs run and find their inputs. None of it enters a run's id."""

    data: Path | None
    cache: Cache
    device: str = "cpu"
    weight_files: dict[str, Path] = field(default_factory=dict)  # by hub name or checksum
    fingerprints: dict[str, dict[str, dict[str, Fingerprint]]] = field(default_factory=dict)  # by dataset, domain, set


@dataclass(frozen=True)
class Resources:
    cpus: int
    gpus: int  # 0 for CPU trials; otherwise each trial takes one
    cpus_per_trial: int

    @property
    def slots(self) -> int:
        by_cpu = self.cpus // self.cpus_per_trial
        return min(by_cpu, self.gpus) if self.gpus else by_cpu
