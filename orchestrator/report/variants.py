"""Which table a report shows for each sweep.

A sweep is planned again, with today's code, files and plugins, and a stored launch only supplies the arguments. So a
run that today's code would not give is in no cell. The stored layout itself is shown only when it is asked for, or when
the sweep cannot be planned here, and is then marked `is_as_launched`. A bundle's needs no such mark.
"""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sdgbench.orchestrator.errors import InputError, choose
from sdgbench.orchestrator.layout.table import Layout
from sdgbench.orchestrator.planning.sweep.names import file_sweep_name, is_path, shipped, shipped_tables, spelled_out
from sdgbench.orchestrator.report.replanning import Request, Source, load_plugins, plan_again
from sdgbench.orchestrator.spec import digest
from sdgbench.orchestrator.support.files import absolute, safe_name
from sdgbench.orchestrator.support.version import VERSION

if TYPE_CHECKING:  # as in `replanning`, what imports torch is imported late
    from sdgbench.orchestrator.planning.expand.tuned_rows import Judge
    from sdgbench.orchestrator.registry.plugins import Plugin


def choose_layouts(
    names: Sequence[str | Mapping[str, Any]], request: Request, launched: list[Layout], stored_runs: Collection[str]
) -> tuple[list[Layout], list[str]]:
    """A layout for each sweep, and messages about what is left out.

    No names means all launches, and the shipped tables that have a stored run. `launched` has the latest first.
    """
    if request.scale is not None and request.scale not in (old.scale for old in launched):
        from sdgbench.orchestrator.registry.catalog import BENCHMARKS

        scales = [scale for cls in BENCHMARKS.classes.values() for scale in cls.scales]
        request = replace(request, scale=choose("scale", request.scale, scales + [old.scale for old in launched]))
    chooser = _Chooser(request, launched, stored_runs, [])
    chosen: dict[str, Layout] = {}
    known = {layout.sweep for layout in launched}
    sweeps: list[str | Mapping[str, Any]] = [*spelled_out([name for name in names if isinstance(name, str)])]
    sweeps += [content for content in names if not isinstance(content, str)]
    for typed in sweeps or list(dict.fromkeys([layout.sweep for layout in reversed(launched)] + shipped_tables())):
        try:
            layout = chooser.layout(typed)
        except InputError as error:
            if names:
                raise
            chooser.messages.append(f"Left out {typed}: {error}")
            continue
        if chosen.setdefault(layout.sweep, layout) != layout:
            advice = "Report one at a time." if isinstance(typed, str) else "Give each dict a `name`."
            raise InputError(f"two sweeps are called {layout.sweep}, so their files would collide. {advice}")
    if not chosen:
        raise InputError("\n".join(["no sweep fits these options.", *chooser.messages]))
    shown = [
        layout
        for layout in chosen.values()
        if names or layout.sweep in known or any(run in stored_runs for run in layout.run_ids())
    ]
    if not shown:
        chooser.messages.append("No table has a stored run. `sdgbench report paper` gives the paper's, even if empty.")
    return shown, chooser.messages


def planned_layouts(
    layouts: list[Layout], planned_with: Sequence["Plugin"], stored_runs: Collection[str], judge: "Judge"
) -> tuple[list[Layout], list[str]]:
    """Those of a plan, which keeps the code and the weights that it was made with."""
    from sdgbench.orchestrator.registry import plugins

    request, shown, messages = Request(plugins=plugins.as_given(planned_with), judge=judge), [], []
    for layout in layouts:
        try:
            today = plan_again(Source.of_launch(layout), request, layout, [layout], stored_runs)
            if today.variant != layout.variant:
                raise InputError("its code or files have changed since. Plan it again.")
            layout = replace(layout, images=today.images)
        except InputError as error:
            messages.append(f"{layout.sweep}: showing it as it was planned: {error}")
            layout = replace(layout, is_as_launched=True)
        shown.append(_with_suffix(layout, layout.declared_scale))
    return shown, messages


@dataclass(frozen=True)
class _Chooser:
    request: Request
    launched: list[Layout]
    stored_runs: Collection[str]
    messages: list[str]

    def layout(self, typed: str | Mapping[str, Any]) -> Layout:
        if not isinstance(typed, str):
            source = Source(typed, Path.cwd())
            # Dicts without a name share one.
            own = [each for each in self.launched if each.sweep == source.name and source.is_text_of(each)]
            return self._shown(source, own, is_named=True)
        known = [each.sweep for each in self.launched]
        if typed not in known and "@" in typed and not is_path(typed):
            return self._asked_for(typed)
        is_file = is_path(typed) and typed not in known
        name = file_sweep_name(typed) if is_file else choose("sweep", typed, [*known, *shipped()])
        own = [each for each in self.launched if each.sweep == name]
        if not own or (is_file and absolute(typed).exists()):
            return self._shown(Source(typed if is_file else name), own, is_named=True)
        sources = [Source.of_launch(each) for each in sorted(own, key=lambda each: each.is_merged)]
        return self._shown(next((each for each in sources if each.is_here), sources[0]), own, is_named=False)

    def _asked_for(self, typed: str) -> Layout:
        by_name = {each.launch_name: each for each in self.launched}
        name = choose("launch", typed, by_name)
        return replace(self._as_launched(by_name[name]), suffix=name.removeprefix(by_name[name].sweep))

    def _shown(self, source: Source, launches: list[Layout], is_named: bool) -> Layout:
        fitting = self._fitting(launches)
        try:
            layout = self._current(source, fitting)
        except InputError as error:
            # A file or dict that the user names never gets the numbers of other words.
            if stored := [each for each in fitting if not is_named or source.is_text_of(each)]:
                declared = stored[0].declared_scale or min(launches, key=_rank).scale
                layout = _with_suffix(source.styled(self._as_launched(stored[0])), declared)
                is_bundled = not is_named and self._is_bundled(source, launches)
                layout, how = replace(layout, is_as_launched=not is_bundled), "bundled" if is_bundled else "launched"
                self.messages.append(f"{layout.sweep}: showing it as it was {how}, since it cannot be planned: {error}")
            elif fitting:  # it may be the launch's options that no longer fit
                layout = self._current(source, [])
            elif launches and not is_named:
                options = "; ".join(dict.fromkeys(map(_describe, launches)))
                raise InputError(f"{launches[0].sweep} was launched only with {options}, and {error}") from None
            else:
                raise
        self.messages.extend(self._left_out(layout, launches))
        return layout

    def _is_bundled(self, source: Source, launches: list[Layout]) -> bool:
        """Whether all that is known of the sweep is a bundle's, and this version has planned that."""
        return not self.request.plugins and all(
            each.bundled_by == VERSION and (source.is_text_of(each) or not source.is_here) for each in launches
        )

    def _fitting(self, launches: list[Layout]) -> list[Layout]:
        """Those with the requested options, the one to show first."""
        fitting = [each for each in launches if self.request.scale in (None, each.scale)]
        return sorted(filter(self._has_overrides, fitting) if self.request.overrides else fitting, key=_rank)

    def _has_overrides(self, launch: Layout) -> bool:
        from sdgbench.orchestrator.planning.sweep.overrides import Overrides

        asked = self.request.overrides
        with suppress(InputError):  # a key may be of a plugin that is not here
            load_plugins(self.request, [launch])
            return launch.overrides == Overrides(asked, launch.axes).text()
        return sorted(asked) in (sorted(launch.given("--set")), sorted(launch.overrides))

    def _current(self, source: Source, fitting: list[Layout]) -> Layout:
        own = [each for each in self.launched if each.sweep == source.name]
        layout = plan_again(source, self.request, next(iter(fitting), None), own, self.stored_runs)
        if self.request.scale is None and layout.scale != layout.declared_scale:
            # Other sweeps may have trained its runs at the declared scale.
            launch = next((each for each in fitting if each.scale == layout.declared_scale), None)
            if launch or not layout.run_ids().issuperset(self.stored_runs):
                with suppress(InputError):
                    declared = plan_again(source, self.request, launch, own, self.stored_runs)
                    if launch or self._has_more(declared, layout):
                        layout = declared
        return _with_suffix(layout, layout.declared_scale)

    def _as_launched(self, launch: Layout) -> Layout:
        if (count := self.request.seeds) is not None:
            if len(launch.limited_to(count).seeds()) < count:
                raise InputError(f"--seeds {count}: {launch.sweep} was launched with the seeds {launch.seeds()}")
            launch = launch.limited_to(count)
        return replace(launch, is_as_launched=True)

    def _has_more(self, layout: Layout, than: Layout) -> bool:
        return any(run in self.stored_runs for run in layout.run_ids() - than.run_ids())

    def _left_out(self, shown: Layout, launches: list[Layout]) -> list[str]:
        others = dict.fromkeys(_describe(each) for each in launches if _describe(each) != _describe(shown))
        lines = [f"{shown.sweep}: showing {_describe(shown)}; left out {options}" for options in others]
        earlier = [
            each.launch_name
            for each in launches
            if _describe(each) == _describe(shown) and each.variant != shown.variant
            if self._has_more(each, shown) or each.keys.keys() - shown.keys.keys()
        ]
        if earlier:
            lines.append(
                f"{shown.sweep}: left out the results of other code or files, which `sdgbench report` shows if you "
                f"name their launch: {', '.join(earlier)}"
            )
        return lines


def _rank(launch: Layout) -> tuple[bool, bool, bool]:
    """The sweep as it is declared comes first, and a check of the wiring last."""
    return launch.scale != launch.declared_scale, launch.scale == "smoke", bool(launch.overrides)


def _with_suffix(layout: Layout, declared_scale: str) -> Layout:
    """Only the sweep as it is declared gets the plain file names, which a paper may `\\input`."""
    if layout.scale == declared_scale and not layout.overrides:
        return layout
    options = f"-{digest(layout.overrides)[:8]}" if layout.overrides else ""
    return replace(layout, suffix=f"@{safe_name(layout.scale)}{options}")


def _describe(layout: Layout) -> str:
    return " ".join([f"--scale {layout.scale}", *(f"--set {override}" for override in layout.overrides)])
