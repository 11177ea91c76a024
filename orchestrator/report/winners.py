"""Which candidate of a search a rule chooses, and at which step."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from statistics import fmean

from sdgbench.orchestrator.data.augmented import FOLDS
from sdgbench.orchestrator.evaluation.scores import AUGMENTED_VAL, OUT_SPLIT, SOURCE_VAL, in_readout, on_domain
from sdgbench.orchestrator.layout.table import CandidateLayout, Rule, SearchLayout
from sdgbench.orchestrator.tracking.records import Curves, RunRecord

Needed = list[tuple[str, str]]  # the runs and scores whose mean is a candidate's score


class UnservedError(Exception):
    """A run's stored scores cannot serve the rule."""


@dataclass(frozen=True)
class Choice:
    """There is no winner while a run is awaited, or if none is left."""

    winner: int | None = None
    step: int = 0
    score: float | None = None  # by which it won
    awaited: list[str] = field(default_factory=list)
    diverged: list[str] = field(default_factory=list)
    stopped: int = 0


@dataclass(frozen=True)
class Contest:
    search: SearchLayout
    rule: Rule
    targets: list[str]  # the trained model's scores that the row shows. Only the oracle reads them.
    higher_is_better: bool
    is_domainbed: bool
    records: dict[str, RunRecord]
    curves: Callable[[], dict[str, Curves]]

    def choice(self) -> Choice:
        """A tie goes to the earlier candidate, so that more draws change nothing unless they are better."""
        awaited, diverged, ended, stopped = [], [], [], 0
        for number, candidate in enumerate(self.search.candidates):
            needed, record = self._needed(candidate), self.records.get(candidate.run)
            runs = [run for run in dict.fromkeys([candidate.parent, candidate.run, *(run for run, _ in needed)]) if run]
            if record and self.search.stopping in record.stopped_in:
                stopped += 1
            elif lost := [run for run in runs if run in self.records and self.records[run].state == "diverged"]:
                diverged += lost
            elif lacking := [run for run, key in [(candidate.run, None), *needed] if not self._has(run, key)]:
                awaited += lacking
            else:
                ended.append((number, candidate, needed))
        if awaited:
            return Choice(awaited=list(dict.fromkeys(awaited)), stopped=stopped)

        best = None
        for number, candidate, needed in ended:
            scores = self._by_step(candidate, needed)
            if not (
                finite := [(step, score) for step, score in scores.items() if score is None or not math.isnan(score)]
            ):
                diverged.append(candidate.run)
                continue
            # DomainBed takes the earliest of equal steps.
            step, score = max(sorted(finite, reverse=not self.is_domainbed), key=lambda pair: self._merit(pair[1]))
            if best is None or self._merit(score) > self._merit(best.score):
                best = Choice(number, step, score)
        if best is None and not diverged:
            raise UnservedError("all of these candidates were stopped early")
        return replace(best or Choice(), diverged=diverged, stopped=stopped)

    def _merit(self, score: float | None) -> float:
        return round((score or 0) * (1 if self.higher_is_better else -1), 9)

    def _has(self, run: str, key: str | None) -> bool:
        record = self.records.get(run)
        return record is not None and record.state == "finished" and (key is None or key in record.metrics)

    def _needed(self, candidate: CandidateLayout) -> Needed:
        validation, is_alone = self.search.validation, len(self.search.candidates) == 1
        needed: Needed
        if self.rule == "oracle":
            needed = [(candidate.run, key + OUT_SPLIT * self.is_domainbed) for key in self.targets]
        elif is_alone and self.rule in ("last", "augmented-val"):
            needed = []
        elif not validation:
            raise UnservedError("there is no source validation set to select by")
        elif self.rule == "leave-one-out":
            if not candidate.without_source:
                raise UnservedError("leave-one-out needs runs with one source fewer, which this row cannot have")
            needed = [(run, on_domain(validation, name)) for name, run in candidate.without_source.items()]
        elif self.rule == "augmented-val":
            augmented = validation.replace(SOURCE_VAL, AUGMENTED_VAL)
            unseen = [(run, FOLDS[other]) for own, run in candidate.on_fold.items() for other in FOLDS if other != own]
            needed = [(run, f"{augmented}/{group}") for run, groups in unseen for group in groups]
            needed = needed or [(candidate.run, augmented)]
        else:
            needed = [(candidate.run, validation)]
        return [(run, in_readout(candidate.readout, key)) for run, key in needed]

    def _by_step(self, candidate: CandidateLayout, needed: Needed) -> dict[int, float | None]:
        last = int(self.records[candidate.run].tags["step"])
        if self.rule in ("last", "augmented-val"):
            return {last: fmean(self.records[run].metrics[key] for run, key in needed) if needed else None}
        curves = self.curves()
        own = curves[candidate.run].get(
            in_readout(candidate.readout, self.search.validation or self.targets[0]), [last]
        )
        scored = [_aligned(curves[run][key], sorted(own)) for run, key in needed]
        steps = sorted(set(own).intersection(*scored))
        if self.is_domainbed and (interval := self.search.interval):
            steps = [step for step in steps if (step - 1) % interval == 0] or steps
        if self.rule == "oracle" and self.is_domainbed:
            steps = steps[-1:]
        return {step: fmean(curve[step] for curve in scored) for step in steps}


def _aligned(curve: dict[int, float], steps: list[int]) -> dict[int, float]:
    """A run on fewer sources has fewer steps in as many epochs, so its evaluations are matched in order."""
    if max(curve) == steps[-1]:
        return curve
    values = [curve[step] for step in sorted(curve)]
    return dict(zip(steps, values, strict=True)) if len(values) == len(steps) else {steps[-1]: values[-1]}
