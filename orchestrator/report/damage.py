"""A damaged file of the store stops the tables that need it, and no others."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.layout.table import Layout
from sdgbench.orchestrator.support.checksums import DamagedError
from sdgbench.orchestrator.tracking.files.store_files import DamagedLaunch, StoreFiles

Names = Sequence[str | Mapping[str, Any]]
Chosen = tuple[list[Layout], list[str]]  # with messages


def without_damaged(
    choose: Callable[[Names], Chosen], names: Names, damaged: list[DamagedLaunch], store: StoreFiles
) -> Chosen:
    """A sweep that was named is refused. One that was not is left out.

    No other launch of a sweep stands in for a damaged one, which may have been the latest.
    """
    try:
        layouts, messages = choose(names)
    except InputError as error:
        # A user's sweep is known only by its launches.
        raise InputError("\n".join([str(error), *(str(each.error) for each in damaged)])) from None
    whole = []
    for layout in layouts:
        try:
            _require_whole(layout, damaged, store)
            whole.append(layout)
        except DamagedError as error:
            if names:
                raise
            messages.append(f"Left out {layout.sweep}: {error}")
    unsaid = [each for each in damaged if not any(each.is_of(layout.sweep) for layout in layouts)]
    messages += [str(each.error) for each in unsaid]
    if not whole and (layouts or damaged):
        raise InputError("\n".join(messages))
    return whole, messages


def _require_whole(layout: Layout, damaged: list[DamagedLaunch], store: StoreFiles) -> None:
    for each in damaged:
        if each.is_of(layout.sweep):
            raise each.error
    for dataset in layout.domains:
        store.pinned_data(dataset)
