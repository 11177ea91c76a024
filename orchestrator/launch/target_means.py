"""A run logs its mean over targets as it trains. That goes stale when its dataset gains or loses a domain."""

import math
from collections.abc import Iterator
from statistics import fmean

from sdgbench.orchestrator.evaluation.scores import POOLED, TARGET_MEAN, pooled
from sdgbench.orchestrator.launch.data_check import AvailableData
from sdgbench.orchestrator.planning.plan import RunPlan
from sdgbench.orchestrator.registry.catalog import BENCHMARKS
from sdgbench.orchestrator.spec import RunSpec
from sdgbench.orchestrator.tracking.records import RunRecord

_PLAIN, _POOLED = f"/{TARGET_MEAN}", f"/{TARGET_MEAN}/{POOLED}"


def corrected_means(
    plan: RunPlan, records: dict[str, RunRecord], available: AvailableData
) -> Iterator[tuple[RunRecord, dict[str, float]]]:
    """The runs with stale means, and those means over today's targets. NaN where a target's score is lacking.

    Domains change only with the data, so a launch without its data corrects nothing.
    """
    for run in plan.runs:
        record, spec = records.get(run.spec.id), run.spec
        averages = BENCHMARKS[spec.benchmark.name].averages_targets  # or else such a key is a plugin's own
        if record is None or not averages or spec.dataset not in available.found:
            continue
        means = {key: _mean(key, record, spec, available) for key in record.metrics if key.endswith((_PLAIN, _POOLED))}
        if stale := {key: mean for key, mean in means.items() if not _is_same(mean, record.metrics[key])}:
            yield record, stale


def _mean(key: str, record: RunRecord, spec: RunSpec, available: AvailableData) -> float:
    start, dataset = key.rpartition(_PLAIN)[0], available.dataset(spec)  # as in `stage_3/accuracy_500`
    targets = dataset.splits.targets(spec.sources)
    scores = [record.metrics.get(f"{start}/{target}", math.nan) for target in targets]
    mean = fmean(scores)
    if key.endswith(_PLAIN) or math.isnan(mean):
        return mean
    if not available.found[spec.dataset].keys() >= set(targets):
        # The sizes are unknown, so the plain mean has to tell.
        return record.metrics[key] if _is_same(mean, record.metrics.get(start + _PLAIN, mean)) else math.nan
    return pooled(scores, [dataset.whole_size(spec, target) for target in targets])


def _is_same(one: float, other: float) -> bool:
    return math.isclose(one, other, abs_tol=1e-9) or (math.isnan(one) and math.isnan(other))
