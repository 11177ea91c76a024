"""What a worker is given."""

import math
from dataclasses import dataclass, field
from pathlib import Path

from sdgbench.orchestrator.data.cache import Cache
from sdgbench.orchestrator.data.images import Fingerprint
from sdgbench.orchestrator.registry.catalog import BACKBONES, METHODS
from sdgbench.orchestrator.registry.plugins import Plugin
from sdgbench.orchestrator.runs.cost import training_image_seconds
from sdgbench.orchestrator.runs.planned import PlannedRun
from sdgbench.orchestrator.runs.training_setup import trained_method
from sdgbench.orchestrator.spec import RunSpec

# By arithmetic for an H100. Compiling takes a minute or two, and may save a quarter of what follows.
_WORTH_COMPILING = 300  # seconds
_CORES_IN_A_GPU, _LEAST_STEP_SECONDS = 1500, 0.01


@dataclass(frozen=True)
class Job:
    run: PlannedRun
    from_weights: bool = False  # evaluate the run's stored weights, and train nothing
    only_predicts: bool = False  # the run has all its scores, and lacks the predictions behind them
    replaces: bool = False  # it trains a stored run again, and replaces that once it has ended
    is_rerun: bool = False  # as the user asked, and not for the sake of further scores or weights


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
    on_ray: bool = False
    deadline: float = math.inf  # by `time.monotonic`: the first step to end after it is saved, and the launch stops
    # The driver's, for other nodes to compare theirs with.
    versions: dict[str, str] = field(default_factory=dict)
    weight_sums: dict[str, str] = field(default_factory=dict)

    def compiles(self, run: PlannedRun) -> bool:
        """Whether compiling is asked for, or would earn back its time."""
        if self.compile != "auto":
            return self.compile != "off"
        return self.device == "cuda" and _gpu_seconds(run) >= _WORTH_COMPILING


def is_compilable(spec: RunSpec) -> bool:
    is_ordinary = bool(vars(BACKBONES[spec.backbone.name]).get("ordinary_layers"))
    return (
        is_ordinary and METHODS[trained_method(spec).name].is_compilable() and not spec.recipe.settings.get("dropout")
    )


def _gpu_seconds(run: PlannedRun) -> float:
    """A rough time on a fast card. A small network takes as long as its kernels take to launch."""
    step_seconds = training_image_seconds(run.spec) * run.spec.batch_size
    steps = run.core_seconds / step_seconds if step_seconds else 0
    return max(run.core_seconds / _CORES_IN_A_GPU, steps * _LEAST_STEP_SECONDS)
