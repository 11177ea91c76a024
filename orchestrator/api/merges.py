"""`sdgbench.merge`."""

from collections.abc import Sequence
from pathlib import Path

from sdgbench.orchestrator.api import arguments
from sdgbench.orchestrator.api.arguments import PathArgument, or_variable
from sdgbench.orchestrator.api.calls import isolated_call
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.tracking import merge as merging
from sdgbench.orchestrator.tracking.files.store import Store
from sdgbench.orchestrator.tracking.merge import MergeResult


def merge(
    sources: PathArgument | Sequence[PathArgument],
    *,
    store: PathArgument | None = None,
    tracking_uri: str | None = None,
) -> MergeResult:
    """Take other stores, and folders that `sdgbench train` wrote, into `store`, which is made if need be.

    The result lists the ids of the runs that were `added`, `replaced`, `extended` or `kept`, and prints as the command
    does. Raises `InputError`, before anything is written, for a source that cannot be merged.
    """
    folders = [folder for each in arguments.listed(sources) if (folder := arguments.path("sources", each))]
    if not folders:
        raise InputError("no source is given")
    address = arguments.optional_text("tracking_uri", or_variable("tracking_uri", tracking_uri))
    with isolated_call():
        return merge_into(arguments.store_folder(store), address, folders)


def merge_into(store: Path, tracking_uri: str | None, sources: Sequence[Path]) -> MergeResult:
    return merging.merge(sources, Store(store, tracking_uri))
