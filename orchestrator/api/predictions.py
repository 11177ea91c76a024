"""`sdgbench.load_predictions`."""

import warnings
from collections import Counter
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import union_categoricals

from sdgbench.orchestrator.api import arguments
from sdgbench.orchestrator.api.arguments import PathArgument
from sdgbench.orchestrator.api.calls import isolated_call
from sdgbench.orchestrator.api.plans import Plan, Plugins, Sweeps
from sdgbench.orchestrator.api.stored_tables import stored_tables
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.evaluation.prediction_files import PredictionFile
from sdgbench.orchestrator.evaluation.scores import ScoreKey
from sdgbench.orchestrator.planning.sweep.python_values import Options, only_options
from sdgbench.orchestrator.report.shown_runs import selected
from sdgbench.orchestrator.support.console import say
from sdgbench.orchestrator.support.wording import plural
from sdgbench.orchestrator.tracking.files.store import Store
from sdgbench.orchestrator.tracking.predictions import ADVICE, NoPredictionsError, read_predictions, stored_names
from sdgbench.orchestrator.tracking.records import RunRecord, read_records
from sdgbench.orchestrator.tracking.run_choice import choose_run

_NUMBERS = ["seed", "step", "eval_images"]


class _Wanted(NamedTuple):
    record: RunRecord
    key: ScoreKey
    step: int | None = None
    sweep: str = ""
    row: str = ""
    seed: int | None = None  # the table's, which a checkpoint only stands for


def load_predictions(
    sweeps: Plan | Sweeps | None = None,
    *,
    runs: str | list[str] | None = None,
    store: PathArgument | None = None,
    only: Options | None = None,
    scale: str | None = None,
    seeds: int | None = None,
    overrides: Options | None = None,
    select: str | None = None,
    plugins: Plugins | None = None,
    tracking_uri: str | None = None,
) -> pd.DataFrame:
    """A line for each run and test image, with its `label`, the `predicted` class and the `confidence`.

    With `sweeps`, they are the predictions behind the tables that `sdgbench.report` gives for the same arguments, and
    `only={"row": "ERM"}` takes a part. Otherwise they are those of the last step of the `runs` with these ids, or of
    all runs. Warns if some are not stored. Raises `InputError` if none is, and for bad input.

    The other columns are:

    - `sweep` and `row`, which are empty unless you name a sweep, and the `run` with its `source` and `seed`.
    - `readout` and `step`. The readout is the stage, average or adapter, and is empty for the trained model itself.
    - `target`, its `set`, such as `test` or `fog/3`, and `eval_images`, which is the size of a sample.
    - `image`, which is the number in that set or sample, its `path` if it has one, and whether it was `correct`.

    Classes are given by name. The confidence is the predicted class's probability, to four decimals.
    """
    with isolated_call():
        uri = arguments.optional_text("tracking_uri", arguments.or_variable("tracking_uri", tracking_uri))
        opened = Store.existing(arguments.store_folder(store), uri)
        records = read_records(opened)
        if sweeps is None:
            if any(each is not None for each in (only, scale, seeds, overrides, select, plugins)):
                raise InputError("only, scale, seeds, overrides, select and plugins need a sweep")
            ids = [choose_run(arguments.text("runs", each), records) for each in arguments.listed(runs)]
            wanted = [each for run in (records if runs is None else ids) for each in _of_run(opened, records[run])]
        elif runs is not None:
            raise InputError("give either sweeps or runs")
        else:
            options = only_options(arguments.options("only", only))
            tables, messages = stored_tables(opened, records, sweeps, scale, seeds, overrides, select, plugins)
            for message in messages:
                say(message)
            wanted = [
                _Wanted(run.record, key, step, table.layout.sweep, run.row, run.seed)
                for table, run in selected(tables, options)
                for key, step in {_plain(key): step for key, step in run.steps.items()}.items()
            ]
        found, lacking = [], {}
        for each in wanted:
            try:
                found.append((each, read_predictions(opened, each.record, each.key, each.step)))
            except NoPredictionsError as error:
                lacking[each.record.id] = str(error)
        reasons = [f"For {plural(count, 'run')}, {reason}." for reason, count in Counter(lacking.values()).items()]
        if not found:
            raise InputError(" ".join([*reasons, ADVICE]) if reasons else "no run that you asked for has results")
        frame = _joined(found)
    if reasons:
        warnings.warn(" ".join([*reasons, ADVICE]), stacklevel=2)
    return frame


def _plain(key: ScoreKey) -> ScoreKey:
    """Every metric of a target has the same predictions."""
    return ScoreKey("accuracy", key.domain, images=key.images, readout=key.readout)


def _of_run(store: Store, record: RunRecord) -> Iterator[_Wanted]:
    keys = [key for key in map(ScoreKey.parse, stored_names(store, record)) if not key.detail]
    if record.state == "finished":
        # Without any, one is asked for all the same, so that the user is told.
        yield from (_Wanted(record, key) for key in keys or [ScoreKey("accuracy", "")])


def _joined(found: list[tuple[_Wanted, PredictionFile]]) -> pd.DataFrame:
    """Column by column, since pandas takes milliseconds for each small frame. Texts would take gigabytes on CIFAR-C."""
    files = [file for _, file in found]
    about = pd.DataFrame([_about(*each) for each in found])
    texts = {name: pd.CategoricalDtype(about[name].unique()) for name in about.columns.difference(_NUMBERS)}
    about = about.astype(texts | {"eval_images": "Int64"})
    about = about.take(np.repeat(np.arange(len(files)), [len(file.rows) for file in files])).reset_index(drop=True)

    # The two columns of classes can be compared only if they have the same categories.
    names: dict[str, int] = {}
    codes: dict[str, list[NDArray[np.int32]]] = {"label": [], "predicted": []}
    for file, column in product(files, codes):
        numbers = file.rows[column].to_numpy()
        own = map(file.class_name, range(max(len(file.classes), numbers.max() + 1)))
        codes[column].append(np.array([names.setdefault(name, len(names)) for name in own], np.int32)[numbers])
    kind = pd.CategoricalDtype(list(names))
    columns = {name: pd.Categorical.from_codes(np.concatenate(each), dtype=kind) for name, each in codes.items()}
    columns["set"] = union_categoricals([file.rows["set"] for file in files])
    rows = pd.concat([file.rows.drop(columns="set") for file in files], ignore_index=True).assign(**columns)
    rows = rows[files[0].rows.columns].assign(correct=rows["label"] == rows["predicted"])
    return pd.concat([about, rows], axis=1)


def _about(wanted: _Wanted, file: PredictionFile) -> dict[str, object]:
    spec, key = wanted.record.spec, wanted.key
    about = {"sweep": wanted.sweep, "row": wanted.row, "run": wanted.record.id, "source": spec.source}
    numbers = spec.seed if wanted.seed is None else wanted.seed, file.step, key.images
    return about | {"readout": key.readout, "target": key.domain} | dict(zip(_NUMBERS, numbers, strict=True))
