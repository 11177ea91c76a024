"""The two rows of a sweep's `compare`, image by image. Runs are paired by their source and seed."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from statistics import fmean
from typing import NamedTuple

import numpy as np

from sdgbench.orchestrator.data.images import Numbers
from sdgbench.orchestrator.evaluation.prediction_files import PredictionFile
from sdgbench.orchestrator.evaluation.scores import ScoreKey
from sdgbench.orchestrator.report.cells import Cell
from sdgbench.orchestrator.report.shown_runs import ShownRun, shown_runs
from sdgbench.orchestrator.report.statistics import mcnemar
from sdgbench.orchestrator.report.table import Table
from sdgbench.orchestrator.spec import RunSpec
from sdgbench.orchestrator.support.checksums import DamagedError
from sdgbench.orchestrator.tracking.predictions import NoPredictionsError, read_predictions

SAMPLE = 12  # images that are shown of each kind


class Transfer(NamedTuple):
    dataset: str
    source: str
    target: str


class Example(NamedTuple):
    """A test image that only one of the rows gets right."""

    spec: RunSpec
    key: ScoreKey
    set: str
    digest: str  # of that set
    image: int
    path: str | None
    label: str
    mistake: str  # what the other row predicts


Thumbnails = Callable[[Sequence[Example]], list[bytes | None]]  # a PNG of each image that is at hand


@dataclass(frozen=True)
class Pair:
    """Both rows on one target, with one seed."""

    images: int
    fixed: int
    broken: int
    p: float
    by_class: dict[str, tuple[float, float]]  # both accuracies, for each class that the target has
    fixed_examples: list[Example]
    broken_examples: list[Example]


@dataclass
class ComparedRows:
    rows: tuple[str, str]
    pairs: dict[Transfer, dict[int, Pair]] = field(default_factory=dict)  # by seed, if every seed of both has its own
    lacking: dict[Transfer, str] = field(default_factory=dict)  # why the others have none
    damaged: list[str] = field(default_factory=list)

    def by_class(self, table: Table, column: str) -> dict[str, dict[int, tuple[float, float]]] | None:
        """Both accuracies by class and seed, as a mean over the column's targets. None unless all are there."""
        first, second = (_runs(table, [table.rows[row][column]]) for row in self.rows)
        shared = [key for key in first if key in second]
        if not shared or any(transfer not in self.pairs for transfer, _ in shared):
            return None
        found: dict[str, dict[int, list[tuple[float, float]]]] = defaultdict(lambda: defaultdict(list))
        for transfer, seed in shared:
            for name, both in self.pairs[transfer][seed].by_class.items():
                found[name][seed].append(both)
        return {
            name: {seed: (fmean(a for a, _ in own), fmean(b for _, b in own)) for seed, own in seeds.items()}
            for name, seeds in found.items()
        }

    def examples(self) -> tuple[list[Example], list[Example]]:
        """Fixed and broken ones, from each source and target in turn, with its first seed."""
        firsts = [seeds[min(seeds)] for seeds in self.pairs.values()]
        return _in_turn(pair.fixed_examples for pair in firsts), _in_turn(pair.broken_examples for pair in firsts)


def compare_rows(table: Table) -> ComparedRows | None:
    if not table.layout.style.compare:
        return None
    one, other = table.layout.style.compare
    compared = ComparedRows((one, other))
    first, second = (_runs(table, table.rows[row].values()) for row in compared.rows)
    for transfer, seed in (key for key in first if key in second):
        try:
            pair = _pair(table, first[transfer, seed], second[transfer, seed])
            compared.pairs.setdefault(transfer, {})[seed] = pair
        except NoPredictionsError as error:
            compared.lacking[transfer] = str(error)
        except DamagedError as error:
            compared.lacking[transfer] = "a file of predictions is damaged"
            compared.damaged.append(str(error))
    compared.pairs = {transfer: seeds for transfer, seeds in compared.pairs.items() if transfer not in compared.lacking}
    return compared


def _runs(table: Table, cells: Iterable[Cell]) -> dict[tuple[Transfer, int], tuple[ShownRun, ScoreKey]]:
    return {
        (Transfer(run.record.spec.dataset, run.record.spec.source, key.domain), run.seed): (run, key)
        for run in shown_runs(table, cells)
        for key in run.steps
    }


def _pair(table: Table, *runs: tuple[ShownRun, ScoreKey]) -> Pair:
    first, second = (read_predictions(table.results.store, run.record, key, run.steps[key]) for run, key in runs)
    if first.sets != second.sets:
        raise NoPredictionsError("the two rows were scored on different images")
    labels = first.rows["label"].to_numpy()
    before, after = (file.rows["predicted"].to_numpy() == labels for file in (first, second))
    fixed, broken = np.flatnonzero(after & ~before), np.flatnonzero(before & ~after)
    sizes, *hits = (np.bincount(labels, weights) for weights in (None, before, after))
    by_class = {
        first.class_name(label): (100 * hits[0][label] / sizes[label], 100 * hits[1][label] / sizes[label])
        for label in np.flatnonzero(sizes).tolist()
    }
    # The sets of CIFAR-C show the same images, which must not count as independent ones.
    p = mcnemar(np.bincount(first.rows["image"], after.astype(int) - before))
    run, key = runs[0]
    examples = (_examples(run.record.spec, key, *each) for each in [(first, fixed), (second, broken)])
    return Pair(len(labels), len(fixed), len(broken), p, by_class, *examples)


def _examples(spec: RunSpec, key: ScoreKey, mistaken: PredictionFile, lines: Numbers) -> list[Example]:
    """Drawn at random, and the same in every report."""
    chosen = mistaken.rows.iloc[np.random.RandomState(0).permutation(lines)[:SAMPLE]]
    return [
        Example(
            spec,
            key,
            line["set"],
            mistaken.sets[line["set"]],
            line["image"],
            line["path"] if isinstance(line["path"], str) else None,
            mistaken.class_name(line["label"]),
            mistaken.class_name(line["predicted"]),
        )
        for line in chosen.to_dict("records")
    ]


def _in_turn(lists: Iterable[list[Example]]) -> list[Example]:
    return [each for turn in zip_longest(*lists) for each in turn if each][:SAMPLE]
