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

    def __init__(
        self,
        plan: RunPlan,
        records: dict[str, RunRecord],
        data: Path | None,
        store: StoreFiles,
        cache: Path | None = None,
    ) -> None:
        self._plan, self._data, self._cache = plan, data, cache
        self._datasets: dict[str, Dataset] = {}
        self.found: dict[str, dict[str, PinnedDomain]] = {}  # by dataset and domain
        self.absent: set[tuple[str, str]] = set()
        untrained = {run.spec.dataset for run in plan.runs if not _is_settled(run, records.get(run.spec.id))}
        parts = {repr(run.spec.benchmark): run.spec.benchmark for run in plan.runs}
        splits = {key: build_splits(part) for key, part in parts.items()}
        sources: set[tuple[str, str]] = set()
        needed: dict[tuple[str, str], RunSpec] = {}
        targets: dict[tuple[str, tuple[str, ...], str], RunSpec] = {}
        for run in plan.runs:
            spec, own = run.spec, splits[key := repr(run.spec.benchmark)]
            trained = trained_domains(spec, own)
            sources |= {(spec.dataset, domain) for domain in trained}
            tested = (name for evaluation in run.tested for name in own.tested(evaluation, spec.sources))
            needed |= {(key, domain): spec for domain in [*trained, *tested]}
            targets |= {(key, spec.sources, target): spec for target in run.tested_targets}
        for (_, domain), spec in needed.items():
            if data is None and spec.dataset not in untrained and BENCHMARKS[spec.benchmark.name].needs_data:
                if domain not in store.pinned_data(spec.dataset):
                    self.absent.add((spec.dataset, domain))
            else:
                self._read(spec, domain, is_source=(spec.dataset, domain) in sources)
        for (_, _, target), spec in targets.items():
            if target in self.found.get(spec.dataset, ()) and (
                note := self.dataset(spec).left_out(spec.sources, target)
            ):
                self.found[spec.dataset][target].left_out[spec.source] = note

    def dataset(self, spec: RunSpec) -> Dataset:
        key = repr(spec.benchmark)
        if key not in self._datasets:
            self._datasets[key] = Dataset(spec.benchmark, self._data, cache_folder=self._cache)
        return self._datasets[key]

    def refuse_other_data(self, store: StoreFiles) -> None:
        for dataset, domains in self.found.items():
            if differences := fingerprints.differences(store.pinned_data(dataset), domains):
                raise InputError(
                    f"this is not the {dataset} data that the runs in {store.folder} used: "
                    f"{'; '.join(differences)}. Give the same data again, or use another --store."
                )

    def notes(self) -> list[str]:
        """What to say before training, about the images and the user's own weights."""
        found = [domain for domains in self.found.values() for domain in domains.values()]
        notes = [note for domain in found for note in [*domain.notes, *domain.left_out.values()]]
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
        pinned = PinnedDomain(domain.fingerprints(), notes, has_classes_in_ids=bool(spec.benchmark.data))
        self.found.setdefault(spec.dataset, {})[name] = pinned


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
