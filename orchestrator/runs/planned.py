"""A run, with the scores, weights and figure data that a plan wants from it."""

from dataclasses import dataclass, field

from sdgbench.orchestrator.evaluation.exhibits import Exhibit
from sdgbench.orchestrator.evaluation.scores import OUT_SPLIT, Evaluation, ReadoutPart
from sdgbench.orchestrator.runs.early_stopping import Group
from sdgbench.orchestrator.spec import RunSpec


@dataclass
class PlannedRun:
    """A run, with everything that the sweeps which share it want from it."""

    spec: RunSpec
    scale: str
    core_seconds: float
    rows: list[tuple[str, str]] = field(default_factory=list)  # each sweep and row that uses it
    evaluations: list[Evaluation] = field(default_factory=list)
    evaluation_count: int = 1
    stated_evaluation_counts: frozenset[int] = frozenset()  # those that users asked for, which a stored run must have
    intervals: frozenset[int] = frozenset()  # the values of `scoring.every`, which a stored run must have too
    keep_weights: bool = False
    keep_for_late_targets: bool = False
    children: list["PlannedRun"] = field(default_factory=list)  # the runs that fine-tune it
    exhibits: list[Exhibit] = field(default_factory=list)
    kept_averages: frozenset[str] = frozenset()  # the keys of those whose weights are stored
    groups: frozenset[Group] = frozenset()  # in which it is compared with others at the rungs of early stopping
    is_needed_whole: bool = False  # by a table that does not stop it early
    detail: str = ""  # what tells it from the other runs of its row

    @property
    def may_stop(self) -> bool:
        return bool(self.groups) and not (self.is_needed_whole or self.children or self.exhibits)

    @property
    def averages(self) -> list[ReadoutPart]:
        return list(dict.fromkeys(each.average for each in self.evaluations if each.average))

    @property
    def evaluation_counts(self) -> frozenset[int]:
        return self.stated_evaluation_counts | {self.evaluation_count}

    @property
    def tested(self) -> list[Evaluation]:
        """The images that its scores and exhibits need."""
        scored = dict.fromkeys([*(each.plain for each in self.evaluations), *(each.validation for each in self.groups)])
        return list(scored) + [each for exhibit in self.exhibits for each in exhibit.sets]

    def target_of(self, evaluation: Evaluation) -> str:
        return evaluation.domain.removesuffix(OUT_SPLIT) if self.spec.protocol else evaluation.domain

    @property
    def tested_targets(self) -> set[str]:
        return {self.target_of(each) for each in self.tested if not each.is_of_sources}

    @property
    def name(self) -> str:
        if not self.rows:
            return f"Parent of {self.children[0].name}"
        sweep, row = self.rows[0]
        within = ", ".join(dict.fromkeys([sweep, self.spec.dataset]))
        return f"{row}, {self.detail}{self.spec.source}, seed {self.spec.seed} ({within})"
