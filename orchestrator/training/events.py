"""What a run tells the driver."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Started:
    environment: dict[str, str]  # versions, hardware and precision
    trains: bool = True  # or only evaluates


@dataclass(frozen=True)
class Progress:
    step: int
    total: int
    metrics: dict[str, float]


@dataclass(frozen=True)
class Picture:
    path: str  # among the run's artifacts
    png: bytes = field(repr=False)


@dataclass(frozen=True)
class Finished:
    step: int
    metrics: dict[str, float]
    weights: bytes | None = field(default=None, repr=False)  # as safetensors


@dataclass(frozen=True)
class Diverged:
    """A loss or a prediction was not finite by this step. That is a result, not a failure."""

    step: int


@dataclass(frozen=True)
class Failed:
    error: str
    traceback: str


Event = Started | Progress | Picture | Finished | Diverged | Failed
