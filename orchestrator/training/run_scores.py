"""Scoring a run's readouts as it trains."""

import math
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from traceback import format_exception
from typing import Any

from sdgbench.models.backbone import Backbone
from sdgbench.orchestrator.evaluation.scores import Evaluation, ReadoutSpec, in_readout
from sdgbench.orchestrator.readouts.base import ObservedRun, Timeline, evaluated_steps
from sdgbench.orchestrator.runs import readouts
from sdgbench.orchestrator.runs.planned import PlannedRun
from sdgbench.orchestrator.training.adaptation import Adaptation
from sdgbench.orchestrator.training.events import Finished
from sdgbench.orchestrator.training.kept_predictions import KeptPredictions
from sdgbench.orchestrator.training.observed_run import Models
from sdgbench.orchestrator.training.readout_guards import GuardedAverage, ReadoutError
from sdgbench.orchestrator.training.scorer import Scorer
from sdgbench.orchestrator.training.trainer import serialised


class RunScores:
    def __init__(self, run: PlannedRun, timeline: Timeline, scorer: Scorer, models: Models) -> None:
        self._run, self._timeline, self._scorer, self._models = run, timeline, scorer, models
        self._due = readouts.schedule(run.evaluations, timeline)
        self.steps = frozenset(step for step, due in self._due.items() if any(due.values()))
        self.kept: dict[str, float] = {}  # of readouts that end before the run does, for its last step to log
        self.class_tables: dict[str, str] = {}  # after the last step
        self._predictions = KeptPredictions(scorer)
        self._taken: dict[str, list[int]] = {}  # the steps of each evaluation so far
        self._averages: dict[str, GuardedAverage] = {}
        self._failures: dict[str, list[str]] = {}  # the message and traceback of each readout that failed, by its key
        self._averaged: dict[str, Backbone] = {}  # the last models of the averages, by their keys
        self._derived = tuple({f"{each.readout.key}/" for each in run.evaluations if each.readout.is_derived})

    def watch(self, observed: ObservedRun) -> None:
        """Before training."""
        for part in self._run.averages:
            with self._noting_failure():
                self._averages[part.key] = GuardedAverage(part, observed)

    def use_stored(self, averages: Mapping[str, bytes]) -> None:
        """In place of `watch`, for a run that has ended."""
        self._averaged = {key: self._models.stored(weights) for key, weights in averages.items()}

    def observe(self, step: int, trained: Backbone) -> None:
        for average in list(self._averages.values()):
            with self._noting_failure():
                average.observe(step, trained)

    def take(self, step: int, trained: Backbone) -> dict[str, float]:
        """The scores to log at this step. Those of the trained model itself come from one pass, which all keep."""
        due, self._scorer.step = self._due.get(step, {}), step
        logged: dict[str, float] = {}
        groups = [[each for each in due if not each.is_derived], *([each] for each in due if each.is_derived)]
        for sharing in filter(None, groups):
            evaluations = list(dict.fromkeys(each for readout in sharing for each in due[readout]))
            if (scores := self._scores(sharing[0], evaluations, step, trained)) is None:
                continue
            for readout in sharing:
                # MLflow would store an infinity as a number.
                named = {in_readout(readout.key, k): v if math.isfinite(v) else math.nan for k, v in scores.items()}
                if self._timeline.total not in readouts.scored_steps(readout, self._timeline):
                    self.kept |= named
                else:
                    logged |= named
                if step == self._timeline.total and readout.stage is None:
                    tables = self._scorer.class_tables()
                    self.class_tables |= {in_readout(readout.key, name): table for name, table in tables.items()}
                is_last = step == max(readouts.scored_steps(readout, self._timeline))
                self._predictions.take(readout, due[readout], scores, is_last)
                for each in evaluations:
                    self._taken.setdefault(in_readout(readout.key, each.key), []).append(step)
        for key, average in list(self._averages.items()) if step == self._timeline.total else ():
            with self._noting_failure():
                logged |= {in_readout(key, name): value for name, value in average.findings().items()}
        return logged

    def finished(self, step: int, metrics: dict[str, float], weights: bytes | None = None) -> Finished:
        """With the averages' weights that the store is to keep, and the errors of the readouts that failed."""
        new = self._run.kept_averages & self._averages.keys()
        kept = {key: serialised(model.net) for key, model in self._averaged.items() if key in new}
        error = "; ".join(message for message, _ in self._failures.values())
        traceback = "\n".join(trace for _, trace in self._failures.values())
        return Finished(step, metrics, weights, kept, self.class_tables, error, traceback, self._predictions.files())

    def at_rung(self, step: int, trained: Backbone) -> dict[str, float]:
        """The validation score for each of the run's groups. It joins no curve, and so changes no selection."""
        self._scorer.step = step
        scores = self._scorer.score(trained, list({group.validation for group in self._run.groups}))
        return {group.key: scores[group.validation.key] for group in self._run.groups}

    def show_divergence(self, metrics: Mapping[str, float]) -> bool:
        """An average or an adapter that is not finite is its own row's result, and must not be the other rows'."""
        return not all(math.isfinite(value) or key.startswith(self._derived) for key, value in metrics.items())

    def state_dict(self) -> dict[str, Any]:
        observed = {}
        for key, average in list(self._averages.items()):
            with self._noting_failure():
                observed[key] = average.state_dict()
        state = {"kept": self.kept, "taken": self._taken, "readouts": observed, "failures": self._failures}
        return state | {"predictions": self._predictions.state_dict()}

    def missed(self, state: dict[str, Any], step: int) -> str | None:
        """A score that this run needs, and that the attempt which saved `state` went past."""
        timeline = self._timeline
        stated = evaluated_steps(self._run.stated_evaluation_counts, self._run.intervals, timeline.total)
        for evaluation in self._run.evaluations:
            if _has_part_in(evaluation.readout, {*self._failures, *state.get("failures", ())}):
                continue
            if evaluation.average and evaluation.average.key not in state.get("readouts", ()):
                return f"{evaluation.key} at its average's first step"
            steps = readouts.scored_steps(evaluation.readout, timeline)
            steps = steps if evaluation.has_curve else frozenset([max(steps)])
            if max(steps) <= step and evaluation.key not in state["kept"]:
                return f"{evaluation.key} at step {max(steps)}"
            # A checkpoint of format 1 does not say which steps it had scored.
            lacking = (steps & stated).difference(state["taken"].get(evaluation.key, ())) if "taken" in state else ()
            if min(lacking, default=timeline.total) <= step:
                return f"{evaluation.key} at step {min(lacking)}"
        return None

    def load_state_dict(self, state: dict[str, Any]) -> None:
        # The score of an adapter that is no longer asked for must not pass for a divergence of the run.
        self.kept = {key: value for key, value in state["kept"].items() if not self.show_divergence({key: value})}
        self._taken = state.get("taken", {})
        if "predictions" in state:  # which a checkpoint of format 1 or 2 lacks
            self._predictions.load_state_dict(state["predictions"])
        wanted = {part.key for each in self._run.evaluations for part in (each.average, each.adapter) if part}
        self._failures |= {key: texts for key, texts in state.get("failures", {}).items() if key in wanted}
        self._averages = {key: average for key, average in self._averages.items() if key not in self._failures}
        for key, average in list(self._averages.items()):
            with self._noting_failure():
                average.load_state_dict(state["readouts"][key])

    @contextmanager
    def _noting_failure(self) -> Iterator[None]:
        """A readout that fails is left out from then on. Training and the other readouts go on."""
        try:
            yield
        except ReadoutError as error:
            self._failures[error.key] = [str(error), "".join(format_exception(error))]
            self._averages.pop(error.key, None)

    def _scores(
        self, readout: ReadoutSpec, evaluations: list[Evaluation], step: int, trained: Backbone
    ) -> dict[str, float] | None:
        if not _has_part_in(readout, self._failures):
            with self._noting_failure():
                adaptation = readout.adapter and Adaptation(readout.adapter, self._models.copy, self._run.spec.seed)
                return self._scorer.score(self._model(readout, step, trained), evaluations, adaptation or None)
        return None

    def _model(self, readout: ReadoutSpec, step: int, trained: Backbone) -> Backbone:
        if readout.average is None:
            return trained
        key = readout.average.key
        if step < self._timeline.total:
            return self._averages[key].model(trained)
        if key not in self._averaged:
            self._averaged[key] = self._averages[key].model(trained)
        return self._averaged[key]


def _has_part_in(readout: ReadoutSpec, keys: Collection[str]) -> bool:
    return any(part and part.key in keys for part in (readout.average, readout.adapter))
