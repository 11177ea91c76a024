"""Everything that can be found wrong before Ray starts and before the store is touched."""

from collections.abc import Callable, Sequence
from pathlib import Path

import joblib
import torch

from models import weights as pretrained
from orchestrator.benchmarks.recipe import Recipe
from orchestrator.data.cache import decoded
from orchestrator.data.images import Dataset, Fingerprint, ImageSet
from orchestrator.errors import InputError, choose
from orchestrator.planning.assignments import CHECKSUM
from orchestrator.planning.catalog import BENCHMARKS
from orchestrator.planning.plan import Plan
from orchestrator.tracking.store import Store
from orchestrator.training.inputs import build_backbone, evaluation_images, training_images
from orchestrator.training.job import Job


def count_gpus(device: str) -> int:
    """The GPUs that trials will use."""
    device = choose("device", device, ["auto", "cpu", "cuda"])
    gpus = torch.cuda.device_count() if device != "cpu" and torch.cuda.is_available() else 0
    if device == "cuda" and not gpus:
        raise InputError("--device cuda asks for a GPU, and PyTorch finds none here. Use --device cpu or auto.")
    return gpus


def count_cpus(per_trial: int) -> int:
    cpus = int(joblib.cpu_count())  # honours the limits of containers and job schedulers
    if per_trial > cpus:
        raise InputError(f"--cpus-per-trial {per_trial} is more than the {cpus} CPUs here")
    return cpus


def read_datasets(plan: Plan, jobs: Sequence[Job], data: Path | None, store: Store) -> dict[str, Dataset]:
    """Data that is given is checked even with nothing to train, lest stored tables pass for results on it."""
    runs = plan.runs if data is not None else [job.run for job in jobs]
    datasets = {}
    for name, part in {run.spec.benchmark.name: run.spec.benchmark for run in runs}.items():
        try:
            datasets[name] = BENCHMARKS.build(part).read(data)
        except OSError as error:
            raise InputError(f"cannot read {error.filename}: {error.strerror}") from None
        refuse_other_data(name, datasets[name], store)
    return datasets


def refuse_other_data(benchmark: str, dataset: Dataset, store: Store) -> None:
    pinned = store.pinned_data(benchmark)
    if pinned is None:
        return
    differences = [
        f"{name} {_difference(pinned.sets[name], now)}"
        for name, now in dataset.fingerprints().items()
        if pinned.sets.get(name, now) != now
    ]
    if differences:
        raise InputError(
            f"this is not the {benchmark} data that the runs in {store.folder} used: {'; '.join(differences)}. "
            "Give the same data again, or use another --store."
        )


def fetch_weights(plan: Plan, jobs: Sequence[Job]) -> dict[str, Path]:
    """Find or download each checkpoint, and load it once to see that it fits."""
    files = dict(plan.weight_files)
    specs = [job.run.spec for job in jobs if not job.from_weights]
    for (_, name), spec in {(s.backbone.name, s.backbone.settings.get("weights")): s for s in specs}.items():
        if name is None:
            continue
        if name.startswith(CHECKSUM) and name not in files:
            raise InputError(f"training needs the weights file itself, not its checksum {name}")
        try:
            if name not in files:
                files[name] = pretrained.locate(name).absolute()
            build_backbone(spec, files)
        except pretrained.WeightsError as error:
            raise InputError(f"{error}\nName other weights with --set weights=FILE or a hub name.") from None
    return files


def decode_images(jobs: Sequence[Job], datasets: dict[str, Dataset], cache: Path, say: Callable[[str], None]) -> None:
    """Fill the cache now, so that a damaged image stops the launch and not each of its runs."""
    needed: dict[tuple[ImageSet, int], None] = {}
    for job in jobs:
        spec = job.run.spec
        dataset = datasets[spec.benchmark.name]
        source = training_images(spec, dataset)
        Recipe(**spec.recipe.settings).total_steps(len(source[0]))  # refuses a batch larger than the source
        needed |= dict.fromkeys([source, *evaluation_images(job.run, dataset).values()])
    say(f"Preparing the decoded images in {cache}")
    try:
        for images, size in needed:
            decoded(images, size, cache)
    except OSError as error:
        raise InputError(f"cannot write the cache {cache}: {error.strerror}. Choose another --cache.") from None


def _difference(then: Fingerprint, now: Fingerprint) -> str:
    if then.images != now.images:
        return f"has {now.images} images and had {then.images}"
    return "has other labels" if then.labels != now.labels else "has other image content"
