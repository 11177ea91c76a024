"""What can be found wrong with the packages, the weights and the images before anything trains."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sdgbench.models import weights as pretrained
from sdgbench.orchestrator.data.cache import Cache
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.execution.resources import Node, ResourceRequest
from sdgbench.orchestrator.launch.data_check import AvailableData
from sdgbench.orchestrator.launch.machine_checks import cache_findings, store_findings
from sdgbench.orchestrator.launch.progress import training_cost
from sdgbench.orchestrator.planning.plan import RunPlan
from sdgbench.orchestrator.registry.catalog import BACKBONES, pretrained_weights
from sdgbench.orchestrator.support import defaults, disks
from sdgbench.orchestrator.support.checksums import CHECKSUM
from sdgbench.orchestrator.support.console import say
from sdgbench.orchestrator.support.files import absolute, checksum
from sdgbench.orchestrator.support.wording import plural
from sdgbench.orchestrator.training import readiness
from sdgbench.orchestrator.training.cards import card_problems
from sdgbench.orchestrator.training.checkpoint_scores import table_model
from sdgbench.orchestrator.training.job import Job, WorkerConfig


def refuse_unusable_cards(request: ResourceRequest) -> None:
    """With a card that PyTorch cannot use, `auto` would train on the CPU for days, or fail every run."""
    if request.device != "cpu" and request.gpus_per_trial != 0 and (found := card_problems(request.is_local)):
        raise InputError("\n".join([*map(str, found), "To train on the CPU, give --device cpu."]))


def check_folders(store: Path, cache: Path | None) -> None:
    """The quick part of `doctor`. A folder that cannot be written is refused, in its own words, when it is used."""
    for finding in [*store_findings(store), *(cache_findings(cache) if cache else ())]:
        if finding.verdict == "note":
            say(f"warning: {finding.text} {finding.cure}")


def checked_config(worker: WorkerConfig, plan: RunPlan, jobs: Sequence[Job], available: AvailableData) -> WorkerConfig:
    """With the weights and the data that the driver found."""
    readiness.check_packages(jobs)
    disks.require_temporary_room()
    worker = replace(worker, cache=_usable(worker.cache))
    for spec in (job.run.spec for job in jobs if job.run.spec.checkpoint):
        table_model(spec, available.dataset(spec))
    files = _fetch_weights(plan, jobs, available)
    for note in available.notes() + (_paper_scale_warning(jobs) if worker.device == "cpu" else []):
        say(note)
    fingerprints = {name: {k: d.sets for k, d in domains.items()} for name, domains in available.found.items()}
    return replace(worker, weight_files=files, fingerprints=fingerprints)


def prepare_machine(machine: Node, jobs: Sequence[Job], worker: WorkerConfig, available: AvailableData) -> None:
    readiness.check_compiler(worker)
    say(f"Preparing the decoded images in {worker.cache.folder}")
    readiness.decode_images(jobs, available.dataset, replace(worker.cache, workers=machine.cpus))


def prepare_cluster(nodes: Sequence[Node], jobs: Sequence[Job], worker: WorkerConfig) -> WorkerConfig:
    """With what nodes must match. Trials compare too, since nodes may join later."""
    from sdgbench.orchestrator.execution.ray.node_checks import check_nodes

    sums = {
        name: name.removeprefix(CHECKSUM) if name.startswith(CHECKSUM) else checksum(file)
        for name, file in worker.weight_files.items()
    }
    worker = replace(worker, versions=readiness.versions(), weight_sums=sums)
    counted = plural(len(nodes), "node")
    say(f"Checking {counted}, and preparing the decoded images in {worker.cache.folder}")
    check_nodes(nodes, jobs, worker)
    return worker


def _usable(cache: Cache) -> Cache:
    """Only the default gives way. A folder that the user chose is refused later, if it cannot be written to."""
    if cache.folder != absolute(defaults.cache_folder()) or disks.can_write(cache.folder):
        return cache
    other = disks.temporary_cache()
    say(f"{cache.folder} cannot be written to, so the cache is {other}. --cache chooses another.")
    return replace(cache, folder=other)


def _hub_cache() -> Path | None:
    """Where to download to, if not where Hugging Face would."""
    from huggingface_hub.constants import HF_HUB_CACHE

    return None if disks.can_write(Path(HF_HUB_CACHE)) else disks.temporary_cache() / "huggingface"


def _fetch_weights(plan: RunPlan, jobs: Sequence[Job], available: AvailableData) -> dict[str, Path]:
    """Find or download each checkpoint, and load it once to see that it fits."""
    files = dict(plan.weight_files)
    for spec in readiness.pretrained_specs(jobs):
        backbone, name = spec.backbone.name, str(pretrained_weights(spec.backbone))
        if name.startswith(CHECKSUM) and name not in files:
            raise InputError(f"training needs the weights file itself, not its checksum {name}")
        try:
            if name not in files:
                files[name] = pretrained.locate(name, BACKBONES[backbone].hub_file, _hub_cache()).absolute()
            available.dataset(spec).backbone(spec, files)
        except pretrained.WeightsError as error:
            raise InputError(
                f"{error}\nNo other weights are used in their place. To choose others, give a file or a hub name: "
                f"--set {backbone}.weights=..."
            ) from None
    return files


def _paper_scale_warning(jobs: Sequence[Job]) -> list[str]:
    costly = [job for job in jobs if job.run.scale == "paper" and not job.from_weights]
    warning = (
        f"Without a GPU, training at `paper` scale takes roughly {training_cost(costly)} of CPU core time. "
        "Cheaper: --scale medium, --scale small or --scale smoke."
    )
    return [warning] if costly else []
