"""Whether this machine can train some jobs as the launch expects: packages, pretrained weights and images."""

import socket
from collections.abc import Callable, Sequence
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path

import torch

from sdgbench.models import weights as pretrained
from sdgbench.orchestrator.data import augmented
from sdgbench.orchestrator.data.cache import Cache
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.methods.common.compiling import GRAPHS_ON_THREADS
from sdgbench.orchestrator.registry import plugins
from sdgbench.orchestrator.registry.catalog import ADAPTERS, METHODS, backbone_of, pretrained_weights
from sdgbench.orchestrator.runs.training_setup import training_setup
from sdgbench.orchestrator.spec import RunSpec
from sdgbench.orchestrator.support.checksums import CHECKSUM
from sdgbench.orchestrator.support.console import counted
from sdgbench.orchestrator.training.cards import card_problems
from sdgbench.orchestrator.training.device import compile_obstacle
from sdgbench.orchestrator.training.inputs import Dataset, Framed, has_checksum, weights_file, worker_dataset
from sdgbench.orchestrator.training.job import Job, WorkerConfig

# Those that can change a result. Ray itself compares Python's version and its own.
PACKAGES = ("torch", "torchvision", "numpy", "pillow", "timm")


def problems(jobs: Sequence[Job], worker: WorkerConfig) -> list[str]:
    """Everything that a node of a cluster lacks. Fills its cache too."""
    found = []
    if worker.device == "cuda" and not torch.cuda.is_available():
        found.append("it declares a GPU, and PyTorch finds none there")
    found += map(str, card_problems() if worker.device == "cuda" else ())
    try:
        plugins.require(worker.plugins, [job.run.spec for job in jobs])
    except InputError as error:
        return [*found, str(error)]  # the other checks need its parts
    checks: list[Callable[[], None]] = [
        partial(check_packages, jobs),
        partial(check_compiler, worker),
        *(partial(check_weights, spec, worker) for spec in pretrained_specs(jobs)),
        *(partial(check_checkpoint, job.run.spec) for job in jobs),
        partial(decode_images, jobs, partial(worker_dataset, worker=worker), worker.cache),
    ]
    for check in checks:
        try:
            check()
        except (InputError, pretrained.WeightsError) as error:
            found.append(str(error))
    return found


def require(job: Job, worker: WorkerConfig) -> None:
    """Before each trial, since a node may have joined after the others were checked. Reading the data checks that."""
    if differences := other_versions(versions(), worker.versions):
        raise InputError(f"node {socket.gethostname()}: {'; '.join(differences)}")
    plugins.require(worker.plugins, [job.run.spec])
    for spec in pretrained_specs([job]):
        check_weights(spec, worker)
    check_checkpoint(job.run.spec)


@cache
def versions() -> dict[str, str]:
    """Without the build, as in `+cpu`, since a driver needs no GPU."""
    return {name: version(name).partition("+")[0] for name in PACKAGES}


def other_versions(found: dict[str, str], expected: dict[str, str]) -> list[str]:
    return [
        f"it has {f'{name} {found[name]}' if name in found else f'no {name}'}, and the driver has {wanted}"
        for name, wanted in expected.items()
        if found.get(name) != wanted
    ]


def check_packages(jobs: Sequence[Job]) -> None:
    for method in (job.run.spec.method for job in jobs if not job.from_weights):
        METHODS[method.name].check_installed(method.settings)
    for adapter in {each.adapter.name for job in jobs for each in job.run.evaluations if each.adapter}:
        ADAPTERS[adapter].check_installed()
    for run in (job.run for job in jobs):
        trains_on_copies = run.spec.recipe.settings.get("augmented", "none") != "none"
        if trains_on_copies or any(each.is_augmented for each in run.tested):
            augmented.library_version()
            break


def check_compiler(worker: WorkerConfig) -> None:
    if worker.compile == "graphs" and worker.device != "cuda":
        raise InputError("--compile graphs needs a GPU. On a CPU, use --compile on, or leave the option out.")
    if worker.compile == "graphs" and worker.on_ray and torch.__version__ < GRAPHS_ON_THREADS:
        raise InputError(
            f"--compile graphs needs torch {GRAPHS_ON_THREADS} on Ray's workers, which give each trial a new thread, "
            f"and this is {torch.__version__}. Upgrade torch, or use --compile on or --executor local."
        )
    if worker.compile in ("on", "graphs") and (obstacle := compile_obstacle(worker.device)):
        raise InputError(
            f"--compile {worker.compile} cannot work, since {obstacle}. Mend that, or leave the option out."
        )


def pretrained_specs(jobs: Sequence[Job]) -> list[RunSpec]:
    """One for each backbone and pretrained weights that the jobs start from."""
    specs = [job.run.spec for job in jobs if not (job.from_weights or job.run.spec.parent)]
    distinct = {(backbone_of(spec), pretrained_weights(spec.backbone)): spec for spec in specs}
    return [spec for (_, weights), spec in distinct.items() if weights]


def check_weights(spec: RunSpec, worker: WorkerConfig) -> None:
    """The driver has loaded its copy, so a file with the same checksum loads too."""
    name = pretrained_weights(spec.backbone)
    if name in worker.weight_sums:
        file = weights_file(spec, worker.weight_files)
        if not has_checksum(file, CHECKSUM + worker.weight_sums[name]):
            raise InputError(f"the weights in {file} are not the driver's {name}")


def check_checkpoint(spec: RunSpec) -> None:
    """The file of a row that was trained elsewhere, which the driver has loaded."""
    if spec.checkpoint is None:
        return
    file = Path(spec.checkpoint.outside["path"])
    if not has_checksum(file, spec.checkpoint.settings["file"]):
        problem = "is not the file that was planned" if file.exists() else "is missing"
        raise InputError(
            f"the checkpoint {file} {problem} on {socket.gethostname()}. Every node needs the same file at that path."
        )


def decode_images(jobs: Sequence[Job], dataset_of: Callable[[RunSpec], Dataset], cache: Cache) -> None:
    """Fill the cache now, so that a damaged image stops the launch and not each of its runs."""
    needed: dict[tuple[Framed, Cache], None] = {}
    for job in jobs:
        spec = job.run.spec
        dataset = dataset_of(spec)
        if not spec.checkpoint:
            source = dataset.training(spec)
            training_setup(spec, dataset.benchmark).phases(len(source.images))  # refuses a batch larger than the source
            if not job.from_weights:
                needed[dataset.training_copies(spec) or source, cache] = None
        for evaluation in job.run.tested:
            sets, framing = dataset.testing(spec, evaluation)
            needed |= dict.fromkeys((Framed(images, framing), cache.shared_by(len(sets))) for images in sets.values())
    try:
        for framed, share in counted(needed, "Sets prepared", len(needed)):
            share.prepare(*framed)
    except OSError as error:
        raise InputError(f"cannot write the cache {cache.folder}: {error.strerror}. Choose another --cache.") from None
