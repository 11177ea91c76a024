"""What the MLflow UI says about an experiment. Its examples are taken from a run, so that they find something."""

import re
from collections.abc import Collection, Iterable, Mapping

from mlflow.entities import Experiment

from sdgbench.orchestrator.evaluation.scores import SOURCE_VAL, TARGET_MEAN
from sdgbench.orchestrator.tracking import upgrade
from sdgbench.orchestrator.tracking.files.store import TAG
from sdgbench.orchestrator.tracking.records import RunRecord

DESCRIPTION = "mlflow.note.content"  # the UI shows this tag as Markdown

_NO_EXAMPLES = "A run has a tag `sdgbench.table.<sweep>` for each launched sweep that uses it."
_NAMED_SCORES = re.compile(r"choose a score such as (`[^`]+`(?: or `[^`]+`)*)")


def description(dataset: str) -> str:
    name = re.sub(r"([^\w\s])", r"\\\1", " ".join(dataset.split()))
    return (
        f"sdgbench's runs on **{name}**. Each trains on one `source` domain, and is scored on unseen ones.\n\n"
        "Parameters are the settings of sweep files. Scores are percentages, named `<metric>/<domain>`. On a sample "
        "of the images, its size follows the metric. The artifact `routes.png` shows what a run trained on.\n\n"
        f"{_NO_EXAMPLES} That tag holds the run's rows. "
        "A run that you delete here is missing from its tables until `sdgbench run` trains it again."
    )


def lacks_examples(experiment: Experiment) -> bool:
    text = upgrade.description(experiment.tags.get(DESCRIPTION, _NO_EXAMPLES), _NO_EXAMPLES)
    return experiment.lifecycle_stage == "active" and _NO_EXAMPLES in text


def with_examples(experiment: Experiment, tags: Iterable[str], metrics: Collection[str]) -> str | None:
    """Its description with examples from a finished run's tags and scores. None if it needs no change."""
    text = _text(experiment)
    changed = _covering(text, tags, metrics)
    return changed if changed != text and experiment.lifecycle_stage == "active" else None


def from_records(experiments: Mapping[str, Experiment], records: Iterable[RunRecord]) -> dict[str, str]:
    """The new descriptions, by dataset, of the experiments whose examples do not serve all these runs."""
    old = {dataset: _text(each) for dataset, each in experiments.items() if each.lifecycle_stage == "active"}
    new = dict(old)
    for record in records:
        if (dataset := record.spec.dataset) in new:
            new[dataset] = _covering(new[dataset], record.tags, record.metrics)
    return {dataset: text for dataset, text in new.items() if text != old[dataset]}


def _text(experiment: Experiment) -> str:
    text: str = experiment.tags.get(DESCRIPTION) or description(experiment.tags[f"{TAG}dataset"])
    return upgrade.description(text, _NO_EXAMPLES)


def _covering(text: str, tags: Iterable[str], metrics: Collection[str]) -> str:
    """Makes the text name a score of this run, since runs on other samples have others. What a user added stays."""
    named = _NAMED_SCORES.search(text)
    if named and any(key in metrics for key in named[1].split("`")):
        return text
    table = min((tag for tag in tags if tag.startswith("table.")), default=None)
    scores = [key for key in metrics if re.fullmatch(r"(?!loss/|speed/)[\w .-]+/[\w ./-]+", key)]
    if table is None or not scores:
        return text
    score = min(scores, key=lambda key: (key.count("/"), TARGET_MEAN not in key, SOURCE_VAL in key, key))
    if named:
        return f"{text[: named.end()]} or `{score}`{text[named.end() :]}"
    examples = (
        f"To sort or plot runs, choose a score such as `{score}`. "
        f"To see the runs of a sweep that was launched, search as in ``tags.`{TAG}{table}` != ''``."
    )
    return text.replace(_NO_EXAMPLES, examples)
