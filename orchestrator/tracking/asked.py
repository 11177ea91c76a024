"""What all tables so far have asked of a stored run. A retraining gives all of it again, since it replaces the run.

The names of the stored scores tell most. Tags tell the rest: averages, adapters, exhibits and evaluated steps.
"""

import json
from contextlib import suppress
from dataclasses import replace

from pydantic import TypeAdapter

from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.evaluation.exhibits import Exhibit
from sdgbench.orchestrator.evaluation.scores import SOURCE_VAL, Evaluation, ReadoutPart, ReadoutSpec, ScoreKey
from sdgbench.orchestrator.registry.catalog import ADAPT, AVERAGE, build_splits
from sdgbench.orchestrator.runs.planned import PlannedRun
from sdgbench.orchestrator.runs.readouts import is_current
from sdgbench.orchestrator.spec import digest
from sdgbench.orchestrator.tracking.records import RunRecord

_ASKED = "asked."
_EXHIBIT = TypeAdapter(Exhibit)


def asked_tags(run: PlannedRun) -> dict[str, str]:
    asked: list[tuple[str, object]] = [("evaluations", count) for count in run.evaluation_counts]
    asked += [("every", interval) for interval in run.intervals] + [("exhibit", each) for each in run.exhibits]
    asked += _parts(run)
    return {f"{_ASKED}{kind}.{digest(value)}": json.dumps(value) for kind, value in asked}


def with_earlier_requests(run: PlannedRun, record: RunRecord) -> PlannedRun:
    """Without what cannot be computed here, such as the scores of a plugin's average that is not loaded."""
    parts = {(role, part.key): part for role in (AVERAGE, ADAPT) for part in _current_parts(record, role)}
    parts |= {(role, part.key): part for role, part in _parts(run)}
    splits = build_splits(run.spec.benchmark)
    metrics = {each.domain: each.metric for each in splits.evaluations(run.spec.sources, None)}
    evaluations = []
    for key in map(ScoreKey.parse, sorted(record.metrics)):
        each = Evaluation(key.domain, key.images, key.metric).of(_readout(key, parts))
        if each.key == str(key) and metrics.get(SOURCE_VAL if each.is_of_sources else each.domain) == each.metric:
            evaluations.append(each)
    exhibits = [
        exhibit
        for exhibit in map(_EXHIBIT.validate_json, _values(record, "exhibit"))
        if all(each.is_of_sources or each.domain in metrics for each in exhibit.sets)
    ]
    return replace(
        run,
        evaluations=list(dict.fromkeys(run.evaluations + evaluations)),
        exhibits=list(dict.fromkeys(run.exhibits + exhibits)),
        stated_evaluation_counts=run.stated_evaluation_counts.union(map(int, _values(record, "evaluations"))),
        intervals=run.intervals.union(map(int, _values(record, "every"))),
    )


def _parts(run: PlannedRun) -> list[tuple[str, ReadoutPart]]:
    pairs = (pair for each in run.evaluations for pair in [(AVERAGE, each.average), (ADAPT, each.adapter)])
    return list(dict.fromkeys((role, part) for role, part in pairs if part))


def _values(record: RunRecord, kind: str) -> list[str]:
    return [value for key, value in sorted(record.tags.items()) if key.startswith(f"{_ASKED}{kind}.")]


def _current_parts(record: RunRecord, role: str) -> list[ReadoutPart]:
    found = []
    for value in _values(record, role):
        with suppress(InputError, OSError, ValueError):  # its plugin or its file is gone, or MLflow cut the tag off
            if is_current(role, part := ReadoutPart(*json.loads(value))):
                found.append(part)
    return found


def _readout(key: ScoreKey, parts: dict[tuple[str, str], ReadoutPart]) -> ReadoutSpec:
    """Without the parts that are unknown."""
    names = key.readout.split("/")
    stage = int(names[0].removeprefix("stage_")) if key.is_of_stage else None
    return ReadoutSpec(stage, parts.get((AVERAGE, names[0])), parts.get((ADAPT, names[-1])))
