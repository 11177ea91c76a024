"""Which step of each run a table shows."""

from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Literal, cast, get_args

from sdgbench.orchestrator.errors import choose
from sdgbench.orchestrator.evaluation.scores import lower_is_better, validation_key
from sdgbench.orchestrator.planning.layout import Layout, Reading
from sdgbench.orchestrator.tracking.reader import Curves, read_curves
from sdgbench.orchestrator.tracking.records import RunRecord
from sdgbench.orchestrator.tracking.store import Store

Rule = Literal["last", "source-val", "oracle"]
RULES: tuple[Rule, ...] = get_args(Rule)


def rule_named(typed: str) -> Rule:
    return cast(Rule, choose("--select rule", typed, RULES))


class UnservedError(Exception):
    """A run's stored scores cannot serve the rule."""


@dataclass(frozen=True)
class Results:
    """What the store holds for one layout."""

    layout: Layout
    records: dict[str, RunRecord]
    store: Store

    @cached_property
    def scores(self) -> dict[tuple[str, str], set[str]]:
        """Those that each row reads from each of its runs."""
        found: dict[tuple[str, str], set[str]] = {}
        for cell in self.layout.cells:
            for reading in (reading for readings in cell.seeds.values() for reading in readings):
                found.setdefault((cell.row, reading.run), set()).update(reading.scores)
        return found

    @cached_property
    def curves(self) -> dict[str, Curves]:
        """Read only when a rule other than `last` asks."""
        keys = {key for scores in self.scores.values() for key in scores}
        records = [self.records[run] for run in self.layout.run_ids() if run in self.records]
        return read_curves(self.store, records, keys | set(map(validation_key, keys)))

    def has(self, reading: Reading) -> bool:
        record = self.records.get(reading.run)
        return record is not None and record.state == "finished" and all(k in record.metrics for k in reading.scores)

    def read(self, rule: Rule, row: str, reading: Reading) -> tuple[int, float]:
        """The step that the rule picks, and the reading's value there."""
        record = self.records[reading.run]
        if rule == "last":
            return int(record.tags["step"]), fmean(record.metrics[key] for key in reading.scores)
        curves, step = self.curves[reading.run], self._step(rule, row, reading.run)
        if not all(step in curves[key] for key in reading.scores):
            raise UnservedError("a target was scored only at the last step, and another step was selected")
        return step, fmean(curves[key][step] for key in reading.scores)

    def evaluated_steps(self, run: str) -> set[int]:
        return {step for curve in self.curves[run].values() for step in curve}

    def _step(self, rule: Rule, row: str, run: str) -> int:
        """One step for all of a row's columns, since a user deploys one model. A tie goes to the later step."""
        curves = self.curves[run]
        keys = sorted(key for key in self.scores[row, run] if key in curves)
        if any(key.startswith("stage_") for key in keys):
            raise UnservedError("a row that names a stage has no other step to select")
        if rule == "source-val":
            keys = [key for key in dict.fromkeys(map(validation_key, keys)) if key in curves]
            if not keys:
                raise UnservedError("there is no source validation set to select by")
            steps = set(curves[keys[0]])
        else:
            # A target's own summary stands for its parts, as CIFAR-C's mean does for its severities.
            keys, steps = [key for key in keys if key.count("/") == 1] or keys, self.evaluated_steps(run)
            if not all(curves[key].keys() == steps for key in keys):
                raise UnservedError("a target was not scored at every evaluated step, which the oracle needs")
        signs = {key: -1 if lower_is_better(key) else 1 for key in keys}
        return max(steps, key=lambda step: (round(fmean(sign * curves[k][step] for k, sign in signs.items()), 9), step))
