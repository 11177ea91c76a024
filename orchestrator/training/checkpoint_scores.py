"""Scoring a model that was trained elsewhere."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sdgbench.models import trained_weights
from sdgbench.models.backbone import Backbone
from sdgbench.models.trained_weights import Saved
from sdgbench.models.weights import WeightsError, load_whole
from sdgbench.orchestrator.benchmarks.domainbed import OffersDomainBed
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.evaluation.accuracy import Predictions, predict
from sdgbench.orchestrator.evaluation.network_size import network_size
from sdgbench.orchestrator.evaluation.scores import SOURCE_VAL
from sdgbench.orchestrator.readouts.base import Timeline
from sdgbench.orchestrator.runs.networks import build_network
from sdgbench.orchestrator.runs.planned import PlannedRun
from sdgbench.orchestrator.spec import RunSpec
from sdgbench.orchestrator.support.wording import plural, some_names
from sdgbench.orchestrator.training import seeding
from sdgbench.orchestrator.training.device import Device
from sdgbench.orchestrator.training.events import Event, Finished, Started
from sdgbench.orchestrator.training.figure_data import exhibited
from sdgbench.orchestrator.training.inputs import Dataset, has_checksum, worker_dataset
from sdgbench.orchestrator.training.job import WorkerConfig
from sdgbench.orchestrator.training.observed_run import Models
from sdgbench.orchestrator.training.run_scores import RunScores
from sdgbench.orchestrator.training.scorer import Scorer, testing

_NO_TRAINING = Timeline(0, frozenset([0]))
_ORDER_SAMPLE = 2000


class Loaded(NamedTuple):
    model: Backbone
    saved: Saved
    ignored: list[str]  # the file's tensors that are no part of the network


class _FromFile(Models):
    def copy(self, model: Backbone) -> Backbone:
        copied = load_checkpoint(self.spec, self.dataset).model
        self.device.place(copied)
        return copied


def score_checkpoint(run: PlannedRun, worker: WorkerConfig) -> Iterator[Event]:
    """A checkpoint's job in a launch."""
    device = Device.for_run(worker.device, run.spec)
    dataset = worker_dataset(run.spec, worker)
    model, _, ignored = table_model(run.spec, dataset)
    named = {"ignored_tensors": some_names(ignored)} if ignored else {}
    yield Started(device.environment() | named, trains=False)
    shape = dataset.benchmark.image_shape(run.spec.recipe.settings["image_size"])
    for event in scored(run, model, dataset, worker, device):
        if isinstance(event, Finished):
            yield replace(event, metrics=event.metrics | network_size(model, shape))
        else:
            yield event


def scored(run: PlannedRun, model: Backbone, dataset: Dataset, worker: WorkerConfig, device: Device) -> Iterator[Event]:
    scorer = Scorer(run.spec, dataset, worker.cache, device)
    device.place(model)
    _refuse_other_order(run, model, scorer, dataset)
    readouts = RunScores(run, _NO_TRAINING, scorer, _FromFile(run.spec, dataset, worker, device))
    if readouts.show_divergence(scores := readouts.take(0, model)):
        raise InputError(f"the model in {_file(run.spec)} gives logits that are not finite, so it has no scores")
    yield from exhibited(run.exhibits, model, scorer, {})
    yield readouts.finished(0, scores)


def table_model(spec: RunSpec, dataset: Dataset) -> Loaded:
    saved = (loaded := load_checkpoint(spec, dataset)).saved
    if spec.protocol and saved.trial not in (None, spec.seed):
        raise InputError(
            f"{saved.file} was trained on the splits of DomainBed's trial {saved.trial}, and stands for the seed "
            f"{spec.seed}. List a source's files in the order of the table's seeds."
        )
    return loaded


def _refuse_seen_targets(spec: RunSpec, dataset: Dataset, saved: Saved) -> None:
    benchmark = dataset.benchmark
    numbered = benchmark.numbered_domains() if isinstance(benchmark, OffersDomainBed) else sorted(benchmark.domains)
    trained = saved.trained_domains(benchmark.name, numbered)
    if seen := [name for name in dataset.splits.targets(spec.sources) if name in trained]:
        raise InputError(
            f"{saved.file} says that it was trained on the targets {', '.join(seen)}. So it is no model of "
            f"{spec.source} alone. Give its source as {'+'.join(sorted(trained))}."
        )


def load_checkpoint(spec: RunSpec, dataset: Dataset) -> Loaded:
    """Every tensor comes from the file, and the outputs are in the benchmark's order."""
    assert spec.checkpoint is not None
    settings, benchmark, file = spec.checkpoint.settings, dataset.benchmark, _file(spec)
    shape = benchmark.image_shape(spec.recipe.settings["image_size"])
    # Retrieval reads no classifier, and is tested on other people.
    expected = None if benchmark.task == "retrieval" else len(benchmark.classes)
    seeding.seed_globally(spec.seed, "model")
    try:
        saved = trained_weights.read_saved(file, settings["entry"])
        if not has_checksum(file, settings["file"]):
            raise InputError(f"{file} has changed since it was planned. Plan again.")
        _refuse_seen_targets(spec, dataset, saved)
        model = build_network(spec, expected or 2, benchmark.normalisation, shape)
        state, ignored = trained_weights.own_names(model, saved)
        if (found := trained_weights.class_count(model, state)) not in (None, model.classes):
            if expected:
                raise InputError(
                    f"the classifier in {file} has {plural(found, 'class', 'classes')}, "
                    f"and {benchmark.title} has {expected:,} "
                    f"({some_names(benchmark.classes)})"
                )
            model = build_network(spec, found or 2, benchmark.normalisation, shape)
        load_whole(model.net, state, str(file), spec.backbone.name)
    except WeightsError as error:
        raise InputError(str(error)) from None
    if settings["order"]:
        trained_weights.reorder_classes(model, settings["order"])
    if settings["mean"]:
        trained_weights.normalise_with(model, (settings["mean"], settings["std"]))
    model.may_fold = settings["folds"]
    return Loaded(model, saved, ignored)


def swapped_classes(found: Predictions, classes: int) -> dict[int, int]:
    """The classes that are steadily taken for one another and hardly ever for themselves, with the output of each.

    A weak model does not do that, and a good one does if its outputs are in another order.
    """
    taken = {}
    for label in np.flatnonzero(np.bincount(found.labels) >= 5):
        shares = np.bincount(found.predicted[found.labels == label], minlength=classes) / np.sum(found.labels == label)
        if shares[label] <= 0.1 and shares.max() >= 0.6:
            taken[int(label)] = int(shares.argmax())
    swapped = {label: output for label, output in taken.items() if output in taken}
    return swapped if len(set(swapped.values())) > 1 and np.isin(found.labels, list(swapped)).sum() >= 20 else {}


def _refuse_other_order(run: PlannedRun, model: Backbone, scorer: Scorer, dataset: Dataset) -> None:
    """Where the order of classes is only assumed. Targets never take part in this."""
    spec, names = run.spec, dataset.benchmark.classes
    assert spec.checkpoint is not None
    own = next((each for each in run.evaluations if each.domain in (SOURCE_VAL, spec.source)), None)
    if own is None or dataset.benchmark.task != "classification" or spec.checkpoint.settings["names_classes"]:
        return
    with testing(model, scorer.device):
        sets, tested = scorer.tested(model, own)
        swapped = swapped_classes(predict(tested.logits(next(iter(sets.values())).sample(_ORDER_SAMPLE))), len(names))
    if swapped:
        examples = some_names([f"{names[label]} as output {output}" for label, output in swapped.items()])
        raise InputError(
            f"the outputs of {_file(spec)} seem to be in another order than {dataset.benchmark.title}'s classes "
            f"({some_names(names)}). On {spec.source} it gives {examples}, counting from 0. "
            "List the classes in the order of its outputs as checkpoint.classes."
        )


def _file(spec: RunSpec) -> Path:
    assert spec.checkpoint is not None
    return Path(spec.checkpoint.outside["path"])
