"""Checking a `--data` folder, and downloading what it lacks."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from sdgbench.models import weights as pretrained
from sdgbench.models.family import Family
from sdgbench.orchestrator.benchmarks.base import Benchmark
from sdgbench.orchestrator.benchmarks.own_data import OwnData
from sdgbench.orchestrator.data import copies
from sdgbench.orchestrator.data.download import fetch, is_fetched
from sdgbench.orchestrator.data.download_urls import DOWNLOADS, STEPS
from sdgbench.orchestrator.data.images import AbsentError, Domain, ImageFiles
from sdgbench.orchestrator.data.transfer import DownloadError
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.planning.sweep.names import PAPER
from sdgbench.orchestrator.registry.catalog import BACKBONES, BENCHMARKS, pretrained_weights
from sdgbench.orchestrator.registry.settings import weights_setting
from sdgbench.orchestrator.spec import RunSpec
from sdgbench.orchestrator.support.console import counted, say
from sdgbench.orchestrator.support.wording import plural

_MOST_NAMED = 20


def named_benchmarks(names: Sequence[str], data: Path) -> list[Benchmark]:
    """Without names, all that read from `--data`. `folder` and `manifest` take `data` itself as their path."""
    classes = dict.fromkeys(BENCHMARKS[name] for name in names) or [
        c for c in BENCHMARKS.classes.values() if c.needs_data
    ]
    return [cls(**({"path": data} if issubclass(cls, OwnData) else {})) for cls in classes]


def check(benchmark: Benchmark, data: Path, decode: bool = False) -> int:
    """Print what was found, in which layout and how much, and what is missing. Returns how many domains are damaged."""
    print(f"{benchmark.name}: {benchmark.title}", flush=True)
    if not benchmark.official:
        print(f"  classes: {', '.join(benchmark.classes)}", flush=True)
    advice: dict[str, None] = {}
    damaged, found = 0, {}
    for name in benchmark.domains:
        try:
            domain = found[name] = benchmark.read(data, name)
        except AbsentError as error:
            print(f"  {name}: missing: {error}", flush=True)
            if (benchmark.name, name) in DOWNLOADS:
                advice[f"`sdgbench data download {benchmark.name}` fetches what has a public address."] = None
            advice[STEPS.get((benchmark.name, name), "")] = None
        except (InputError, OSError) as error:
            print(f"  {name}: damaged: {error}", flush=True)
            damaged += 1
        else:
            faults = _undecodable(domain) if decode else []
            damaged += bool(faults)
            state = f"damaged: {len(faults):,} of its images cannot be read," if faults else "found,"
            print(f"  {name}: {state} as {domain.layout}", flush=True)
            for fault in faults[:_MOST_NAMED]:
                print(f"    {fault}", flush=True)
            print(f"    {_counts(benchmark, name, domain)}", flush=True)
            for note in domain.notes + benchmark.shortfalls(name, domain):
                print(f"    {note}", flush=True)
    if isinstance(benchmark, OwnData) and (pairs := list(copies.pairs(found))):
        print(f"  {plural(len(pairs), 'pair')} of equal images. A target is not scored on those that its source has:")
        print("\n".join(f"    {one} = {other}" for one, other in pairs), flush=True)
    for line in filter(None, advice):
        print(f"  To get it: {line}", flush=True)
    for weights, hub_file in _checkpoints(benchmark).items():
        state = "found" if pretrained.cached(weights, hub_file) else "not downloaded yet"
        print(f"  weights {weights}: {state}", flush=True)
    return damaged


def download(benchmark: Benchmark, data: Path) -> int:
    """Fetch what is absent, and print the steps for what cannot be fetched. Returns the number of failures."""
    failures = 0
    steps: dict[str, None] = {}
    for name in benchmark.domains:
        try:
            _download_domain(benchmark, data, name)
            say(f"{benchmark.name} {name}: ready")
        except AbsentError:
            steps[STEPS.get((benchmark.name, name), "")] = None
        except (DownloadError, InputError, OSError) as error:
            say(f"{benchmark.name} {name}: {error}")
            failures += 1
    for line in filter(None, steps):
        print(f"{benchmark.name}, by hand: {line}")
    for weights, hub_file in _checkpoints(benchmark).items():
        try:
            say(f"{benchmark.name} weights {weights}: {pretrained.locate(weights, hub_file)}")
        except pretrained.WeightsError as error:
            say(f"{benchmark.name}: {error}")
            failures += 1
    return failures


def _download_domain(benchmark: Benchmark, data: Path, name: str) -> None:
    """Raises if the domain is not readable afterwards. Data in another toolkit's layout is left alone."""
    archives = DOWNLOADS.get((benchmark.name, name), [])
    # An archive may be readable without its lists, and then still wants them.
    half_fetched = len({is_fetched(archive, data) for archive in archives}) > 1
    if data.is_dir() and not half_fetched:
        with suppress(AbsentError):
            benchmark.read(data, name)
            return
    for archive in archives:
        fetch(archive, data)
    if not data.is_dir():
        raise AbsentError(f"there is no folder {data}")
    benchmark.read(data, name)


def _undecodable(domain: Domain) -> list[str]:
    """What is wrong with each image file or mask. Sets share files, and each is decoded once."""
    faults = []
    done: dict[Path, set[bytes]] = {}
    for images in (each for part in domain.sets.values() for each in (part, part.masks)):
        if isinstance(images, ImageFiles):
            names = done.setdefault(images.root, set())
            for index, name in enumerate(counted(images.names.tolist(), f"Decoding {images.root}", len(images))):
                if name not in names:
                    names.add(name)
                    try:
                        images.open(index)
                    except InputError as error:
                        faults.append(str(error))
    return faults


def _counts(benchmark: Benchmark, name: str, domain: Domain) -> str:
    official = benchmark.official.get(name, {})
    if len(domain.sets) > 3:
        found = sum(map(len, domain.sets.values()))
        return (
            f"{plural(len(domain.sets), 'set')} with {plural(found, 'image')} "
            f"(official: {len(official)} with {sum(official.values()):,})"
        )
    return ", ".join(
        f"{part} {len(images):,}" + (f" (official: {official[part]:,})" if part in official else "")
        for part, images in domain.sets.items()
    )


def _checkpoints(benchmark: Benchmark) -> dict[str, str]:
    """The hub name and file of each checkpoint that the paper's tables use on this benchmark."""
    backbones = [spec.backbone for spec in _papers_runs() if spec.benchmark.name == benchmark.name]
    if not backbones and benchmark.needs_data:
        return _own_checkpoints(benchmark)
    return {name: BACKBONES[part.name].hub_file for part in backbones if (name := pretrained_weights(part))}


@cache
def _papers_runs() -> list[RunSpec]:
    return [run.spec for scale in ("paper", "small") for run in make_plan([PAPER], scale=scale, seeds=1).runs]


def _own_checkpoints(benchmark: Benchmark) -> dict[str, str]:
    """Those of its recipes, for a benchmark that is in none of the tables."""
    found: dict[str, str] = {}
    for differences in benchmark.scales.values():
        recipe = benchmark.recipe | differences
        backbone = BACKBONES[str(recipe["backbone"])]
        setting = None if issubclass(backbone, Family) else weights_setting(backbone)  # a launch fetches those
        if setting and (weights := recipe.get(setting.name, setting.default)):
            found[str(weights)] = backbone.hub_file
    return found
