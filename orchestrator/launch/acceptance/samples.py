"""Which stored runs an edit would keep, and which of them are trained again to show that it changed nothing."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any, NamedTuple

from sdgbench.orchestrator.registry.accepted import Acceptance, Edit, as_accepted, case_of, kind_of, numbers
from sdgbench.orchestrator.registry.catalog import BENCHMARKS, ROLES
from sdgbench.orchestrator.registry.plugins import ACCEPTED, ORIGINS
from sdgbench.orchestrator.registry.plugins.snapshots import defaults_of
from sdgbench.orchestrator.registry.revisions import REVISIONS, revision
from sdgbench.orchestrator.registry.settings import added_settings
from sdgbench.orchestrator.registry.versions import Version, has_id
from sdgbench.orchestrator.runs.cost import core_seconds
from sdgbench.orchestrator.runs.planned import PlannedRun
from sdgbench.orchestrator.runs.training_setup import training_setup
from sdgbench.orchestrator.spec import Part, RunSpec, digest
from sdgbench.orchestrator.tracking.records import RunRecord

_NEVER, _TODAY = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)


class Sample(NamedTuple):
    record: RunRecord
    run: PlannedRun  # the same run with today's code

    @property
    def name(self) -> str:
        return f"run {self.record.id} ({self.record.name})"


@dataclass(frozen=True, eq=False)
class Kind:
    """The stored runs of one kind and one earlier version."""

    acceptance: Acceptance
    runs: list[PlannedRun]  # the plan's that it would keep
    stored: list[RunRecord] = field(default_factory=list)  # also those of other sweeps


def kinds_to_check(
    planned: Sequence[PlannedRun], records: dict[str, RunRecord], versions: Sequence[Version], against: str | None
) -> list[Kind]:
    """Each kind of planned run that the latest version before the edit has trained, or the version `against`."""
    ended = {run_id: record for run_id, record in records.items() if record.has_ended}
    runs = [replace(run, spec=_as_edited(run.spec)) for run in planned if not run.spec.checkpoint]
    found = [kind for kind in _matched(runs, ended, versions) if not against or _is_of(kind, against, versions)]
    # Where several versions have runs with the same settings, today's among them, the one with the most is kept.
    most, kinds = Counter(_case(run.spec) for run in runs if accepted_id(run.spec) in ended), []
    for kind in _of_latest(found, versions):
        counts = Counter(_case(run.spec) for run in kind.runs)
        lost = {case for case in most if counts[case] <= most[case]}
        most |= counts
        own = {record.id: (record, spec) for record in ended.values() if (spec := _kept_as(kind, record.spec))}
        own = {run_id: (record, spec) for run_id, (record, spec) in own.items() if _case(spec) not in lost}
        # A fine-tuning alone shows nothing of how its parent was trained.
        if counts.keys() - lost and any(not spec.parent for _, spec in own.values()):
            acceptance = replace(kind.acceptance, cases=sorted({_case(spec) for _, spec in own.values()}))
            kinds.append(Kind(acceptance, kind.runs, [record for record, _ in own.values()]))
    return kinds


def accepted_id(spec: RunSpec) -> str:
    """With the edits that are accepted now."""
    return as_accepted(_as_edited(spec), len(spec.sources), ACCEPTED).id


def samples(kind: Kind, with_weights: set[str]) -> list[Sample]:
    """The cheapest of the kind's stored runs that together have its traits."""
    by_sources = {(run.spec.sources, bool(run.spec.parent)): run for run in kind.runs}
    benchmark, pool = BENCHMARKS.build(kind.runs[0].spec.benchmark), []
    for record in kind.stored:
        parent = record.spec.parent
        if (spec := _kept_as(kind, record.spec)) and (not parent or parent.id in with_weights):
            scored = by_sources.get((spec.sources, bool(parent)), PlannedRun(spec, "", 0))
            run = PlannedRun(
                spec,
                "",
                core_seconds(spec, benchmark),
                kind.runs[0].rows,
                scored.evaluations,
                scored.evaluation_count,
                scored.stated_evaluation_counts,
                scored.intervals,
            )
            pool.append(Sample(record, run))
    pool.sort(key=lambda each: (not each.run.evaluations, each.run.core_seconds, each.run.spec.seed, each.record.id))
    traits = [_traits(each) for each in pool]
    wanted, chosen = _wanted(trait for own in traits for trait in own), []
    while wanted:
        counts = [len(own & wanted) for own in traits]
        best = counts.index(max(counts))
        chosen.append(pool[best])
        wanted -= traits[best]
    return chosen


def _matched(runs: Sequence[PlannedRun], ended: dict[str, RunRecord], versions: Sequence[Version]) -> list[Kind]:
    stored: dict[str, list[RunSpec]] = defaultdict(list)
    for record in ended.values():
        stored[_without_code(record.spec)].append(record.spec)
    found: dict[str, Kind] = {}
    for run in runs:
        spec = run.spec
        for old in stored[_without_code(spec)]:
            acceptance = Acceptance(kind_of(spec, len(spec.sources)), _edits(old, spec))
            if acceptance.edits and acceptance.applied(spec).id == old.id and _has_same_files(spec, old, versions):
                found.setdefault(repr(acceptance), Kind(acceptance, [])).runs.append(run)
    return list(found.values())


def _kept_as(kind: Kind, old: RunSpec) -> RunSpec | None:
    """A stored run with today's code, if it is of this kind and version."""
    spec = _like(kind.runs[0].spec, old)
    if spec and kind_of(spec, len(spec.sources)) == kind.acceptance.kind and kind.acceptance.applied(spec).id == old.id:
        return spec
    return None


def _case(spec: RunSpec) -> str:
    return case_of(spec, len(spec.sources))


def expected_steps(spec: RunSpec) -> int:
    return sum(phase.steps for phase in training_setup(spec, BENCHMARKS.build(spec.benchmark)).expected_phases())


def _traits(sample: Sample) -> set[tuple[Hashable, Any]]:
    """An edit may act only past some step, at some values of a setting, on a GPU, or where a run diverged."""
    spec = sample.run.spec
    if spec.parent:
        return {("fine-tuning", 1)}
    own = {((role, part.name, name), value) for role, part in _plugged(spec) for name, value in numbers(part).items()}
    if sample.record.state == "diverged":
        return {(("diverged", key), value) for key, value in own | {("", 1)}}
    on_gpu = sample.record.tags.get("hardware.device") == "cuda"
    return own | {("steps", expected_steps(spec)), ("batch size", spec.batch_size), ("GPU", on_gpu)}


def _wanted(traits: Iterable[tuple[Hashable, Any]]) -> set[tuple[Hashable, Any]]:
    """The longest run, and the least, middle and greatest value of the rest."""
    values: dict[Hashable, list[Any]] = defaultdict(list)
    for key, value in sorted(set(traits), key=lambda trait: trait[1]):
        values[key].append(value)
    return {
        (key, own[place])
        for key, own in values.items()
        for place in ([-1] if key == "steps" else [0, len(own) // 2, -1])
    }


def _plugin(role: str, part: Part) -> type[Any] | None:
    cls = ROLES[role].classes.get(part.name)
    return cls if cls in ORIGINS else None


def _plugged(spec: RunSpec) -> list[tuple[str, Part]]:
    return [(role, part) for role, part in spec.named_parts if _plugin(role, part)]


def _as_edited(spec: RunSpec) -> RunSpec:
    """As it is planned while no edit is accepted."""

    def edited(role: str, part: Part) -> Part:
        if not (cls := _plugin(role, part)):
            return part
        unhashed = tuple(name for name in part.unhashed if name in added_settings(cls))
        return replace(part, revision=revision(cls, part.settings), unhashed=unhashed)

    return spec.with_parts(edited)


def _without_code(spec: RunSpec) -> str:
    """The same before and after an edit, also one that adds a setting at its default."""

    def bare(role: str, part: Part) -> Part:
        if not (cls := _plugin(role, part)):
            return part
        defaults = defaults_of(cls).items()
        return Part(part.name, 0, dict(each for each in part.hashed.items() if each not in defaults), data=part.data)

    return digest([spec.with_parts(bare).id, bool(spec.checkpoint)])


def _edits(old: RunSpec, new: RunSpec) -> list[Edit]:
    return [
        Edit(role, now.name, now.revision, then.revision, {k: v for k, v in now.hashed.items() if k not in then.hashed})
        for (role, then), (_, now) in zip(old.named_parts, new.named_parts, strict=True)
        if then.revision != now.revision
    ]


def _like(planned: RunSpec, old: RunSpec) -> RunSpec | None:
    """A stored run with the code and the paths of a planned one. None if it has other components."""
    parts = {(role, part.name): part for role, part in planned.named_parts}
    if old.checkpoint or [(role, part.name) for role, part in old.named_parts] != list(parts):
        return None

    def today(role: str, part: Part) -> Part:
        new = parts[role, part.name]
        if _plugin(role, part):
            return replace(new, settings=new.settings | part.hashed)
        return replace(part, outside=new.outside)

    return old.with_parts(today)


def _has_same_files(new: RunSpec, old: RunSpec, versions: Sequence[Version]) -> bool:
    """Another content of a file that a setting names is no edit. It may matter for only some images."""
    for (role, then), (_, now) in zip(old.named_parts, new.named_parts, strict=True):
        if (cls := _plugin(role, now)) and now.revision != REVISIONS[cls]:
            codes = [REVISIONS[cls], ORIGINS[cls].with_space, *(each.code for each in versions)]
            if all(revision(cls, now.settings, code) != then.revision for code in codes):
                return False
    return True


def _is_of(kind: Kind, typed: str, versions: Sequence[Version]) -> bool:
    named = {each for v in versions if has_id(v.code, typed) for each in (*v.revisions, *v.earlier_revisions)}
    return any(edit.earlier in named or has_id(edit.earlier, typed) for edit in kind.acceptance.edits)


def _of_latest(kinds: list[Kind], versions: Sequence[Version]) -> list[Kind]:
    """Those whose stored runs count for the version of each component that was launched last before today's."""

    def dates(kind: Kind) -> dict[tuple[str, str], datetime]:
        found = {(role, part.name): _TODAY for role, part in _plugged(kind.runs[0].spec)}
        for edit in kind.acceptance.edits:
            own = [v for v in versions if (v.role, v.name) == (edit.role, edit.name)]
            uses = [v.used for v in own if edit.earlier in (*v.revisions, *v.earlier_revisions)]
            found[edit.role, edit.name] = max(uses, default=_NEVER)
        return found

    dated = [(kind, dates(kind)) for kind in kinds]
    latest = dict(sorted((each for _, own in dated for each in own.items()), key=lambda each: each[1]))
    return [kind for kind, own in dated if own.items() <= latest.items()]
