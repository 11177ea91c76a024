"""What a worker is given."""

from dataclasses import dataclass, field
from pathlib import Path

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
    cache: Path
    device: str = "cpu"
    weight_files: dict[str, Path] = field(default_factory=dict)  # by hub name or checksum
    fingerprints: dict[str, dict[str, Fingerprint]] = field(default_factory=dict)  # expected, by benchmark
