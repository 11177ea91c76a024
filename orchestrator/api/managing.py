"""`sdgbench.status`, `sdgbench.cancel`, `sdgbench.delete` and `sdgbench.prune`."""

import os
from collections.abc import Sequence
from typing import TypeAlias

from sdgbench.orchestrator.api import arguments, steering
from sdgbench.orchestrator.api.arguments import PathArgument, or_variable
from sdgbench.orchestrator.api.calls import isolated_call
from sdgbench.orchestrator.api.steering import Affected, Statuses
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.planning.sweep.python_values import Options, only_options
from sdgbench.orchestrator.tracking.files.store import Store

Runs: TypeAlias = PathArgument | Sequence[PathArgument]  # launched sweeps, by name or by file, and run ids


def status(
    runs: Runs | None = None,
    *,
    only: Options | None = None,
    store: PathArgument | None = None,
    tracking_uri: str | None = None,
) -> Statuses:
    """The stored runs of some sweeps, or those with some ids, or all. Each has its state, dates and scores."""
    with isolated_call():
        return steering.status(_opened(store, tracking_uri), _words(runs), _only(only))


def cancel(runs: Runs, *, only: Options | None = None, store: PathArgument | None = None) -> Affected:
    """Stop these runs in every running launch, which trains its other runs. The same `run` later resumes them."""
    # It takes no turn, since the launch may be in another thread of this process.
    return steering.cancel(_opened(store, None), _some_words(runs), _only(only))


def delete(
    runs: Runs,
    *,
    only: Options | None = None,
    yes: bool = False,
    store: PathArgument | None = None,
    tracking_uri: str | None = None,
) -> Affected:
    """List the runs that would go, and with `yes=True` delete them. Runs that another row uses too are spared."""
    with isolated_call():
        opened = _opened(store, tracking_uri)
        listed = steering.to_delete(opened, _some_words(runs), _only(only))
        return steering.carry_out(opened, listed) if arguments.switch("yes", yes) else listed


def prune(
    runs: Runs | None = None,
    *,
    only: Options | None = None,
    keep_winners: bool = False,
    select: str | None = None,
    yes: bool = False,
    store: PathArgument | None = None,
    tracking_uri: str | None = None,
) -> Affected:
    """As `delete`, for the runs' weights alone. `keep_winners` spares the runs that tables show under `select`."""
    with isolated_call():
        opened, keeps = _opened(store, tracking_uri), arguments.switch("keep_winners", keep_winners)
        words = [] if runs is None else _some_words(runs)
        listed = steering.to_prune(opened, words, _only(only), keeps, arguments.optional_text("select", select))
        return steering.carry_out(opened, listed) if arguments.switch("yes", yes) else listed


def _opened(store: PathArgument | None, tracking_uri: str | None) -> Store:
    address = arguments.optional_text("tracking_uri", or_variable("tracking_uri", tracking_uri))
    return Store.existing(arguments.store_folder(store), address)


def _words(runs: object) -> list[str]:
    given = arguments.listed(runs)
    return [arguments.text("runs", os.fspath(each) if isinstance(each, os.PathLike) else each) for each in given]


def _some_words(runs: object) -> list[str]:
    """An empty list must not stand for all runs."""
    if not (words := _words(runs)):
        raise InputError("no sweep or run is given")
    return words


def _only(only: Options | None) -> list[str]:
    return only_options(arguments.options("only", only))
