"""Which layout a report shows for each sweep."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from orchestrator.errors import InputError, choose
from orchestrator.planning.catalog import BENCHMARKS
from orchestrator.planning.expansion import Expansion
from orchestrator.planning.layout import Layout
from orchestrator.planning.overrides import Overrides
from orchestrator.planning.sweep import Sweep, is_path, load, shipped


@dataclass(frozen=True)
class Request:
    scale: str | None = None
    seeds: int | None = None
    overrides: Sequence[str] = ()


def choose_layouts(
    names: Sequence[str], request: Request, launched: list[Layout], stored_runs: Collection[str]
) -> tuple[list[Layout], list[str]]:
    """A layout for each sweep, and messages about what is left out. No names means all launches and shipped tables.

    `launched` is in order, the latest first.
    """
    scales = [scale for cls in BENCHMARKS.classes.values() for scale in cls.scales] + [old.scale for old in launched]
    scale = request.scale and choose("scale", request.scale, scales)
    known = list(dict.fromkeys([layout.sweep for layout in reversed(launched)]))
    tables = [name for name in shipped() if name.startswith("table-")]
    chosen: dict[str, Layout] = {}
    messages = []
    for typed in names or dict.fromkeys(known + tables):
        name = (
            Path(typed).stem if is_path(typed) and typed not in known else choose("sweep", typed, [*known, *shipped()])
        )
        variants = [layout for layout in launched if layout.sweep == name]
        try:
            layout = _launched(variants, scale, request)
            if layout is None:
                if not is_path(typed) and name not in shipped():
                    others = "; ".join(map(_describe, variants))
                    raise InputError(f"{name} was not launched with these options, only with: {others}")
                layout = _afresh(load(typed if is_path(typed) else name), request, launched, stored_runs)
        except InputError as error:
            if names:
                raise
            messages.append(f"Left out {name}: {error}")
            continue
        chosen[name] = layout
        messages += [
            f"{name}: showing {_describe(layout)}; left out {_describe(other)}"
            + (", from before its file or our code changed" if _describe(other) == _describe(layout) else "")
            for other in variants
            if other.variant != layout.variant
        ]
    if not chosen:
        raise InputError("\n".join(["no sweep fits these options.", *messages]))
    return list(chosen.values()), messages


def _launched(variants: list[Layout], scale: str | None, request: Request) -> Layout | None:
    fitting = [layout for layout in variants if scale in (None, layout.scale)]
    if request.overrides:
        fitting = [layout for layout in fitting if layout.overrides == Overrides(request.overrides, layout.axes).text()]
    elif scale:
        # There is no other way to ask for the variant without overrides.
        fitting.sort(key=lambda layout: bool(layout.overrides))
    if not fitting or request.seeds is None:
        return next(iter(fitting), None)
    limited = fitting[0].limited_to(request.seeds)
    if len(limited.seeds()) < request.seeds:
        raise InputError(f"--seeds {request.seeds}: {limited.sweep} was launched with the seeds {fitting[0].seeds()}")
    return limited


def _afresh(sweep: Sweep, request: Request, launched: list[Layout], stored_runs: Collection[str]) -> Layout:
    """A sweep that was never launched, laid out like the latest launch whose runs it shares."""
    for other in launched:
        if request.scale and request.scale.lower() != other.scale:
            continue
        seeds = request.seeds or (len(other.seeds()) if other.seeds()[-1] < len(other.seeds()) else None)
        for overrides in [request.overrides] if request.overrides else [[], other.overrides]:
            try:
                layout = Expansion(sweep, other.scale, seeds, overrides).layout()
            except InputError:
                continue  # that launch's scale or overrides do not exist in this sweep
            if any(run in stored_runs for run in layout.run_ids()):
                return layout
    return Expansion(sweep, request.scale, request.seeds, request.overrides).layout()


def _describe(layout: Layout) -> str:
    return " ".join([f"--scale {layout.scale}", *(f"--set {override}" for override in layout.overrides)])
