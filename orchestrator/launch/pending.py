"""What a plan still needs, given the store."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.evaluation.scores import Evaluation, ScoreKey
from sdgbench.orchestrator.planning.plan import RunPlan
from sdgbench.orchestrator.readouts.base import evaluated_steps
from sdgbench.orchestrator.registry.catalog import BENCHMARKS
from sdgbench.orchestrator.registry.plugins import ACCEPTED, ORIGINS
from sdgbench.orchestrator.runs.planned import PlannedRun
from sdgbench.orchestrator.runs.readouts import has_curve
from sdgbench.orchestrator.spec import RunSpec
from sdgbench.orchestrator.tracking.asked import with_earlier_requests
from sdgbench.orchestrator.tracking.curves import read_curves
from sdgbench.orchestrator.tracking.figure_files import has_exhibit
from sdgbench.orchestrator.tracking.files.store_files import StoreFiles
from sdgbench.orchestrator.tracking.predictions import lacks_predictions
from sdgbench.orchestrator.tracking.records import Curves, RunRecord
from sdgbench.orchestrator.training.job import Job, average_name

Absent = Collection[tuple[str, str]]  # the dataset and name of each target domain that is not at hand
Rerun = Mapping[str, RunRecord] | None  # the stored runs to train again, which the records then leave out


def missing_jobs(
    plan: RunPlan, records: dict[str, RunRecord], store: StoreFiles, absent: Absent = (), rerun: Rerun = None
) -> list[Job]:
    curves = _stated_curves(plan, records, store)
    jobs = {run.spec.id: _job(_without(absent, run), records, curves, store) for run in plan.runs}
    for run in plan.runs:
        own, children = jobs[run.spec.id], [jobs[child.spec.id] for child in run.children]
        awaited = any(job and not job.from_weights for job in children)
        if awaited and not has_weights(run.spec, records, store):
            needs = own.run if own else replace(run, evaluations=[], exhibits=[])
            if is_trained(records.get(run.spec.id)):
                needs = replace(_without(absent, run), groups=frozenset())
            jobs[run.spec.id] = Job(replace(needs, keep_weights=True))
    for run_id, job in jobs.items():
        if job and rerun and run_id in rerun:
            jobs[run_id] = replace(_replacing(job, rerun[run_id], store, absent), is_rerun=True)
        elif job and not job.from_weights and is_trained(records.get(run_id)):
            jobs[run_id] = _replacing(job, records[run_id], store, absent)
    # Within a seed the longest start first, so that none is left running alone at the end.
    return sorted(filter(None, jobs.values()), key=lambda j: (j.run.spec.seed, j.from_weights, -j.run.core_seconds))


def _replacing(job: Job, record: RunRecord, store: StoreFiles, absent: Absent) -> Job:
    """It gives all that the stored run has, since other tables show that."""
    run = with_earlier_requests(job.run, record)
    kept = {each.key for each in run.averages if store.weights(average_name(record.id, each.key)).exists()}
    keeps_weights = run.keep_weights or store.weights(record.id).exists()
    run = replace(run, keep_weights=keeps_weights, kept_averages=run.kept_averages | kept)
    return replace(job, run=_without(absent, run), replaces=True)


def launch_jobs(
    plan: RunPlan,
    records: dict[str, RunRecord],
    store: StoreFiles,
    data: Path | None,
    absent: Absent = (),
    rerun: Rerun = None,
) -> list[Job]:
    """The missing jobs, and then those that only add predictions. A plan is complete without the latter."""
    jobs = {job.run.spec.id: job for job in missing_jobs(plan, records, store, absent, rerun)}
    for run in plan.runs:
        benchmark, job = BENCHMARKS[run.spec.benchmark.name], jobs.get(run.spec.id)
        if benchmark.task != "classification" or (benchmark.needs_data and not data) or (job and not job.from_weights):
            continue
        lacking = _predictable(_without(absent, run), records, store)
        if lacking and job:
            evaluations = list(dict.fromkeys(job.run.evaluations + lacking))
            jobs[run.spec.id] = replace(job, run=replace(job.run, evaluations=evaluations))
        elif lacking:
            own = replace(run, evaluations=lacking, exhibits=[], groups=frozenset(), kept_averages=frozenset())
            jobs[run.spec.id] = Job(own, from_weights=True, only_predicts=True)
    return list(jobs.values())


def _predictable(run: PlannedRun, records: dict[str, RunRecord], store: StoreFiles) -> list[Evaluation]:
    """The stored scores that lack their predictions, where stored weights can give them."""
    if (record := records.get(run.spec.id)) is None:
        return []
    scored = [each for each in run.evaluations if each.key in record.metrics and not (each.is_of_sources or each.stage)]
    lacking = [
        each
        for each in scored
        if lacks_predictions(store, record, ScoreKey(each.metric, each.domain, (), each.images, each.readout.key))
        and (not each.average or store.has_whole(store.weights(average_name(run.spec.id, each.average.key))))
    ]
    return lacking if lacking and (run.spec.checkpoint or has_weights(run.spec, records, store)) else []


def chosen_for_rerun(words: Sequence[str], plan: RunPlan, records: dict[str, RunRecord]) -> dict[str, RunRecord]:
    """The stored runs that `--rerun` names, and those that were fine-tuned from them."""
    planned = {run.spec.id: records[run.spec.id] for run in plan.runs if run.spec.id in records}
    chosen: set[str] = set()
    for word in (part.strip().lower() for each in words for part in each.split(",")):
        if word == "diverged":
            chosen |= {run_id for run_id, record in planned.items() if record.state == "diverged"}
        elif word in planned:
            chosen.add(word)
        elif word in records:
            raise InputError(f"--rerun {word} names {records[word].name}, which is no run of these sweeps and options")
        else:
            raise InputError(f"--rerun takes `diverged` or an id from `sdgbench status`, and no stored run is {word!r}")
    return {key: r for key, r in records.items() if key in chosen or (r.spec.parent and r.spec.parent.id in chosen)}


def edited_parts(plan: RunPlan, records: dict[str, RunRecord]) -> list[str]:
    """A line for each part that has runs to train, and stored runs that only other code of it made."""

    def revisions(specs: Iterable[RunSpec]) -> set[tuple[str, int]]:
        return {(part.name, part.revision) for spec in specs for _, part in spec.named_parts}

    stored = revisions(record.spec for record in records.values())
    trained = revisions(record.spec for record in records.values() if is_trained(record))
    planned = revisions(run.spec for run in plan.runs)
    accepted = planned & {(edit.name, edit.earlier) for each in ACCEPTED.values() for edit in each.edits}
    lines = []
    for name in sorted({name for name, _ in planned - stored} & {name for name, _ in trained}):
        if any(name == other for other, _ in accepted):
            lines.append(
                f"The edit of {name} is accepted for some of these runs. The others are of the edited version."
            )
            continue
        line = f"The code of {name} has changed, or a file that its settings name, so its stored runs do not count."
        if any(vars(cls)["name"] == name for cls in ORIGINS):
            line += " After a harmless edit, `sdgbench accept` keeps them."
        lines.append(line)
    return lines


def has_weights(spec: RunSpec, records: dict[str, RunRecord], store: StoreFiles) -> bool:
    return spec.id in records and records[spec.id].state == "finished" and store.has_whole(store.weights(spec.id))


def is_trained(record: RunRecord | None) -> bool:
    return record is not None and record.has_ended


def planned_state(spec: RunSpec, records: dict[str, RunRecord]) -> str:
    if spec.id in records:
        return records[spec.id].state
    parent = records.get(spec.parent.id) if spec.parent else None
    return "blocked" if parent and parent.state in ("failed", "diverged") else "new"


def _without(absent: Absent, run: PlannedRun) -> PlannedRun:
    if not absent:
        return run
    possible = [
        evaluation for evaluation in run.evaluations if (run.spec.dataset, run.target_of(evaluation)) not in absent
    ]
    if possible == run.evaluations:
        return run
    exhibits = [e for e in run.exhibits if not any((run.spec.dataset, each.domain) in absent for each in e.sets)]
    keep_weights = run.keep_weights or run.keep_for_late_targets
    averages = frozenset(each.key for each in run.averages) if run.keep_for_late_targets else run.kept_averages
    return replace(run, evaluations=possible, exhibits=exhibits, keep_weights=keep_weights, kept_averages=averages)


def _stated_curves(plan: RunPlan, records: dict[str, RunRecord], store: StoreFiles) -> dict[str, Curves]:
    """Of the stored runs for which the user stated `evaluations`. A scale's own count never trains a run again."""
    runs = [run for run in plan.runs if (run.stated_evaluation_counts or run.intervals) and run.spec.id in records]
    if not runs:
        return {}
    keys = {evaluation.key for run in runs for evaluation in run.evaluations}
    return read_curves(store, [records[run.spec.id] for run in runs], keys)


def _lacking_steps(run: PlannedRun, evaluation: Evaluation, record: RunRecord, curves: Curves) -> set[int]:
    """The steps at which the score is wanted and not stored. A stage's score is stored at the last step."""
    total = int(record.tags["step"])
    wanted = evaluated_steps(run.stated_evaluation_counts, run.intervals, total)
    wanted = wanted if evaluation.has_curve and has_curve(evaluation.readout) else frozenset()
    stored = {total, *curves.get(evaluation.key, ())} if evaluation.key in record.metrics else set()
    return {total, *wanted} - stored


def _with_underlying_curves(run: PlannedRun) -> PlannedRun:
    """Also score the models that its rows average or adapt.

    A later row may show one of them, and stored weights would leave it only the last step to select.
    """
    derived = [each for each in run.evaluations if each.readout.is_derived and not each.stage]
    under = [model for each in derived for model in (each.plain, each._replace(adapter=None))]
    added = [each for each in under if each.has_curve and has_curve(each.readout)]
    return replace(run, evaluations=list(dict.fromkeys(run.evaluations + added))) if added else run


def _job(run: PlannedRun, records: dict[str, RunRecord], curves: dict[str, Curves], store: StoreFiles) -> Job | None:
    record = records.get(run.spec.id)
    parent = records.get(run.spec.parent.id) if run.spec.parent else None
    if parent and parent.state == "diverged":
        return None
    if record and run.groups:
        open_groups = frozenset(group for group in run.groups if group.key not in record.stopped_in)
        if run.may_stop and not open_groups:
            return None
        run = replace(run, groups=frozenset() if is_trained(record) else open_groups)
    if record is None or not is_trained(record):
        return Job(run, from_weights=True) if run.spec.checkpoint else Job(_with_underlying_curves(run))
    steps = {each: _lacking_steps(run, each, record, curves.get(run.spec.id, {})) for each in run.evaluations}
    lacking = [evaluation for evaluation in run.evaluations if steps[evaluation]]
    exhibits = [exhibit for exhibit in run.exhibits if not has_exhibit(store, record, exhibit.name)]
    if record.state == "diverged" or not (lacking or exhibits):
        return None
    stored = has_weights(run.spec, records, store)
    averages = {each.average.key for each in lacking if each.average}
    unstored = {key for key in averages if not store.has_whole(store.weights(average_name(run.spec.id, key)))}
    midway = any(each.stage or steps[each] != {int(record.tags["step"])} for each in lacking) or bool(unstored)
    midway |= any(exhibit.is_curve for exhibit in exhibits)
    if run.spec.checkpoint is None and (midway or not stored):
        return Job(_with_underlying_curves(run))
    rest = replace(run, evaluations=lacking, exhibits=exhibits, evaluation_count=1)
    return Job(replace(rest, keep_weights=False, kept_averages=frozenset()), from_weights=True)
