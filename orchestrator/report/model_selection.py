"""Which step of each run a table shows."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean
from typing import Literal, assert_never

from sdgbench.orchestrator.evaluation.scores import (
    AUGMENTED_VAL,
    OUT_SPLIT,
    SEARCH_VAL,
    SOURCE_VAL,
    Metric,
    in_readout,
    on_domain,
)
from sdgbench.orchestrator.layout.table import Layout, Reading, Rule, rule_named
from sdgbench.orchestrator.report.winners import Choice, Contest, UnservedError
from sdgbench.orchestrator.tracking.curves import read_curves
from sdgbench.orchestrator.tracking.files.store_files import StoreFiles
from sdgbench.orchestrator.tracking.records import Curves, RunRecord

__all__ = ["Results", "Rule", "UnservedError", "rule_named"]


@dataclass(frozen=True)
class Results:
    """What the store holds for one layout."""

    layout: Layout
    records: dict[str, RunRecord]
    store: StoreFiles

    def __post_init__(self) -> None:
        if self.other_images:
            own = {run: record for run, record in self.records.items() if record.spec.dataset not in self.other_images}
            object.__setattr__(self, "records", own)

    @cached_property
    def other_images(self) -> set[str]:
        """The datasets whose stored runs used other images than the sweep file now names. Run ids cannot tell."""
        return {
            dataset
            for dataset, domains in self.layout.images.items()
            for name, pinned in self.store.pinned_data(dataset).items()
            for part, found in domains.get(name, {}).items()
            if not found.matches(pinned.sets.get(part, found))
        }

    @cached_property
    def scores(self) -> dict[tuple[str, str], dict[str, Metric]]:
        """Those that each row reads from each of its runs."""
        found: dict[tuple[str, str], dict[str, Metric]] = {}
        for cell in self.layout.cells:
            metric = self.layout.columns[cell.column].metric
            for reading in (reading for readings in cell.seeds.values() for reading in readings):
                count = len(self.layout.searches[reading.search].candidates) if reading.search else 0
                for each in [self._of_candidate(reading, number) for number in range(count)] or [reading]:
                    found.setdefault((cell.row, each.run), {}).update(dict.fromkeys(each.scores, metric))
        return found

    @cached_property
    def curves(self) -> dict[str, Curves]:
        """Read only when a rule other than `last` asks."""
        keys = {key for scores in self.scores.values() for key in scores}
        keys |= {key + OUT_SPLIT for key in keys if self.layout.protocol} | set(map(self.validation_key, keys))
        for search in self.layout.searches.values():
            sources = search.candidates[0].without_source
            for readout in {each.readout for each in search.candidates}:
                keys |= {in_readout(readout, on_domain(search.validation, name)) for name in sources}
                keys.add(in_readout(readout, search.validation))
        runs = self.layout.run_ids() | self.layout.stand_in_ids("leave-one-out")
        return read_curves(self.store, [self.records[run] for run in runs if run in self.records], keys)

    def with_draws(self, count: int) -> "Results":
        """As if every search had had only so many."""
        searches = {
            key: replace(
                search, candidates=[each for each in search.candidates if each.draw < count] or search.candidates[:1]
            )
            for key, search in self.layout.searches.items()
        }
        fewer = replace(self, layout=replace(self.layout, searches=searches))
        vars(fewer).update({name: vars(self)[name] for name in ("curves",) if name in vars(self)})
        return fewer

    def choice(self, rule: Rule, key: str) -> Choice:
        rule = "oracle" if rule == "oracle-per-target" else rule  # one candidate serves all targets
        if (rule, key) not in self._choices:
            targets, metric = self._targets[key]
            search, is_domainbed = self.layout.searches[key], bool(self.layout.protocol)
            contest = Contest(
                search, rule, targets, metric.higher_is_better, is_domainbed, self.records, lambda: self.curves
            )
            self._choices[rule, key] = contest.choice()
        return self._choices[rule, key]

    def chosen(self, rule: Rule, reading: Reading) -> tuple[Reading, Choice | None]:
        """The reading of the winner, if there is one."""
        if not self._is_contested(rule, reading):
            return reading, None
        choice = self.choice(rule, str(reading.search))
        return reading if choice.winner is None else self._of_candidate(reading, choice.winner), choice

    def _is_contested(self, rule: Rule, reading: Reading) -> bool:
        if reading.search is None:
            return False
        search = self.layout.searches[reading.search]
        is_alone = len(search.candidates) == 1 and not search.stopping
        return not is_alone or rule == "leave-one-out" or bool(self.layout.protocol)

    def _of_candidate(self, reading: Reading, number: int) -> Reading:
        if number == reading.candidate:
            return reading
        candidates = self.layout.searches[str(reading.search)].candidates
        old, new = candidates[reading.candidate], candidates[number]
        scores = [in_readout(new.readout, key.removeprefix(in_readout(old.readout, ""))) for key in reading.scores]
        return Reading(new.run, scores, new.parent, reading.search, number)

    @cached_property
    def _choices(self) -> dict[tuple[Rule, str], Choice]:
        return {}

    @cached_property
    def _targets(self) -> dict[str, tuple[list[str], Metric]]:
        """Of each search: what the oracle looks at, without a readout, and the first of its metrics."""
        found: dict[str, dict[str, Metric]] = {}
        for cell in self.layout.cells:
            for reading in (reading for readings in cell.seeds.values() for reading in readings if reading.search):
                own = dict.fromkeys(reading.scores, self.layout.columns[cell.column].metric)
                found.setdefault(str(reading.search), {}).update(own)
        targets = {}
        for search, metrics in found.items():
            metric = next(iter(metrics.values()))
            keys = [replace(self.layout.keys[key], readout="") for key in metrics if metrics[key] == metric]
            # A target's own summary stands for its parts.
            targets[search] = list(map(str, [key for key in keys if not key.detail] or keys)), metric
        return targets

    def augmented_key(self, key: str) -> str:
        return self.validation_key(key).replace(SOURCE_VAL, AUGMENTED_VAL)

    def validation_key(self, key: str) -> str:
        return self._validation_keys[key]

    @cached_property
    def _validation_keys(self) -> dict[str, str]:
        keys = {key: parsed.on_validation for key, parsed in self.layout.keys.items()}
        keys |= {key: replace(keys[key], domain=SEARCH_VAL) for key in self.layout.searched_keys}
        return {key: str(validation) for key, validation in keys.items()}

    def has(self, reading: Reading) -> bool:
        record = self.records.get(reading.run)
        return record is not None and record.state == "finished" and all(k in record.metrics for k in reading.scores)

    def is_not_finite(self, reading: Reading) -> bool:
        """An average or an adapter may diverge in a run that did not."""
        return self.has(reading) and any(math.isnan(self.records[reading.run].metrics[k]) for k in reading.scores)

    def read(self, rule: Rule, row: str, reading: Reading) -> tuple[int | None, float]:
        """The step that the rule picks, and the reading's value there. None if its targets have different steps."""
        record = self.records[reading.run]
        if rule in ("last", "augmented-val"):
            return int(record.tags["step"]), fmean(record.metrics[key] for key in reading.scores)
        if rule == "oracle-per-target":
            return self._read_per_target(row, reading)
        if self._is_contested(rule, reading):
            step = self.choice(rule, str(reading.search)).step
        elif rule == "leave-one-out":
            raise UnservedError("leave-one-out needs runs with two or more sources")
        else:
            step = self._step(rule, row, reading.run)
        curves = self.curves[reading.run]
        if not all(step in curves[key] for key in reading.scores):
            raise UnservedError("a target was scored only at the last step, and another step was selected")
        return step, fmean(curves[key][step] for key in reading.scores)

    def _read_per_target(self, row: str, reading: Reading) -> tuple[int | None, float]:
        keys, curves = self.layout.keys, self.curves[reading.run]
        if any(key not in keys for key in reading.scores):
            raise UnservedError("each target has its own step, so no step is the validation set's")
        steps = {key: self._step("oracle", row, reading.run, keys[key].domain) for key in reading.scores}
        step, *others = set(steps.values())
        return None if others else step, fmean(curves[key][own] for key, own in steps.items())

    def evaluated_steps(self, row: str, run: str) -> set[int]:
        """Those of the model that the row shows. Another row may show an average of the same run."""
        keys = self.layout.keys
        shown = {keys[key].readout for key in self.scores[row, run]}
        own = {each for key in keys if keys[key].readout in shown for each in (key, self.validation_key(key))}
        return {step for key in own for step in self.curves[run].get(key, ())}

    def _step(self, rule: Literal["source-val", "oracle"], row: str, run: str, target: str | None = None) -> int:
        """One step for all of a row's columns, since a user deploys one model, or the best for one `target`.

        A tie goes to the later step.
        """
        curves, keys = self.curves[run], self.layout.keys
        metrics = {key: metric for key, metric in sorted(self.scores[row, run].items()) if key in curves}
        if target:
            metrics = {key: metric for key, metric in metrics.items() if keys[key].domain == target}
        if any(keys[key].is_of_stage for key in metrics):
            raise UnservedError("a row that names a stage has no other step to select")
        if rule == "source-val":
            metrics = {own: metric for key, metric in metrics.items() if (own := self.validation_key(key)) in curves}
            if not metrics:
                raise UnservedError("there is no source validation set to select by")
            steps = set(curves[next(iter(metrics))])
        elif rule == "oracle":
            # A target's own summary stands for its parts, as CIFAR-C's mean does for its severities.
            metrics = {key: metric for key, metric in metrics.items() if not keys[key].detail} or metrics
            steps = self.evaluated_steps(row, run)
            if not all(curves[key].keys() == steps for key in metrics):
                raise UnservedError("a target was not scored at every evaluated step, which the oracle needs")
        else:
            assert_never(rule)  # a new rule must not look at the targets by accident
        steps = {step for step in steps if not any(math.isnan(curves[key][step]) for key in metrics)} or steps
        signs = {key: 1 if metric.higher_is_better else -1 for key, metric in metrics.items()}
        return max(steps, key=lambda step: (round(fmean(sign * curves[k][step] for k, sign in signs.items()), 9), step))
