"""From sweep files to tables: planning, training, tracking and reporting."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from orchestrator.benchmarks.base import Benchmark
    from orchestrator.data.images import Domain, ImageArray
    from orchestrator.errors import InputError
    from orchestrator.methods.base import Batch, Method, Setup
    from orchestrator.report.runs import load_runs

__all__ = ["Batch", "Benchmark", "Domain", "ImageArray", "InputError", "Method", "Setup", "load_runs"]

_MODULES = {
    "Benchmark": "benchmarks.base",
    "InputError": "errors",
    "load_runs": "report.runs",
    **dict.fromkeys(["Domain", "ImageArray"], "data.images"),
    **dict.fromkeys(["Batch", "Method", "Setup"], "methods.base"),
}


def __getattr__(name: str) -> object:
    """Imported on first use, since `sdgbench --help` must not wait for torch."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
