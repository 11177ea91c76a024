"""From sweep files to tables: planning, training, tracking and reporting."""

from importlib import import_module
from typing import TYPE_CHECKING

from sdgbench import old_names

if TYPE_CHECKING:
    from sdgbench.orchestrator.benchmarks.base import Benchmark
    from sdgbench.orchestrator.data.images import Domain, ImageArray
    from sdgbench.orchestrator.errors import InputError
    from sdgbench.orchestrator.methods.base import Batch, Method, Setup
    from sdgbench.orchestrator.report.runs import load_runs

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
    return getattr(import_module(f"sdgbench.orchestrator.{_MODULES[name]}"), name)


old_names.serve(__name__)
