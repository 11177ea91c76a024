"""`scoring.metric`, which takes the place of accuracy in a table."""

import re
from collections.abc import Collection

from sdgbench.orchestrator.benchmarks.base import Benchmark, Column, declared_metrics
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.evaluation.class_scores import renamed
from sdgbench.orchestrator.evaluation.scores import Evaluation, Metric, capitalised, common_name
from sdgbench.orchestrator.registry.settings import definer, is_shipped

ACCURACY = "accuracy"

_DEFINITIONS = {
    "balanced-accuracy": "Balanced accuracy is the mean recall of the classes that a test set has.",
    "macro-f1": "Macro-F1 is the mean F1 of the classes that a test set has or that are predicted on it.",
}


def shared_metric(benchmark: Benchmark, stated: Collection[str]) -> str:
    """`stated` has those of the table's rows."""
    if len(stated) > 1:
        raise InputError(
            f"a column cannot hold both {' and '.join(sorted(stated))}. State one scoring.metric above the rows. "
            "A second sweep with the other shares its runs."
        )
    (metric,) = stated
    if metric == ACCURACY:
        return metric
    columns = benchmark.columns(list(benchmark.sources))
    if all(with_metric(column, metric) == column for column in columns):
        raise InputError(f"{benchmark.name}'s tables show no accuracy for scoring.metric to replace with {metric}")
    if not is_shipped(definer(type(benchmark), "score")) and metric not in declared_metrics(benchmark):
        raise InputError(
            f"{benchmark.name} has a `score` of its own. For scoring.metric {metric}, that must return {metric} "
            "wherever it returns accuracy, and the class must list it in `metrics`."
        )
    return metric


def metric_named(name: str, benchmark: Benchmark, shown: str) -> Metric:
    """`shown` takes the place of accuracy. Which way any other score is better, only the benchmark can say."""
    if metric := ({shown: Metric(shown)} | declared_metrics(benchmark)).get(name):
        return metric
    raise InputError(
        f"{benchmark.name} has the score {name}, and does not say whether higher is better. Add "
        f'`Metric("{name}", higher_is_better=...)` to the `metrics` of its class.'
    )


def with_metric(column: Column, metric: str) -> Column:
    scores = {source: [renamed(score, metric) for score in listed] for source, listed in column.scores.items()}
    return column if metric == ACCURACY else column._replace(scores=scores)


def evaluated_by(evaluation: Evaluation, metric: str) -> Evaluation:
    return evaluation._replace(metric=metric) if evaluation.metric == ACCURACY else evaluation


def describe_columns(text: str, metric: str) -> str:
    """`text` speaks of accuracy."""
    name = common_name([metric])
    if metric == ACCURACY:
        return text
    text, count = re.subn(
        r"(top-1 )?\b[Aa]ccuracy(?= \(%\))", lambda old: name if old[0].islower() else capitalised(name), text
    )
    return f"{text} {'' if count else f'The cells show {name} in place of accuracy. '}{_DEFINITIONS[metric]}"
