"""`accept`: keeping a plugin's stored runs after an edit, if training some of them again shows no change."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.launch.acceptance.checker import Checker
from sdgbench.orchestrator.launch.acceptance.samples import Kind, as_edited, kinds_to_check, samples
from sdgbench.orchestrator.planning.plan import RunPlan
from sdgbench.orchestrator.registry import accepted, plugins
from sdgbench.orchestrator.registry.catalog import ROLES
from sdgbench.orchestrator.registry.plugins.snapshots import versions_of
from sdgbench.orchestrator.registry.revisions import revision
from sdgbench.orchestrator.registry.versions import Version, short_id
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
    plan: RunPlan,
    store: StoreFiles,
    worker: WorkerConfig,
    device: str,
    against: str | None,
    before: Sequence[plugins.Given],
) -> AcceptResult:
    """Nothing is accepted unless every comparison agrees. No run is stored or changed."""
    records, versions = tracker_of(store).read_records(), read_versions(store)
    own = [run for run in plan.runs if any(ROLES[r][part.name] in plugins.ORIGINS for r, part in run.spec.named_parts)]
    if not own:
        raise InputError("no run of these sweeps uses a plugin's method, perturbation, backbone or benchmark")
    stored = {run.spec.id for run in own if run.spec.id in records and records[run.spec.id].has_ended}
    if not (kinds := kinds_to_check(own, records, versions, against)):
        return _nothing_to_accept(len(own), len(stored), against)
    today = versions_of(run.spec for run in own)
    save_versions(store, today)  # so that `versions --diff` can show a refused edit
    with_weights = {run_id for run_id in records if store.weights(run_id).exists()}
    checker = Checker(plan, store, worker, device, versions, before)
    chosen = [(kind, [] if _is_space_alone(kind) else samples(kind, records, with_weights)) for kind in kinds]
    found: list[accepted.Acceptance] = []
    with checker.prepared(chosen):
        for kind, sampled in chosen:
            lines: list[str] = []
            for sample in sampled:
                what, difference = checker.check(kind, sample)
                if difference:
                    summary = f"Refused: in {sample.name}, {difference}.\n{_advice(kind, [*versions, *today])}"
                    return AcceptResult(False, summary, [], [*(line for a in found for line in a.compared), *lines])
                lines.append(f"Same: {sample.name}. {what}.")
            found.append(replace(kind.acceptance, compared=lines or ["Only the search space is no longer in ids."]))
    folders = {plugins.ORIGINS[ROLES[edit.role][edit.name]].folder for each in found for edit in each.edits}
    files = [str(accepted.add(folder, found)) for folder in sorted(folders)]
    plugins.ACCEPTED.update({each.kind: each for each in found})
    save_versions(store, versions_of(run.spec for run in own))
    ids = [accepted.as_accepted(as_edited(r.spec), len(r.spec.sources), plugins.ACCEPTED).id for r in own]
    kept = [run_id for run_id in ids if run_id in records and records[run_id].has_ended]
    summary = f"Accepted: {len(kept):,} of the {plural(len(own), 'run')} with a plugin in these sweeps are kept."
    summary += f" Commit {' and '.join(files)} with your code."
    return AcceptResult(True, summary, kept, list(dict.fromkeys(line for each in found for line in each.compared)))


def _nothing_to_accept(planned: int, stored: int, against: str | None) -> AcceptResult:
    if stored and not against:
        return AcceptResult(
            True, f"Nothing to accept: {stored:,} of {plural(planned, 'run')} already count for this code."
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
