"""From sweep files to tables: planning, training, tracking and reporting."""

from importlib import import_module
from typing import TYPE_CHECKING

from sdgbench import old_names

if TYPE_CHECKING:
    from sdgbench import Batch, Benchmark, Domain, ImageArray, InputError, Method, Setup, load_runs

# The first release offered these here.
__all__ = ["Batch", "Benchmark", "Domain", "ImageArray", "InputError", "Method", "Setup", "load_runs"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("sdgbench"), name)


old_names.serve(__name__)
