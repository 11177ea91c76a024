"""What planning and the training loop ask of an average and of an adapter."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

from torch import Tensor, nn

from sdgbench.models.backbone import Backbone, Trait
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.evaluation.scores import Task

_MOST_EVALUATIONS = 100_000


@dataclass(frozen=True)
class Timeline:
    """A run's landmarks, as counts of steps that are done."""

    total: int
    evaluated: frozenset[int]  # where its curves of scores have a point; the last is `total`
    stage_ends: tuple[int, ...] = ()


def evenly(count: int, total: int) -> frozenset[int]:
    """At most `count` evenly spaced steps, the last of which is `total`."""
    count = min(count, total)
    limit_evaluations(count)
    return frozenset(total * i // count for i in range(1, count + 1))


def evaluated_steps(counts: Iterable[int], intervals: Iterable[int], total: int) -> frozenset[int]:
    """For the values of `evaluations` and of `scoring.every`."""
    spaced = [range(1, total + 1, interval) for interval in intervals]
    for steps in spaced:
        limit_evaluations(-(-total // steps.step))
    return frozenset[int]().union(*(evenly(count, total) for count in counts), *spaced)


def limit_evaluations(count: int) -> None:
    if count > _MOST_EVALUATIONS:
        raise InputError(
            f"a run would be evaluated {count:,} times, and the most is {_MOST_EVALUATIONS:,}. "
            "Raise scoring.every, or lower evaluations or steps."
        )


class Readout:
    """A subclass's keyword-only arguments are its settings. They name its scores, and are no part of a run's id."""

    name: ClassVar[str]
    revision: ClassVar[int] = 1
    tasks: ClassVar[tuple[Task, ...]] = ("classification", "retrieval", "segmentation")
    needs: ClassVar[tuple[Trait, ...]] = ()  # of the network that the method trains
    needs_source_val: ClassVar[bool] = False

    @classmethod
    def complete(cls, settings: Mapping[str, Any], task: Task) -> dict[str, Any]:
        """The settings that have an effect, with those that depend on the task filled in."""
        return dict(settings)


class ObservedRun(Protocol):
    """What an average may use of its run. None of it shows a target, or changes training."""

    @property
    def method(self) -> nn.Module: ...

    @property
    def steps(self) -> int: ...

    def copy(self, model: Backbone) -> Backbone:
        """A separate model with the same weights."""

    def validation_loss(self, model: Backbone, images: int | None = None) -> float:
        """The mean cross-entropy on the source's validation set, or on a fixed sample of it."""

    def training_images(self, batches: int) -> Iterator[Tensor]:
        """Weak views of that many batches, or of one pass over the source if that is fewer."""


class Average(Readout):
    """Watches training, and gives the model to score in place of the trained one, which it must leave as it is."""

    has_curve: ClassVar[bool] = True  # whether it is scored at every evaluation, or only after the last step

    def __init__(self, run: ObservedRun) -> None:
        self.run = run

    @classmethod
    def further_images(cls, settings: Mapping[str, Any], steps: int, validation: int, training: int) -> int:
        """Those that it passes through the network itself, from the sizes of the source's sets. For estimates."""
        return 0

    def observe(self, step: int, trained: Backbone) -> None:
        """Called after each step of the optimiser, with the count of steps that are done."""

    def model(self, trained: Backbone) -> Backbone:
        """The one to score now. The last one's weights are stored."""
        raise NotImplementedError

    def findings(self) -> dict[str, float]:
        """Numbers to log beside its last scores."""
        return {}

    def state_dict(self) -> dict[str, Any]:
        """What it has observed, for checkpoints: tensors, numbers and texts, in lists and dicts."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from a checkpoint, whose tensors are on the CPU."""


class Adapter(Readout):
    """Predicts one test set batch by batch, and may learn from its images. It is never given a label.

    It gets a copy of the model for each set, in evaluation mode and with no parameter that requires a gradient.
    """

    tasks: ClassVar[tuple[Task, ...]] = ("classification", "segmentation")
    passes: ClassVar[float] = 1  # forward passes that an image costs, for estimates
    learns_from_targets: ClassVar[bool] = True  # False if it predicts each image by itself
    batch_size = 32

    def __init__(self, model: Backbone) -> None:
        self.model = model

    @classmethod
    def check_installed(cls) -> None:
        """Raises InputError, before a launch, if an optional package that it needs is absent."""

    def predict(self, images: Tensor) -> Tensor:
        """The logits of the next batch, whose images are in [0, 1]."""
        raise NotImplementedError
