"""`accept`: keeping a plugin's stored runs after an edit, if training some of them again shows no change."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.launch.acceptance.checker import Checker
from sdgbench.orchestrator.launch.acceptance.samples import Kind, accepted_id, kinds_to_check, samples
from sdgbench.orchestrator.planning.plan import RunPlan
from sdgbench.orchestrator.registry import accepted, plugins
from sdgbench.orchestrator.registry.catalog import ROLES
from sdgbench.orchestrator.registry.plugins.snapshots import versions_of
from sdgbench.orchestrator.registry.revisions import revision
from sdgbench.orchestrator.registry.versions import Version, short_id
from sdgbench.orchestrator.runs.planned import PlannedRun
from sdgbench.orchestrator.support.wording import plural
from sdgbench.orchestrator.tracking.files.store_files import StoreFiles
from sdgbench.orchestrator.tracking.files.versions import read_versions, save_versions
from sdgbench.orchestrator.tracking.tracker import tracker_of
from sdgbench.orchestrator.training.job import WorkerConfig


@dataclass(frozen=True)
class AcceptResult:
    """What `accept` found. It prints as the command does."""

    is_accepted: bool
    summary: str
    kept: list[str] = field(default_factory=list)  # the ids of the sweeps' stored runs that count again
    compared: list[str] = field(default_factory=list)  # a sentence for each run that was the same

    def __repr__(self) -> str:
        return "\n".join([*self.compared, self.summary])


def accept(
    plan_with: Callable[[Sequence[plugins.Plugin]], RunPlan],
    store: StoreFiles,
    worker: WorkerConfig,
    device: str,
    against: str | None,
    before: Sequence[plugins.Given],
) -> AcceptResult:
    """Nothing is accepted unless every comparison agrees. No run is stored or changed."""
    records, versions = tracker_of(store).read_records(), read_versions(store)
    plan = plan_with(worker.plugins)
    kinds = kinds_to_check(_with_plugins(plan), records, versions, against)
    if kinds and plan.rests_on_winners:
        # Rows with `settings_from` have runs only once those of their search count.
        hoped = tuple(kind.acceptance for kind in kinds)
        plan = plan_with([replace(each, accepted=each.accepted + hoped) for each in worker.plugins])
        plugins.load_all(worker.plugins)
        kinds = kinds_to_check(_with_plugins(plan), records, versions, against)
    specs = [run.spec for run in _with_plugins(plan)]

    def kept() -> list[str]:
        return [run_id for run_id in map(accepted_id, specs) if run_id in records and records[run_id].has_ended]

    if not kinds:
        return _nothing_to_accept(len(specs), kept(), against)
    today = versions_of(specs)
    save_versions(store, today)  # so that `versions --diff` can show a refused edit
    with_weights = {run_id for run_id in records if store.weights(run_id).exists()}
    checker = Checker(plan, store, worker, device, versions, before)
    chosen = [(kind, [] if _is_space_alone(kind) else samples(kind, with_weights)) for kind in kinds]
    found: list[accepted.Acceptance] = []
    compared: list[str] = []
    with checker.prepared(chosen):
        for kind, sampled in chosen:
            lines = [] if sampled else ["Same: this very code trained the runs, so none was trained again."]
            for sample in sampled:
                what, difference = checker.check(kind, sample)
                if difference:
                    summary = f"Refused: in {sample.name}, {difference}.\n{_advice(kind, [*versions, *today])}"
                    return AcceptResult(False, summary, [], compared + lines)
                lines.append(f"Same: {sample.name}. {what}.")
            found.append(replace(kind.acceptance, compared=lines))
            compared += [line for line in lines if line not in compared]
    folders = {plugins.ORIGINS[ROLES[edit.role][edit.name]].folder for each in found for edit in each.edits}
    files = " and ".join(str(accepted.add(folder, found)) for folder in sorted(folders))
    plugins.ACCEPTED.update(accepted.by_case(found))
    save_versions(store, versions_of(specs))
    summary = (
        f"Accepted: {len(kept()):,} of {plural(len(specs), 'run')} with a plugin kept. Commit {files} with your code."
    )
    return AcceptResult(True, summary, kept(), compared)


def _with_plugins(plan: RunPlan) -> list[PlannedRun]:
    own = [run for run in plan.runs if any(ROLES[r][part.name] in plugins.ORIGINS for r, part in run.spec.named_parts)]
    if not own:
        problem = "no run of these sweeps uses a plugin's method, perturbation, backbone or benchmark"
        raise InputError("\n".join([problem, *plan.awaited]))
    return own


def _nothing_to_accept(planned: int, stored: list[str], against: str | None) -> AcceptResult:
    if stored and not against:
        return AcceptResult(
            True, f"Nothing to accept: {len(stored):,} of {plural(planned, 'run')} already count for this code.", stored
        )
    raise InputError(
        f"the store has no finished run of {f'the version {against}' if against else 'an earlier version'} with the "
        "settings that these sweeps have now. Give the --scale and --set that they were launched with. Another "
        "default, a renamed or removed setting, or another content of a file that a setting names makes new runs."
    )


def _is_space_alone(kind: Kind) -> bool:
    """Ids of store formats 1 and 2 hold the search space, so this very code has trained those runs."""
    parts = {(role, part.name): part for role, part in kind.runs[0].spec.named_parts}
    edited = [(edit, ROLES[edit.role][edit.name], parts[edit.role, edit.name]) for edit in kind.acceptance.edits]
    return all(e.earlier == revision(cls, part.settings, plugins.ORIGINS[cls].with_space) for e, cls, part in edited)


def _advice(kind: Kind, versions: Sequence[Version]) -> str:
    edit = kind.acceptance.edits[0]
    ids = {each: version.id for version in versions for each in version.revisions}
    old, new = (ids.get(each, short_id(each)) for each in (edit.earlier, edit.revision))
    advice = f"So the version {new} of {edit.name} keeps no run of {old}, and `run` trains it anew."
    if edit.earlier in ids:
        advice += f" `sdgbench versions {edit.name} --diff {old} {new}` shows the edit."
    return advice
