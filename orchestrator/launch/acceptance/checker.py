"""Comparing the edited code with a stored run, or with the earlier code where that run would not repeat."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace

import torch

from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.execution.resources import this_machine
from sdgbench.orchestrator.launch import preflight
from sdgbench.orchestrator.launch.acceptance import comparison
from sdgbench.orchestrator.launch.acceptance.comparison import SHORT_STEPS, Point, first_difference
from sdgbench.orchestrator.launch.acceptance.earlier_code import earlier_code
from sdgbench.orchestrator.launch.acceptance.samples import Kind, Sample, expected_steps
from sdgbench.orchestrator.launch.data_check import AvailableData
from sdgbench.orchestrator.planning.plan import RunPlan
from sdgbench.orchestrator.registry import plugins
from sdgbench.orchestrator.registry.catalog import ROLES
from sdgbench.orchestrator.registry.versions import Version
from sdgbench.orchestrator.runs.planned import PlannedRun
from sdgbench.orchestrator.spec import RunSpec
from sdgbench.orchestrator.support.console import say
from sdgbench.orchestrator.tracking.curves import read_history
from sdgbench.orchestrator.tracking.files.store_files import StoreFiles
from sdgbench.orchestrator.training.inputs import close_datasets
from sdgbench.orchestrator.training.job import Job, WorkerConfig
from sdgbench.orchestrator.training.threads import torch_threads


@dataclass
class Checker:
    plan: RunPlan
    store: StoreFiles
    worker: WorkerConfig
    device: str  # as the user gave it
    versions: Sequence[Version]
    before: Sequence[plugins.Given]
    earlier: dict[Kind, tuple[plugins.Plugin, ...]] = field(default_factory=dict)

    @contextmanager
    def prepared(self, chosen: list[tuple[Kind, list[Sample]]]) -> Iterator[None]:
        """Finds what is lacking before anything trains."""
        for kind, sampled in chosen:
            for sample in sampled:
                self._device_of(sample)
            if not all(comparison.repeats_here(each.record.tags) for each in sampled):
                self.earlier[kind] = earlier_code(kind, self.worker.plugins, self.before, self.versions)
        runs = [sample.run for _, sampled in chosen for sample in sampled]
        plan = replace(self.plan, runs=runs)
        available = AvailableData(plan, {}, self.worker.data, self.store, self.worker.cache.folder)
        available.refuse_other_data(self.store)
        for run in runs:
            run.evaluations = [
                e for e in run.evaluations if (run.spec.dataset, run.target_of(e)) not in available.absent
            ]
        self.worker = preflight.checked_config(self.worker, plan, list(map(Job, runs)), available)
        with ExitStack() as held:
            held.callback(close_datasets)
            yield

    def check(self, kind: Kind, sample: Sample) -> tuple[str, str | None]:
        """What was compared, and the first difference."""
        record, run = sample
        say(f"Checking {sample.name}")
        parent = self.store.weights(record.spec.parent.id).read_bytes() if record.spec.parent else None
        if not comparison.repeats_here(record.tags):
            return self._beside_earlier_code(kind, sample, parent)
        history, file = read_history(self.store, record), self.store.weights(record.id)
        old = comparison.stored_points(history, int(record.tags["step"]), record.state == "diverged")
        if file.exists() and self.store.has_whole(file):
            old[-1] = replace(old[-1], weights=file.read_bytes())
        with torch_threads(int(record.tags["hardware.threads"])):
            difference = first_difference(old, comparison.replayed(run, self.worker, parent, old))
        return f"It was trained again to its end, and {comparison.compared(old, run)} equal the stored ones", difference

    def _beside_earlier_code(self, kind: Kind, sample: Sample, parent: bytes | None) -> tuple[str, str | None]:
        """Where the stored numbers would not repeat even without an edit."""
        record, new = sample
        worker = replace(self.worker, device=self._device_of(sample))
        # An average or an adapter may be of the edited file, and is then scored anew.
        new = replace(new, evaluations=[e for e in new.evaluations if not e.readout.is_derived], evaluation_count=1)
        old, whole = replace(new, spec=_as_before(kind.acceptance.applied(new.spec))), new
        is_short = record.tags.get("hardware.device") == "cuda" and record.state == "finished" and not parent
        is_short = is_short and expected_steps(new.spec) > SHORT_STEPS
        with _deterministic(), torch_threads(torch.get_num_threads()):
            with self._loaded(self.earlier[kind]):
                spread = _spread_steps(old, worker) if is_short else []
                if spread:
                    old, new = comparison.shortened(old), comparison.shortened(new)
                points = list(comparison.trained(old, worker, parent))
            difference = first_difference(points, comparison.trained(new, worker, parent))
            if spread and not difference:
                difference = first_difference(spread, comparison.spread_steps(whole, worker))
            elif difference:
                with self._loaded(self.earlier[kind]):
                    if first_difference(points, comparison.trained(old, worker, parent)):
                        difference = "even the earlier code does not repeat its own numbers here. Try --device cpu"
        length = "a shortened run" if spread else "the whole run"
        what = (
            f"Its stored numbers cannot be repeated here, so the earlier and the edited code each trained {length} on "
            f"the {'GPU' if worker.device == 'cuda' else 'CPU'} in deterministic mode, and agree in "
            f"{comparison.compared(points, new)}"
        )
        if spread:
            what += f". They also agree in {len(spread)} single steps from all over the whole run"
        return what, difference

    def _device_of(self, sample: Sample) -> str:
        if sample.record.tags.get("hardware.device") != "cuda" or self.device == "cpu":
            return "cpu"
        if not this_machine().gpus:
            raise InputError(
                f"{sample.name} was trained on a GPU, and PyTorch finds none here. Accept on a machine with one, "
                "or give --device cpu, which cannot show an edit that acts only on a GPU or in bf16."
            )
        return "cuda"

    @contextmanager
    def _loaded(self, code: Sequence[plugins.Plugin]) -> Iterator[None]:
        try:
            plugins.load_all(code)
            close_datasets()
            yield
        finally:
            plugins.load_all(self.worker.plugins)
            close_datasets()


def _as_before(spec: RunSpec) -> RunSpec:
    """Without the settings that the earlier code lacks."""
    return spec.with_parts(
        lambda role, part: replace(part, settings=part.hashed) if ROLES[role][part.name] in plugins.ORIGINS else part
    )


def _spread_steps(run: PlannedRun, worker: WorkerConfig) -> list[Point]:
    """Empty for a method that cannot skip steps, which is then compared in full."""
    with suppress(Exception):
        points = comparison.spread_steps(run, worker)
        if all(each.is_finite for each in points):
            return points
    return []


@contextmanager
def _deterministic() -> Iterator[None]:
    """An operation that has no such form only warns. If that matters, the code differs from itself, and is refused."""
    was = torch.are_deterministic_algorithms_enabled(), torch.is_deterministic_algorithms_warn_only_enabled()
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(was[0], warn_only=was[1])
