"""Reading the stored runs."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from pydantic import TypeAdapter, ValidationError

from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.runs.early_stopping import RungScore
from sdgbench.orchestrator.spec import RunSpec
from sdgbench.orchestrator.support.files import safe_name
from sdgbench.orchestrator.tracking.files.store import TAG, Store
from sdgbench.orchestrator.tracking.mlflow import database_check
from sdgbench.orchestrator.tracking.mlflow.internals import StoredRun, read_directly

State = Literal["running", "interrupted", "finished", "diverged", "stopped", "failed"]
Curves = dict[str, dict[int, float]]  # by score and step

SPEC = TypeAdapter(RunSpec)
MERGING = "merging"  # the tag of a run that `merge` is still copying
STOPPED, RUNG = "stopped.", "rung."  # start the tags of early stopping, which go on with a group's key
_OUTCOMES: dict[str | None, State] = {"finished": "finished", "diverged": "diverged", "stopped": "stopped"}


@dataclass(frozen=True)
class RunRecord:
    id: str
    mlflow_id: str
    name: str
    state: State
    spec: RunSpec
    metrics: dict[str, float]  # those of the last step of a finished run; otherwise none
    tags: dict[str, str]  # ours, without their prefix
    is_open: bool = False  # MLflow shows it as running, whether or not a driver lives
    experiment_id: str = ""
    started: int | None = None  # in milliseconds since 1970
    ended: int | None = None

    @property
    def has_ended(self) -> bool:
        return self.state in ("finished", "diverged")

    @property
    def stopped_in(self) -> set[str]:
        """The groups in which it was stopped early. That stands even if another table later trains it whole."""
        return {key.removeprefix(STOPPED) for key in self.tags if key.startswith(STOPPED)}

    @property
    def rung_scores(self) -> list[RungScore]:
        tagged = [(*key.split(".")[1:], value) for key, value in self.tags.items() if key.startswith(RUNG)]
        return [RungScore(group, self.id, int(rung), float(score)) for group, rung, score in tagged]

    def has_exhibit(self, name: str) -> bool:
        return exhibit_tag(name) in self.tags

    @property
    def error(self) -> str | None:
        return self.tags.get("error") or None

    @property
    def precisions(self) -> list[str]:
        """More than one if scores were added on other hardware."""
        return self.tags.get("precision", "unknown").split("+")


def rung_tags(rung: int, scores: dict[str, float]) -> dict[str, str]:
    return {f"{RUNG}{group}.{rung}": repr(score) for group, score in scores.items()}


def exhibit_tag(name: str) -> str:
    return f"exhibit.{safe_name(name)}"


def read_records(store: Store) -> dict[str, RunRecord]:
    """Every run by its id. Runs that were deleted in the MLflow UI, or that others logged, are left out."""
    database_check.check(store)
    if store.is_embedded and not store.database.exists() and not store.is_redirected:
        return {}
    claimed = store.claimed()
    records: dict[str, RunRecord] = {}
    for run in _stored_runs(store):
        if "id" in run.tags:
            record = _record(run, run.tags["id"] in claimed)
            if (twin := records.setdefault(record.id, record)) is not record:
                raise InputError(
                    f"the run {record.id} is stored twice, as MLflow runs {twin.mlflow_id} and {record.mlflow_id}. "
                    "Delete one in `sdgbench ui`."
                )
    return records


def _stored_runs(store: Store) -> Iterable[StoredRun]:
    if store.is_embedded and not store.is_redirected:
        with database_check.explained(store):
            if (runs := read_directly(store.database, TAG)) is not None:
                return runs
    from sdgbench.orchestrator.tracking.mlflow.run_listing import all_runs  # importing MLflow takes seconds

    return all_runs(store)


def state_of(status: str, outcome: str | None) -> State:
    """Of a run that no driver is working on, from MLflow's status and our tag."""
    if status == "FINISHED":
        return _OUTCOMES.get(outcome, "interrupted")
    return "failed" if status == "FAILED" else "interrupted"


def _record(run: StoredRun, is_claimed: bool) -> RunRecord:
    tags, is_open = run.tags, run.status == "RUNNING"
    state = "running" if is_open and is_claimed else state_of(run.status, tags.get("outcome"))
    # An earlier, interrupted attempt may have left scores that stop halfway.
    last = tags.get("step") if state == "finished" else None
    metrics = {key: value for key, step, value in sorted(run.latest) if str(step) == last}
    try:
        spec = SPEC.validate_json(tags.get("spec", ""))
    except ValidationError:
        raise InputError(
            f"the tag {TAG}spec of MLflow run {run.mlflow_id} is damaged. Delete that run in `sdgbench ui`."
        ) from None
    return RunRecord(
        tags["id"], run.mlflow_id, run.name, state, spec, metrics, tags, is_open, run.experiment_id, run.start, run.end
    )
