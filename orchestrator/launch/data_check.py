"""Which of a plan's data is at hand, and whether it is the data that the store knows."""

from pathlib import Path

from sdgbench.orchestrator.console import say
from sdgbench.orchestrator.data.download_urls import STEPS
from sdgbench.orchestrator.data.images import AbsentError, Fingerprint
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.launch.pending import is_trained
from sdgbench.orchestrator.planning.catalog import BENCHMARKS
from sdgbench.orchestrator.planning.plan import Plan
from sdgbench.orchestrator.planning.spec import RunSpec
from sdgbench.orchestrator.tracking.records import RunRecord
from sdgbench.orchestrator.tracking.store import PinnedDomain, Store
from sdgbench.orchestrator.training.inputs import Dataset, domain_of


class AvailableData:
    """Reads every domain that the plan uses.

    Data that is given is read even with nothing to train, lest stored tables pass for results on it.
    """

    def __init__(self, plan: Plan, records: dict[str, RunRecord], data: Path | None, store: Store) -> None:
        self._data = data
        self._datasets: dict[str, Dataset] = {}
        self.found: dict[str, dict[str, PinnedDomain]] = {}  # by dataset and domain
        self.absent: set[tuple[str, str]] = set()
        untrained = {run.spec.dataset for run in plan.runs if not is_trained(records.get(run.spec.id))}
        sources = {(run.spec.dataset, domain) for run in plan.runs for domain in _trained_on(run.spec)}
        needed = {
            (repr(run.spec.benchmark), domain): run.spec
            for run in plan.runs
            for domain in [*_trained_on(run.spec), *(domain_of(evaluation, run.spec) for evaluation in run.tested)]
        }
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

    def refuse_other_data(self, store: Store) -> None:
        for dataset, domains in self.found.items():
            pinned = store.pinned_data(dataset)
            if differences := [
                d for name in domains if name in pinned for d in _differences(name, pinned[name], domains[name])
            ]:
                raise InputError(
                    f"this is not the {dataset} data that the runs in {store.folder} used: "
                    f"{'; '.join(differences)}. Give the same data again, or use another --store."
                )

    def notes(self) -> list[str]:
        return list(dict.fromkeys(n for domains in self.found.values() for d in domains.values() for n in d.notes))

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
        notes = domain.notes + benchmark.shortfalls(name, domain)
        self.found.setdefault(spec.dataset, {})[name] = PinnedDomain(domain.fingerprints(), notes)


def _trained_on(spec: RunSpec) -> list[str]:
    few_shot = BENCHMARKS[spec.benchmark.name].few_shot_domain if spec.parent else None
    return [spec.source, few_shot] if few_shot else [spec.source]


def _differences(domain: str, then: PinnedDomain, now: PinnedDomain) -> list[str]:
    changed = [name for name, fingerprint in now.sets.items() if then.sets.get(name, fingerprint) != fingerprint]
    if not changed:
        return []
    differences = [f"{domain}/{name} {_difference(then.sets[name], now.sets[name])}" for name in changed[:3]]
    return differences + [
        f"it was noted then that: {note.removesuffix('.')}" for note in then.notes if note not in now.notes
    ]


def _difference(then: Fingerprint, now: Fingerprint) -> str:
    if then.images != now.images:
        return f"has {now.images} images and had {then.images}"
    return "has other labels" if then.labels != now.labels else "has other image content"
