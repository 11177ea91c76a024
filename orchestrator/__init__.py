"""From sweep files to tables: planning, training, tracking and reporting."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from orchestrator.methods.base import Batch, Method, Setup

__all__ = ["Batch", "Method", "Setup"]


def __getattr__(name: str) -> object:
    """Imported on first use, since `sdgbench --help` must not wait for torch."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from orchestrator.methods import base

    return getattr(base, name)
