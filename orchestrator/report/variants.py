"""Which layout a report shows for each sweep."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from sdgbench.orchestrator.data.images import AbsentError, Fingerprint
from sdgbench.orchestrator.errors import InputError, choose
from sdgbench.orchestrator.layout.table import Layout
from sdgbench.orchestrator.planning.expand.expansion import Expansion
from sdgbench.orchestrator.planning.plan import RunPlan
from sdgbench.orchestrator.planning.sweep import table_block, yaml_reader
from sdgbench.orchestrator.planning.sweep.assignments import Assignment
from sdgbench.orchestrator.planning.sweep.loading import Row, Sweep, flattened, load, split_table
from sdgbench.orchestrator.planning.sweep.names import file_sweep_name, is_path, shipped, shipped_tables, spelled_out
from sdgbench.orchestrator.planning.sweep.overrides import Overrides
from sdgbench.orchestrator.planning.tables.tabulation import tabulate
from sdgbench.orchestrator.registry.catalog import BENCHMARKS
from sdgbench.orchestrator.registry.revisions import file_digest
from sdgbench.orchestrator.spec import Part, digest
from sdgbench.orchestrator.support.files import absolute


@dataclass(frozen=True)
class Request:
    scale: str | None = None
    seeds: int | None = None
    overrides: Sequence[str] = ()


def choose_layouts(
    names: Sequence[str | Mapping[str, Any]], request: Request, launched: list[Layout], stored_runs: Collection[str]
) -> tuple[list[Layout], list[str]]:
    """A layout for each sweep, and messages about what is left out. No names means all launches and shipped tables.

    `launched` is in order, the latest first.
    """
    if request.scale is not None:
        scales = [scale for cls in BENCHMARKS.classes.values() for scale in cls.scales]
        request = replace(request, scale=choose("scale", request.scale, scales + [old.scale for old in launched]))
    known = [layout.sweep for layout in reversed(launched)]
    chosen: dict[str, Layout] = {}
    messages: list[str] = []
    sweeps: list[str | Mapping[str, Any]] = [*spelled_out([name for name in names if isinstance(name, str)])]
    sweeps += [content for content in names if not isinstance(content, str)]
    for typed in sweeps or list(dict.fromkeys(known + shipped_tables())):
        try:
            layout = _layout(typed, request, launched, stored_runs, messages)
        except InputError as error:
            if names:
                raise
            messages.append(f"Left out {typed}: {error}")
            continue
        if chosen.setdefault(layout.sweep, layout) != layout:
            advice = "Report one at a time." if isinstance(typed, str) else "Give each dict a `name`."
            raise InputError(f"two sweeps are called {layout.sweep}, so their files would collide. {advice}")
        messages += [
            f"{layout.sweep}: showing {_describe(layout)}; left out {_describe(other)}"
            + (", launched from another file or by other code" if _describe(other) == _describe(layout) else "")
            for other in launched
            if other.sweep == layout.sweep and other.variant != layout.variant
        ]
    if not chosen:
        raise InputError("\n".join(["no sweep fits these options.", *messages]))
    return list(chosen.values()), messages


def planned_layouts(plan: RunPlan, stored_runs: Collection[str]) -> tuple[list[Layout], list[str]]:
    """A plan's layouts, with the images that its paths hold now, and messages. Its weights are fixed by its ids."""
    paths = [Path(path) for part in plan.datasets.values() if (path := part.outside.get("path"))]
    absent = [path for path in paths if not path.exists()]
    present = {name: part for name, part in plan.datasets.items() if Path(part.outside.get("path") or "") not in absent}
    messages = [f"Showing the plan as it was launched, since {path} is not here to compare" for path in absent]
    messages += [
        f"{file} no longer holds the weights of this plan, whose runs start from {name}. Plan again for new weights."
        for name, file in plan.weight_files.items()
        if file_digest(str(file)) != name
    ]
    return [_with_images(layout, present, stored_runs) for layout in plan.layouts], messages


def _layout(
    typed: str | Mapping[str, Any],
    request: Request,
    launched: list[Layout],
    stored_runs: Collection[str],
    messages: list[str],
) -> Layout:
    if not isinstance(typed, str):
        # Another sweep's overrides must not undo what the dict says.
        sweep = load(typed)
        own = [layout for layout in launched if (layout.sweep, layout.definition) == (sweep.name, sweep.definition)]
        return _of_file(sweep, request, own, stored_runs, messages)
    known = [layout.sweep for layout in launched]
    from_file = is_path(typed) and typed not in known
    name = file_sweep_name(typed) if from_file else choose("sweep", typed, [*known, *shipped()])
    variants = [layout for layout in launched if layout.sweep == name]
    if from_file and (absolute(typed).exists() or not variants):
        return _of_file(load(typed), request, launched, stored_runs, messages)
    if layout := _launched(variants, request):
        return _in_todays_style(layout, messages)
    if name not in shipped():
        raise InputError(
            f"{name} was not launched with these options, only with: {'; '.join(map(_describe, variants))}"
        )
    return _afresh(load(name), request, launched, stored_runs)


def _of_file(
    sweep: Sweep, request: Request, launched: list[Layout], stored_runs: Collection[str], messages: list[str]
) -> Layout:
    """A file or dict is shown as it stands now, with the weights and images that it names."""
    variants = [layout for layout in launched if (layout.sweep, layout.definition) == (sweep.name, sweep.definition)]
    launched = [other if _may_lend_overrides(other, sweep) else replace(other, overrides=[]) for other in launched]
    layout = _launched(variants, replace(request, seeds=None))
    paths = _named_paths(sweep, layout.overrides if layout else request.overrides)
    absent = [path for path in paths if not path.exists()]
    if not paths or absent:
        layout = _launched(variants, request)
        if layout and absent:
            messages.append(f"{sweep.name}: showing it as it was launched, since {absent[0]} is not here to compare")
        return table_block.styled(layout, sweep.table) if layout else _afresh(sweep, request, launched, stored_runs)
    # The same words name other files in another folder, or once those are replaced.
    same = [layout for layout in variants if _is_launch_of(sweep, layout)]
    layout = _launched(same, request) or _afresh(sweep, request, launched, stored_runs)
    specs = [block.points[0].resolved.spec for block in _expanded(sweep, layout).blocks]
    datasets = {spec.dataset: spec.benchmark for spec in specs}
    return _with_images(table_block.styled(layout, sweep.table), datasets, stored_runs)


def _in_todays_style(layout: Layout, messages: list[str]) -> Layout:
    """A launch with the `table` block that its file has now, if nothing else in the file has changed."""
    file = Path(next(iter(layout.arguments), ""))
    try:
        if not file.is_absolute() or not file.is_file():
            return layout
        content = yaml_reader.read(file, str(file))
        definition, block = split_table(content)
    except (InputError, OSError) as error:
        messages.append(f"{layout.sweep}: showing it as it was launched, since its file cannot be read: {error}")
        return layout
    # A plugin may have a setting called `table`, and a report by name does not load it.
    if digest(repr(content)) == layout.definition and block:
        return layout
    if definition == layout.definition and not (block and layout.plugins and not isinstance(block.value, dict)):
        return table_block.styled(layout, block)
    messages.append(f"{layout.sweep}: showing it as it was launched. To see its file's later edits, report {file}")
    return layout


def _stated(sweep: Sweep) -> list[Assignment]:
    varied = [each for axis in sweep.axes.values() for each in flattened(axis)]
    return [*sweep.assignments, *varied, *(each for row in sweep.rows for each in (*row.assignments, *_of_grid(row)))]


def _of_grid(row: Row) -> list[Assignment]:
    return [each for axis in row.grid.values() for choice in axis.values() for each in choice]


def _set_by(options: Sequence[str], sweep: Sweep) -> list[Assignment]:
    """Nothing for an option that no longer fits, as when its plugin is not loaded."""
    found: list[Assignment] = []
    for option in options:
        with suppress(InputError):
            overrides = Overrides([option], sweep.axes)
            found += [*overrides.assignments, *(each for axis in overrides.axes.values() for each in flattened(axis))]
    return found


def _may_lend_overrides(launch: Layout, sweep: Sweep) -> bool:
    """Only an earlier version of this sweep's launch, and never to undo what the sweep says now."""
    if launch.sweep != sweep.name:
        return False
    return not any(each.overlaps(own) for each in _set_by(launch.overrides, sweep) for own in _stated(sweep))


def _named_paths(sweep: Sweep, options: Sequence[str]) -> list[Path]:
    """By the sweep, and by the `--set` options that it is shown with."""
    overrides = _set_by(options, sweep)
    left = [own for own in _stated(sweep) if not any(each.replaces(own) for each in overrides)]
    values = [each.file or each.value for each in [*left, *overrides]]
    values += [file.path for row in sweep.rows for file in row.checkpoints]
    return [Path(value) for value in values if isinstance(value, str | Path) and Path(value).is_absolute()]


def _is_launch_of(sweep: Sweep, layout: Layout) -> bool:
    try:
        return tabulate(_expanded(sweep, layout)).variant == layout.variant
    except InputError:  # its scale or overrides no longer fit
        return False


def _expanded(sweep: Sweep, layout: Layout) -> Expansion:
    """An axis of parts with settings reads back only as it was typed. Other overrides may name a file that is gone."""
    typed = [option for flag, option in pairwise(layout.arguments) if flag == "--set"]
    has_mapping = any("{" in option for option in typed)
    return Expansion(sweep, layout.scale, None, typed if has_mapping else layout.overrides)


def _with_images(layout: Layout, datasets: dict[str, Part], stored_runs: Collection[str]) -> Layout:
    """With those of each dataset that is given by a path, which is no part of a run's id."""
    if not any(run in stored_runs for run in layout.run_ids()):
        return layout
    found: dict[str, dict[str, dict[str, Fingerprint]]] = {}
    for dataset, part in datasets.items():
        if dataset in layout.domains and part.outside and not (benchmark := BENCHMARKS.build(part)).needs_data:
            domains = found.setdefault(dataset, {})
            for name in layout.domains[dataset]:
                try:
                    domains[name] = benchmark.read(Path(), name).fingerprints()
                except AbsentError:
                    continue
                except OSError as error:
                    raise InputError(f"cannot read {error.filename}: {error.strerror}") from None
    return replace(layout, images=found)


def _launched(variants: list[Layout], request: Request) -> Layout | None:
    fitting = [layout for layout in variants if request.scale in (None, layout.scale)]
    if request.overrides:
        fitting = [layout for layout in fitting if layout.overrides == Overrides(request.overrides, layout.axes).text()]
    elif request.scale:
        # There is no other way to ask for the variant without overrides.
        fitting.sort(key=lambda layout: bool(layout.overrides))
    if not fitting or request.seeds is None:
        return next(iter(fitting), None)
    limited = fitting[0].limited_to(request.seeds)
    if len(limited.seeds()) < request.seeds:
        raise InputError(f"--seeds {request.seeds}: {limited.sweep} was launched with the seeds {fitting[0].seeds()}")
    return limited


def _afresh(sweep: Sweep, request: Request, launched: list[Layout], stored_runs: Collection[str]) -> Layout:
    """A sweep that was never launched, laid out like the launch that gives it the most stored runs."""
    options = dict.fromkeys(
        (other.scale, request.seeds or _seed_count(other), tuple(overrides))
        for other in launched
        if request.scale in (None, other.scale)
        for overrides in ([request.overrides] if request.overrides else [[], other.overrides])
    )
    best, most = None, 0
    for option in options:
        # That launch's scale or overrides may not exist in this sweep.
        with suppress(InputError):
            layout = tabulate(Expansion(sweep, *option))
            if (shared := sum(run in stored_runs for run in layout.run_ids())) > most:
                best, most = layout, shared
    return best or tabulate(Expansion(sweep, request.scale, request.seeds, request.overrides))


def _seed_count(layout: Layout) -> int | None:
    seeds = layout.seeds()
    return len(seeds) if seeds == list(range(len(seeds))) else None


def _describe(layout: Layout) -> str:
    return " ".join([f"--scale {layout.scale}", *(f"--set {override}" for override in layout.overrides)])
