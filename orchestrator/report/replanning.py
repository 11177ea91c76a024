"""Planning a sweep as it stands today, with the arguments of a stored launch.

Planning imports torch, which takes longer than the rest of a report. So it is imported late, and perhaps never.
"""

import json
import sys
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sdgbench.orchestrator.data.images import AbsentError, Fingerprint
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.layout.table import Layout
from sdgbench.orchestrator.planning.sweep import python_values, yaml_reader
from sdgbench.orchestrator.planning.sweep.names import file_sweep_name, is_path, own_sweep_name, shipped
from sdgbench.orchestrator.planning.sweep.signatures import signature
from sdgbench.orchestrator.planning.sweep.yaml_reader import Entry, split_table
from sdgbench.orchestrator.support.files import absolute

if TYPE_CHECKING:
    from sdgbench.orchestrator.planning.expand.expansion import Expansion
    from sdgbench.orchestrator.planning.expand.tuned_rows import Judge
    from sdgbench.orchestrator.planning.sweep.loading import Sweep
    from sdgbench.orchestrator.registry.plugins import Given


@dataclass(frozen=True)
class Request:
    scale: str | None = None
    seeds: int | None = None
    overrides: Sequence[str] = ()
    plugins: Sequence["Given"] = ()
    store: Path | None = None  # no file in it is run
    judge: "Judge | None" = None


@dataclass(frozen=True)
class Source:
    """Where a sweep's words are."""

    given: str | Mapping[str, Any]  # a shipped name, a path or a dict; empty if a launch does not say
    folder: Path = Path()  # where a dict's relative paths start

    @classmethod
    def of_launch(cls, launch: Layout) -> "Source":
        if launch.content:
            return cls(json.loads(launch.content), Path(launch.folder))
        # Format 1 stored no arguments.
        return cls(launch.sweep if not launch.arguments and launch.sweep in shipped() else launch.address)

    @property
    def name(self) -> str:
        if isinstance(self.given, str):
            return file_sweep_name(self.given) if is_path(self.given) else self.given
        return own_sweep_name(str(self.given.get("name", "sweep")))

    @property
    def is_here(self) -> bool:
        return self._words is not None

    def is_text_of(self, launch: Layout) -> bool:
        """Whether it says what was launched, apart from its `table` block."""
        return self._words is not None and self._words[0] == launch.definition

    def styled(self, launch: Layout) -> Layout:
        """With today's `table` block, if nothing else has changed."""
        from sdgbench.orchestrator.planning.sweep import table_block

        return table_block.styled(launch, *self._words[1:]) if self._words and self.is_text_of(launch) else launch

    def load(self) -> "Sweep":
        from sdgbench.orchestrator.planning.sweep.loading import from_dict, load

        if not isinstance(self.given, str):
            return from_dict(self.given, self.folder)
        if not self.given:
            raise InputError("the store does not say where the sweep is. Give its file or its dict.")
        return load(self.given)

    @cached_property
    def _words(self) -> tuple[str, Entry | None, Entry | None] | None:
        """Their digest, the `table` block and `compare`, which can be read without the sweep's plugins."""
        with suppress(InputError):
            if isinstance(self.given, str):
                file = shipped().get(self.given) or absolute(self.given)
                return split_table(yaml_reader.read(file, self.given))
            unnamed = {key: value for key, value in self.given.items() if key != "name"}
            return split_table(python_values.read(unnamed, "sweep"))
        return None


def plan_again(
    source: Source, request: Request, launch: Layout | None, launches: list[Layout], stored_runs: Collection[str]
) -> Layout:
    """`launch` supplies what the request leaves open. `launches` are all of this sweep's, the latest first."""
    if launch and _is_unchanged(launch, source, request):
        return replace(launch, signature="")

    from sdgbench.orchestrator.planning.expand.expansion import Expansion
    from sdgbench.orchestrator.planning.tables.tabulation import tabulate
    from sdgbench.orchestrator.registry import plugins

    try:
        load_plugins(request, [launch, *launches] if launch else launches)
        sweep = source.load()
        scale = request.scale or (launch.scale if launch else None)
        options, folder = _options(launch) if launch and not request.overrides else (request.overrides, Path())
        seeds = launch.seeds() if launch and "seed" not in [*sweep.axes, *launch.axes] else None
        expansion = Expansion(sweep, scale, request.seeds or seeds, options, folder=folder, judge=request.judge)
        layout = tabulate(expansion)
        # After an edit is undone, the seeds are again those that this very table was launched with.
        same = next((each for each in launches if each.variant == layout.variant), layout)
        if request.seeds is None and same.seeds() != layout.seeds():
            layout = tabulate(Expansion(sweep, scale, same.seeds(), options, folder=folder, judge=request.judge))
            layout = replace(layout, axes=same.axes)
        if any(run in stored_runs for run in layout.run_ids()):
            return replace(layout, images=_images(expansion, layout))
        return layout
    except InputError:
        raise
    except Exception as error:
        if message := plugins.blamed(error):
            raise InputError(message) from None
        raise


def _is_unchanged(launch: Layout, source: Source, request: Request) -> bool:
    """Whether it was planned from just what planning would now be given."""
    if "torch" in sys.modules:  # then planning is quick, and a user's code may have changed a class
        return False
    if request.plugins or request.overrides or request.seeds or request.scale not in (None, launch.scale):
        return False
    if not launch.signature or launch.is_merged or not isinstance(source.given, str):
        return False
    return launch.signature == signature(str(absolute(source.given)) if is_path(source.given) else source.given)


def load_plugins(request: Request, launches: list[Layout]) -> None:
    """The requested ones, with the files that the first launch made in this store was given, as they are now.

    What came with a store is never run: neither a file in its folder, nor one that a merged launch names.
    """
    from sdgbench.orchestrator.registry import plugins

    named = next((each.given("--plugin") for each in launches if not each.is_merged), [])
    files = [file for file in named if not (request.store and Path(file).resolve().is_relative_to(request.store))]
    try:
        plugins.load_all([*request.plugins, *files])
    except InputError:
        if not request.plugins:
            raise
        plugins.load_all(request.plugins)  # they take the place of files that were moved or copied


def _options(launch: Layout) -> tuple[Sequence[str], Path]:
    """Its --set options, and the folder in which they were typed."""
    typed = launch.given("--set")
    if launch.folder:
        return typed, Path(launch.folder)
    # Formats 1 and 2 lack the folder. Their `overrides` have whole paths, but misspell an axis of mappings.
    return typed if any("{" in option for option in typed) else launch.overrides, Path()


def _images(expansion: "Expansion", layout: Layout) -> dict[str, dict[str, dict[str, Fingerprint]]]:
    """Those of each dataset that is given by a path. No run's id holds them."""
    from sdgbench.orchestrator.registry.revisions import named_files

    found: dict[str, dict[str, dict[str, Fingerprint]]] = {}
    for block in expansion.blocks:
        spec = block.points[0].resolved.spec
        has_path = spec.benchmark.outside or named_files(type(block.benchmark), spec.benchmark.settings)
        if has_path and not block.benchmark.needs_data:
            domains = found.setdefault(spec.dataset, {})
            for name in layout.domains[spec.dataset]:
                try:
                    domains[name] = block.benchmark.read(Path(), name).fingerprints()
                except AbsentError:
                    continue
                except OSError as error:
                    raise InputError(f"cannot read {error.filename}: {error.strerror}") from None
    return found
