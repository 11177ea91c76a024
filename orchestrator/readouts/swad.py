"""SWAD, from Cha et al., "SWAD: Domain Generalization by Seeking Flat Minima" (NeurIPS 2021)."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Annotated, Any, Literal, NamedTuple

import torch
from pydantic import Field, PositiveInt
from torch import Tensor

from sdgbench.models.backbone import Backbone
from sdgbench.orchestrator.readouts.base import Average, ObservedRun, evenly
from sdgbench.orchestrator.readouts.batch_norm import batch_norms
from sdgbench.orchestrator.readouts.weights import FloatTensors, blended, placed_as


class Window(NamedTuple):
    segments: range  # those that are known to belong to it; no earlier one can
    is_closed: bool  # whether no later one can


@dataclass(frozen=True)
class WindowRule:
    start_patience: int
    end_patience: int
    tolerance: float

    def window(self, losses: Sequence[float], is_last: bool) -> Window:
        """From the validation loss after each segment so far."""
        starts = range(len(losses) - self.start_patience + 1)
        start = next((i for i in starts if losses[i] <= min(losses[i : i + self.start_patience])), None)
        if start is None:
            last, undecided = len(losses) - 1, len(starts)
            return Window(range(last, last + 1) if is_last else range(undecided, undecided), is_last)
        threshold = self.tolerance * fmean(losses[start : start + self.start_patience])
        end = start
        while end < len(losses) and min(losses[end : end + self.end_patience]) <= threshold:
            end += 1
        return Window(range(start, end), is_last or end + self.end_patience <= len(losses))


class SWAD(Average):
    """The mean of the weights over a window of steps, which the loss on the source's validation set chooses.

    It cuts the run into segments, and takes the trained model's validation loss after each. The first step is a segment
    of its own. For example, take the losses 2, 0.5, 0.4, 0.35, 0.30, 0.32, 0.31, 0.33, 0.36, 0.45 and then 0.5 six
    times. The window starts at 0.30, the threshold is 0.403, and the window ends with 0.36. If no start is found, the
    last segment is used alone. The run logs the window's steps as `window/first_step` and `window/last_step`.

    - The window is the paper's. The authors' code also reaches some segments back, and counts the first one twice.
    - Training goes on after the window has ended, because other rows share the run.
    - It is scored once, after the last step, and every selection rule shows that score.

    Args:
        segments: The number of equal parts of the run. The authors validate every 100 of 5,000 steps.
        start_patience: The window starts at the first segment whose loss is the lowest of this many in a row.
        end_patience: The window ends before this many losses in a row that are above the threshold.
        tolerance: The threshold is this many times the mean of the `start_patience` losses at the window's start.
        validation_images: The most images of a fixed sample on which the loss is taken, or `none` for all.
        statistics_batches: The most training batches on which statistics are recomputed. It stops after one pass over
            the source.
        statistics: Whether batch norm's statistics are `recomputed` on the weak view, as the authors do, or `averaged`
            with the weights. Averaging keeps the part of any perturbed images that the method trained on. A frozen
            batch norm keeps its statistics.
    """

    name = "swad"
    needs_source_val = True
    has_curve = False

    def __init__(
        self,
        run: ObservedRun,
        *,
        segments: Annotated[int, Field(ge=1, le=1000)] = 50,
        start_patience: PositiveInt = 3,
        end_patience: PositiveInt = 6,
        tolerance: Annotated[float, Field(gt=1)] = 1.3,
        validation_images: PositiveInt | None = 2000,
        statistics_batches: Annotated[int, Field(ge=1)] = 500,
        statistics: Literal["recomputed", "averaged"] = "recomputed",
    ) -> None:
        super().__init__(run)
        self._rule = WindowRule(start_patience, end_patience, tolerance)
        self._ends = _segment_ends(segments, run.steps)
        self._validation_images = validation_images
        self._statistics_batches = statistics_batches if statistics == "recomputed" else 0
        self._trained: FloatTensors | None = None

        self._losses: list[float] = []
        self._window = Window(range(0), False)
        self._current: list[Tensor] = []  # the mean of the segment that has begun
        self._waiting: dict[int, list[Tensor]] = {}  # the segments that may yet join, on the CPU
        self._mean: list[Tensor] = []  # of those that have
        self._first_counts: list[Tensor] = []  # of the batches that each batch norm had seen after the first step

    @classmethod
    def further_images(cls, settings: Mapping[str, Any], steps: int, validation: int, training: int) -> int:
        each = min(validation, settings["validation_images"] or validation)
        return int(len(_segment_ends(settings["segments"], steps)) * each + training)

    def observe(self, step: int, trained: Backbone) -> None:
        if self._window.is_closed:
            return
        if self._trained is None:
            self._trained = FloatTensors(trained)
            self._current = placed_as(self._trained.get(), self._current)
        if step == 1:
            self._first_counts = _counts(trained)
        number = len(self._losses)
        self._current = blended(self._current, self._trained.get(), 1 / (step - self._step_before(number)))
        if step == self._ends[number]:
            loss = self.run.validation_loss(trained, self._validation_images)
            self._losses.append(math.inf if math.isnan(loss) else loss)
            self._waiting[number], self._current = [tensor.cpu() for tensor in self._current], []
            self._decide()

    def model(self, trained: Backbone) -> Backbone:
        averaged = self.run.copy(trained)
        FloatTensors(averaged).set(self._mean)
        # A batch norm that training left frozen keeps its statistics.
        counts = zip(batch_norms(averaged), self._first_counts, _counts(trained), strict=True)
        norms = [norm for norm, first, last in counts if first != last]
        if norms and self._statistics_batches:
            _recompute_statistics(averaged, norms, self.run.training_images(self._statistics_batches))
        return averaged

    def findings(self) -> dict[str, float]:
        segments = self._window.segments
        return {"window/first_step": self._step_before(segments[0]) + 1, "window/last_step": self._ends[segments[-1]]}

    def state_dict(self) -> dict[str, Any]:
        return {name: getattr(self, f"_{name}") for name in ("losses", "current", "waiting", "mean", "first_counts")}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            setattr(self, f"_{name}", value)
        self._trained, self._window = None, self._known_window()

    def _step_before(self, segment: int) -> int:
        return self._ends[segment - 1] if segment else 0

    def _known_window(self) -> Window:
        return self._rule.window(self._losses, is_last=len(self._losses) == len(self._ends))

    def _decide(self) -> None:
        self._window = segments, is_closed = self._known_window()
        for number in [number for number in self._waiting if is_closed or number < segments.stop]:
            weights = self._waiting.pop(number)
            if number in segments:
                self._mean = blended(self._mean, weights, 1 / (segments.index(number) + 1))


def _segment_ends(segments: int, steps: int) -> list[int]:
    """The first step is a segment of its own."""
    return sorted(evenly(segments, steps) | {1})


def _counts(model: Backbone) -> list[Tensor]:
    counts = (norm.num_batches_tracked for norm in batch_norms(model))
    return [torch.tensor(0) if count is None else count.to("cpu", copy=True) for count in counts]


@torch.no_grad()
def _recompute_statistics(model: Backbone, norms: list[Any], batches: Iterable[Tensor]) -> None:
    """As torch's `update_bn`, but with dropout and the method's own perturbations off, as they are in a test."""
    model.eval()
    for norm in norms:
        norm.reset_running_stats()
        norm.training = True
    for count, images in enumerate(batches, 1):
        for norm in norms:
            norm.momentum = 1 / count
        model(images)
    model.eval()
