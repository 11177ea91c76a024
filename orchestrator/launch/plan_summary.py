"""A plan beside the store, as `plan` shows it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from sdgbench.orchestrator.launch.estimate import Forecast
from sdgbench.orchestrator.launch.pending import planned_state
from sdgbench.orchestrator.planning.plan import RunPlan
from sdgbench.orchestrator.support.console import columns
from sdgbench.orchestrator.support.wording import plural
from sdgbench.orchestrator.tracking.files.store import Store
from sdgbench.orchestrator.tracking.records import RunRecord
from sdgbench.orchestrator.training.job import Job


@dataclass(frozen=True, repr=False)
class PlanSummary:
    """As text, it is what the command prints."""

    plan: RunPlan
    records: dict[str, RunRecord]
    store: Store
    jobs: list[Job]
    cost: Forecast | None  # None with nothing to do

    def __repr__(self) -> str:
        return "\n".join(self._lines())

    @property
    def gpu_hours(self) -> float:
        """Of the work that is left. The text says what the figure rests on."""
        return self.cost.gpu_hours if self.cost else 0.0

    def as_json(self) -> dict[str, object]:
        runs = [
            {"id": run.spec.id, **run.spec.parameters(), "state": planned_state(run.spec, self.records)}
            | {"work": self._work.get(run.spec.id), "scale": run.scale}
            | {"rows": [{"sweep": sweep, "row": row} for sweep, row in run.rows]}
            for run in self.plan.runs
        ]
        reasons = [
            {"sweep": sweep, "row": row, "reason": reason} for (sweep, row), reason in self._impossible().items()
        ]
        return {"runs": runs, "not_applicable": reasons, "estimate": self.cost and self.cost.as_json()}

    def run_list(self) -> str:
        rows = [
            [
                run.spec.id,
                planned_state(run.spec, self.records),
                self._work.get(run.spec.id, "-"),
                run.spec.source,
                str(run.spec.seed),
                "; ".join(f"{sweep}: {row}" for sweep, row in run.rows) or "runs that fine-tune it",
            ]
            for run in self.plan.runs
        ]
        return columns([["id", "state", "work", "source", "seed", "used by"], *rows])

    def _lines(self) -> Iterator[str]:
        yield from (f"Not applicable: {sweep}: {row} ({reason})" for (sweep, row), reason in self._impossible().items())
        yield self._counts()
        yield from self._on_finished_runs()
        if self.plan.awaited:
            yield "The runs that wait for a search's winner are in neither these counts nor the estimate."
        if stoppable := sum(job.run.may_stop for job in self.jobs):
            yield f"{stoppable:,} of them may be stopped early, which the estimate leaves out."
        yield from self.cost.sentences(len(self.jobs)) if self.cost else []

    @cached_property
    def _work(self) -> dict[str, str]:
        return {job.run.spec.id: "evaluate" if job.from_weights else "train" for job in self.jobs}

    def _impossible(self) -> dict[tuple[str, str], str]:
        return {(t.sweep, cell.row): cell.impossible for t in self.plan.layouts for cell in t.cells if cell.impossible}

    def _counts(self) -> str:
        runs, evaluated = self.plan.runs, sum(job.from_weights for job in self.jobs)
        scales = " and ".join(dict.fromkeys(layout.scale for layout in self.plan.layouts))
        return (
            f"{plural(len(runs), 'run')} at {scales} scale, "
            f"{sum(len(run.rows) > 1 for run in runs):,} of them shared between "
            f"rows: {len(runs) - len(self.jobs):,} stored, {len(self.jobs) - evaluated:,} to train, "
            f"{evaluated:,} to evaluate from stored weights."
        )

    def _on_finished_runs(self) -> Iterator[str]:
        finished = [job for job in self.jobs if planned_state(job.run.spec, self.records) == "finished"]
        if again := sum(not job.from_weights for job in finished):
            subject = plural(again, "finished run is", "finished runs are")
            yield f"{subject} trained again: no stored weights give what is needed."
        lacking = {(job.run.spec.dataset, name) for job in finished for name in job.run.tested_targets}
        if unseen := sorted(f"{data} {name}" for data, name in lacking if name not in self.store.pinned_data(data)):
            yield f"Finished runs are scored on {', '.join(unseen)} only once `run` finds that data."
