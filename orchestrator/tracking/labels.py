"""What is stored only for people who browse the MLflow UI."""

import re
from collections.abc import Iterable

from orchestrator.files import safe_name

DESCRIPTION = "mlflow.note.content"  # the UI shows this tag as Markdown
_LONGEST = 2000  # MLflow cuts tags off at 8,000 characters


def description(dataset: str) -> str:
    name = re.sub(r"([^\w\s])", r"\\\1", " ".join(dataset.split()))
    return (
        f"sdgbench's runs on **{name}**. Each trains on one `source` domain, and is scored on unseen ones.\n\n"
        "Parameters are the settings of sweep files. Scores are percentages, named `<metric>/<domain>`, or as in "
        "`accuracy_500/<domain>` on a sample of 500 images. The artifact `routes.png` shows what a run trained on.\n\n"
        "To see one table's runs, search for ``tags.`sdgbench.table.table-02` != ''``. That tag holds the run's rows. "
        "A run that you delete here is missing from its tables until `sdgbench run` trains it again."
    )


def use_tags(rows: Iterable[tuple[str, str]], stored: dict[str, str]) -> dict[str, str]:
    """The tags to add or change for a run that these sweeps and rows use.

    Each sweep has its own, since MLflow's filters cannot look into a list. Its key is safe inside a filter.
    """
    by_sweep: dict[str, dict[str, None]] = {}
    for sweep, row in rows:
        by_sweep.setdefault(safe_name(sweep), {})[row] = None
    tags = {f"table.{sweep}": "; ".join(names)[:_LONGEST] for sweep, names in by_sweep.items()}
    if sweeps := sorted(key.removeprefix("table.") for key in stored | tags if key.startswith("table.")):
        tags["tables"] = ", ".join(sweeps)[:_LONGEST]
    return {key: value for key, value in tags.items() if stored.get(key) != value}
