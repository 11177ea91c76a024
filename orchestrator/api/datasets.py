"""`data check` and `data download`. Both print as they go, and return how many things are wrong."""

from collections.abc import Sequence
from pathlib import Path

from sdgbench.orchestrator.launch import dataset_setup


def check(benchmarks: Sequence[str], folder: Path, decode: bool) -> int:
    damaged = 0
    for benchmark in dataset_setup.named_benchmarks(benchmarks, folder):
        damaged += dataset_setup.check(benchmark, folder, decode)
        print()
    return damaged


def download(benchmarks: Sequence[str], folder: Path) -> int:
    return sum(dataset_setup.download(each, folder) for each in dataset_setup.named_benchmarks(benchmarks, folder))
