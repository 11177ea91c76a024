"""Which of a plan's data is at hand, and whether it is the data that the store knows."""

from contextlib import suppress
from pathlib import Path

from sdgbench.models import weights as pretrained
from sdgbench.orchestrator.data.download_urls import STEPS
from sdgbench.orchestrator.data.images import AbsentError
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.launch.pending import is_trained
from sdgbench.orchestrator.planning.plan import RunPlan
from sdgbench.orchestrator.registry.catalog import BACKBONES, BENCHMARKS, build_splits, pretrained_weights
from sdgbench.orchestrator.runs.planned import PlannedRun
from sdgbench.orchestrator.runs.training_setup import trained_domains
from sdgbench.orchestrator.spec import RunSpec
from sdgbench.orchestrator.support.console import say
from sdgbench.orchestrator.tracking.files import fingerprints
from sdgbench.orchestrator.tracking.files.store_files import PinnedDomain, StoreFiles
from sdgbench.orchestrator.tracking.records import RunRecord
from sdgbench.orchestrator.training.inputs import Dataset


class AvailableData:
    """Reads every domain that the plan uses.

    Data that is given is read even with nothing to train, lest stored tables pass for results on it.
    """

    def __init__(self, plan: RunPlan, records: dict[str, RunRecord], data: Path | None, store: StoreFiles) -> None:
        self._plan, self._data = plan, data
        self._datasets: dict[str, Dataset] = {}
        self.found: dict[str, dict[str, PinnedDomain]] = {}  # by dataset and domain
        self.absent: set[tuple[str, str]] = set()
        untrained = {run.spec.dataset for run in plan.runs if not _is_settled(run, records.get(run.spec.id))}
        parts = {repr(run.spec.benchmark): run.spec.benchmark for run in plan.runs}
        splits = {key: build_splits(part) for key, part in parts.items()}
        sources: set[tuple[str, str]] = set()
        needed: dict[tuple[str, str], RunSpec] = {}
        for run in plan.runs:
            spec, own = run.spec, splits[key := repr(run.spec.benchmark)]
            trained = trained_domains(spec, own)
            sources |= {(spec.dataset, domain) for domain in trained}
            tested = (name for evaluation in run.tested for name in own.tested(evaluation, spec.sources))
            needed |= {(key, domain): spec for domain in [*trained, *tested]}
        for (_, domain), spec in needed.items():
            if data is None and spec.dataset not in untrained and BENCHMARKS[spec.benchmark.name].needs_data:
                if domain not in store.pinned_data(spec.dataset):
                    self.absent.add((spec.dataset, domain))
            else:
                self._read(spec, domain, is_source=(spec.dataset, domain) in sources)

    def dataset(self, spec: RunSpec) -> Dataset:
        key = repr(spec.benchmark)
        if key not in self._datasets:
            self._datasets[key] = Dataset(spec.benchmark, self._data)
        return self._datasets[key]

    def refuse_other_data(self, store: StoreFiles) -> None:
        for dataset, domains in self.found.items():
            pinned = store.pinned_data(dataset)
            if reread := [name for name in domains if name in pinned and _is_read_anew(pinned[name], domains[name])]:
                raise InputError(
                    f"the runs in {store.folder} read the images of {dataset} ({', '.join(reread)}) as an earlier "
                    "release did. Images are now turned upright by their EXIF orientation, laid over white where they "
                    "are transparent, and keep their levels if they have 16 bits. That changes the pixels of these, so "
                    "use another --store. `sdgbench report` still shows the stored results."
                )
            if any(_was_one_class(pinned[name], domains[name]) for name in domains if name in pinned):
                raise InputError(
                    f"the runs in {store.folder} took all of {dataset}'s images for one class, so their scores mean "
                    "nothing. Its classes are found now: use another --store."
                )
            if differences := fingerprints.differences(pinned, domains):
                raise InputError(
                    f"this is not the {dataset} data that the runs in {store.folder} used: "
                    f"{'; '.join(differences)}. Give the same data again, or use another --store."
                )

    def notes(self) -> list[str]:
        """What to say before training, about the images and the user's own weights."""
        notes = [note for domains in self.found.values() for domain in domains.values() for note in domain.notes]
        return list(dict.fromkeys(notes + _replaced_classifiers(self._plan)))

    def _read(self, spec: RunSpec, name: str, is_source: bool) -> None:
        dataset = self.dataset(spec)
        benchmark = dataset.benchmark
        try:
            domain = dataset.domain(name)
        except AbsentError as error:
            problem = f"{benchmark.title}'s domain {name} is not at hand: {error}."
            advice = STEPS.get((benchmark.name, name), "")
            if is_source:
                raise InputError(f"{problem} {advice}") from None
            say(f"{problem} Its cells stay missing; run again once it is there. {advice}")
            self.absent.add((spec.dataset, name))
            return
        notes = domain.notes + dataset.splits.shortfalls(name, domain)
        self.found.setdefault(spec.dataset, {})[name] = PinnedDomain(domain.fingerprints(), notes)


def _is_settled(run: PlannedRun, record: RunRecord | None) -> bool:
    is_stopped = record is not None and run.may_stop and record.stopped_in >= {group.key for group in run.groups}
    return is_stopped or is_trained(record)


def _replaced_classifiers(plan: RunPlan) -> list[str]:
    # A plugin's backbone decides for itself what it loads.
    shipped = [
        run.spec.backbone
        for run in plan.runs
        if BACKBONES[run.spec.backbone.name].__module__.startswith("sdgbench.models.")
    ]
    notes = []
    for name, file in plan.weight_files.items():
        if any(pretrained_weights(backbone) == name for backbone in shipped):
            with suppress(pretrained.WeightsError):  # reported if a run has to start from it
                if classes := pretrained.classifier_size(pretrained.read(str(file), "")):
                    notes.append(
                        f"The classifier in {file} ({classes:,} classes) is replaced by a new one. "
                        "Training starts from the file's other weights. "
                        "To test the file as it is, use `sdgbench score`, or a row with `checkpoint:`."
                    )
    return notes


def _is_read_anew(then: PinnedDomain, now: PinnedDomain) -> bool:
    """Whether the files are the same, and only their reading has changed."""
    return then.sets != now.sets and then.sets == {name: each.of_files for name, each in now.sets.items()}


def _was_one_class(then: PinnedDomain, now: PinnedDomain) -> bool:
    """Stores of format 1 may have taken one more folder around the classes for the only class."""
    before, after = then.sets.get("test"), now.sets.get("test")
    return bool(before and after and before.is_of_one_class and not after.is_of_one_class)
