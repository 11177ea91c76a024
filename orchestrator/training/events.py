"""What a run tells the driver."""

from dataclasses import dataclass, field
from typing import Literal

Lack = Literal["gpu memory", "a card of its own", "room in the store"]

SHARED_GPU = "hardware.shared_gpu"  # whether other trials may have slowed the run down
GPU_MEMORY = "speed/gpu_memory_share"  # the metric for a run's peak, as a share of its card
OUTPUT_FOLDER = "output"  # among a run's artifacts


@dataclass(frozen=True)
class Started:
    environment: dict[str, str]  # versions, hardware and precision
    trains: bool = True  # or only evaluates


@dataclass(frozen=True)
class Resumed:
    step: int
    precisions: list[str]  # of this attempt and those before the checkpoint


@dataclass(frozen=True)
class Restarted:
    """The run had a checkpoint, and could not use it."""

    reason: str


@dataclass(frozen=True)
class Uncompiled:
    """The run was to be compiled, and goes on without."""

    reason: str


@dataclass(frozen=True)
class Saved:
    """The checkpoint file now holds this step, and every event up to it has been told."""

    step: int


@dataclass(frozen=True)
class Progress:
    step: int
    total: int
    metrics: dict[str, float]
    done: float | None = None  # the share of the run's cost, where steps may differ in theirs


@dataclass(frozen=True)
class Reports:
    """Those that gathered on one of Ray's workers. They travel and are stored as one, which costs far less."""

    each: list[Progress]


@dataclass(frozen=True)
class Rung:
    """A candidate's validation scores at a point where it may be stopped early. If this is stored, it went on."""

    step: int
    rung: int
    scores: dict[str, float]  # by the key of each of its groups


@dataclass(frozen=True)
class Stopped:
    """The executor ended the run at this rung, since other candidates did better."""

    step: int
    rung: int
    scores: dict[str, float]


@dataclass(frozen=True)
class Picture:
    path: str  # among the run's artifacts
    png: bytes = field(repr=False)


@dataclass(frozen=True)
class Exhibited:
    name: str
    npz: bytes = field(repr=False)


@dataclass(frozen=True)
class Printed:
    """All that one attempt has printed so far."""

    name: str
    text: bytes = field(repr=False)

    @property
    def path(self) -> str:
        return f"{OUTPUT_FOLDER}/{self.name}.txt"


@dataclass(frozen=True)
class Finished:
    step: int
    metrics: dict[str, float]
    weights: bytes | None = field(default=None, repr=False)  # as safetensors
    averages: dict[str, bytes] = field(default_factory=dict, repr=False)  # the weights of each, by its key
    class_tables: dict[str, str] = field(default_factory=dict, repr=False)  # CSV, by names like those of scores
    # Of the averages and adapters that failed, and so lack their scores. The run itself did not.
    error: str = ""
    traceback: str = field(default="", repr=False)
    # Parquet, by names like those of scores. Empty where a score was not made of finite predictions.
    predictions: dict[str, bytes] = field(default_factory=dict, repr=False)


@dataclass(frozen=True)
class Diverged:
    """A loss or a prediction was not finite by this step. That is a result, not a failure."""

    step: int


@dataclass(frozen=True)
class Failed:
    error: str
    traceback: str
    lacked: Lack | None = None
    retried: str | None = None  # how, if it is: "again", or with which larger share


@dataclass(frozen=True)
class Cancelled:
    """The executor ended the attempt, since the user asked for that. Its checkpoint stays."""


Event = (
    Started
    | Resumed
    | Restarted
    | Uncompiled
    | Saved
    | Progress
    | Reports
    | Rung
    | Stopped
    | Picture
    | Exhibited
    | Printed
    | Finished
    | Diverged
    | Failed
    | Cancelled
)
RESULTS = Finished, Diverged, Stopped
LAST_EVENTS = Finished, Diverged, Stopped, Failed, Cancelled  # of an attempt
