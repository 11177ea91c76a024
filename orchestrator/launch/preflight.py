"""What can be found wrong with the machine, the weights and the images before Ray starts."""

from collections.abc import Sequence
from pathlib import Path

import joblib
import torch

from models import weights as pretrained
from orchestrator.console import counted, say
from orchestrator.data.cache import Cache
from orchestrator.errors import InputError, choose
from orchestrator.launch.survey import Survey
from orchestrator.planning.assignments import CHECKSUM
from orchestrator.planning.catalog import BACKBONES, METHODS
from orchestrator.planning.length import own_recipe
from orchestrator.planning.plan import Plan
from orchestrator.training.inputs import Framed
from orchestrator.training.job import Job, Resources


def find_resources(device: str, cpus_per_trial: int | None) -> Resources:
    """By default a CPU trial takes one core, and a GPU trial its card's share of the cores, for decoding."""
    device = choose("device", device, ["auto", "cpu", "cuda"])
    gpus = torch.cuda.device_count() if device != "cpu" and torch.cuda.is_available() else 0
    if device == "cuda" and not gpus:
        raise InputError("--device cuda asks for a GPU, and PyTorch finds none here. Use --device cpu or auto.")
    cpus = int(joblib.cpu_count())  # honours the limits of containers and job schedulers
    if cpus_per_trial is not None and cpus_per_trial > cpus:
        raise InputError(f"--cpus-per-trial {cpus_per_trial} is more than the {cpus} CPUs here")
    return Resources(cpus, gpus, cpus_per_trial or (max(cpus // gpus, 1) if gpus else 1))


def check_packages(jobs: Sequence[Job]) -> None:
    for method in (job.run.spec.method for job in jobs if not job.from_weights):
        METHODS[method.name].check_installed(method.settings)


def fetch_weights(plan: Plan, jobs: Sequence[Job], survey: Survey) -> dict[str, Path]:
    """Find or download each checkpoint, and load it once to see that it fits."""
    files = dict(plan.weight_files)
    specs = [job.run.spec for job in jobs if not (job.from_weights or job.run.spec.parent)]
    for (backbone, name), spec in {(s.backbone.name, s.backbone.settings.get("weights")): s for s in specs}.items():
        if name is None:
            continue
        if name.startswith(CHECKSUM) and name not in files:
            raise InputError(f"training needs the weights file itself, not its checksum {name}")
        try:
            if name not in files:
                files[name] = pretrained.locate(name, BACKBONES[backbone].hub_file).absolute()
            survey.dataset(spec).backbone(spec, files)
        except pretrained.WeightsError as error:
            raise InputError(
                f"{error}\nNo other weights are used in their place. To choose others, give a file or a hub name: "
                f"--set {backbone}.weights=..."
            ) from None
    return files


def decode_images(jobs: Sequence[Job], survey: Survey, cache: Cache) -> None:
    """Fill the cache now, so that a damaged image stops the launch and not each of its runs."""
    needed: dict[tuple[Framed, Cache], None] = {}
    for job in jobs:
        spec = job.run.spec
        dataset = survey.dataset(spec)
        source = dataset.training(spec)
        own_recipe(spec, dataset.benchmark).total_steps(len(source.images))  # refuses a batch larger than the source
        if not job.from_weights:
            needed[source, cache] = None
        for evaluation in job.run.evaluations:
            sets, framing = dataset.testing(spec, evaluation)
            needed |= dict.fromkeys((Framed(images, framing), cache.shared_by(len(sets))) for images in sets.values())
    say(f"Preparing the decoded images in {cache.folder}")
    try:
        for framed, share in counted(needed, "Sets prepared", len(needed)):
            share.prepare(*framed)
    except OSError as error:
        raise InputError(f"cannot write the cache {cache.folder}: {error.strerror}. Choose another --cache.") from None
