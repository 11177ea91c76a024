"""`sdgbench.plan`."""

import warnings
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeAlias

from sdgbench.orchestrator.api import arguments
from sdgbench.orchestrator.api.arguments import PathArgument
from sdgbench.orchestrator.api.calls import isolated_call
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.layout.table import Rule
from sdgbench.orchestrator.planning import plan as planning
from sdgbench.orchestrator.planning.plan import Purpose as Purpose
from sdgbench.orchestrator.planning.sweep.loading import SweepSource
from sdgbench.orchestrator.planning.sweep.python_values import Options
from sdgbench.orchestrator.registry import plugins as plugin_loading
from sdgbench.orchestrator.runs.planned import PlannedRun
from sdgbench.orchestrator.support.defaults import MOST_SEEDS
from sdgbench.orchestrator.support.wording import plural

if TYPE_CHECKING:
    from sdgbench.orchestrator.launch.plan_summary import PlanSummary
    from sdgbench.orchestrator.tracking.files.store_files import StoreFiles

Sweeps: TypeAlias = SweepSource | Sequence[SweepSource]
Plugins: TypeAlias = PathArgument | type | Sequence[PathArgument | type]


@dataclass(frozen=True)
class Run:
    """One training that a plan needs."""

    id: str
    name: str
    source: str = field(repr=False)
    seed: int = field(repr=False)
    scale: str = field(repr=False)
    rows: list[tuple[str, str]] = field(repr=False)  # each sweep and row that uses it
    settings: dict[str, Any] = field(repr=False)  # under the names that `load_runs` has

    @classmethod
    def of(cls, run: PlannedRun) -> "Run":
        return cls(run.spec.id, run.name, run.spec.source, run.spec.seed, run.scale, run.rows, run.spec.parameters())


class Plan:
    """The distinct runs that some sweeps need. It keeps its plugins, so `sdgbench.run` needs nothing else."""

    def __init__(
        self, make: Callable[..., planning.RunPlan], plugins: Sequence[plugin_loading.Given], select: Rule | None = None
    ) -> None:
        self._make, self.select = make, select
        self.plugins = plugin_loading.load_all(plugins)
        self.planned = planned = make(select=select)
        self.sweeps = [layout.sweep for layout in planned.layouts]
        self.warnings = planned.warnings

    @cached_property
    def runs(self) -> list[Run]:
        return [Run.of(run) for run in self.planned.runs]

    def load_plugins(self) -> None:
        """Another call may have replaced them."""
        plugin_loading.load_all(self.plugins)

    def selecting(self, rule: Rule | None) -> "Plan":
        """With the runs and scores that a rule needs."""
        if rule is None or rule == self.select:
            return self
        if {rule, self.select, *(layout.select for layout in self.planned.layouts)} & {
            "augmented-val",
            "leave-one-out",
        }:
            return self._made_again(rule)
        same = copy(self)
        same.select = rule
        return same

    def in_store(self, store: "StoreFiles") -> "Plan":
        """With the runs that the winners of the store's searches decide: those of `settings_from`, and of figures."""
        if not self.planned.rests_on_winners:
            return self
        from sdgbench.orchestrator.report.judge import StoreJudge
        from sdgbench.orchestrator.tracking.tracker import tracker_of

        judge = StoreJudge(store, tracker_of(store).read_records, self.select)
        return self._made_again(self.select, judge=judge)

    def _made_again(self, select: Rule | None, **further: object) -> "Plan":
        again = Plan(partial(self._make, **further), self.plugins, select)
        if [each.definition for each in again.planned.layouts] != [each.definition for each in self.planned.layouts]:
            raise InputError("a sweep has changed since this plan was made. Plan it again.")
        return again

    def summary(self, *, probe: bool = False, **options: Any) -> "PlanSummary":
        """What the command `plan` prints: what is stored, and what the rest will cost. Creates nothing.

        Takes the options of `sdgbench.run`, such as `store` and `device`.
        """
        from sdgbench.orchestrator.api.launches import checked_options
        from sdgbench.orchestrator.api.overview import summarise

        with isolated_call():
            checked = checked_options(options)
            return summarise(self.selecting(checked.select), checked, arguments.switch("probe", probe))

    def __repr__(self) -> str:
        scales = " and ".join(dict.fromkeys(layout.scale for layout in self.planned.layouts))
        more = " The winners of a search will decide further runs." if self.planned.awaited else ""
        return (
            f"{plural(len(self.planned.runs), 'run')} at {scales} scale, for {', '.join(self.sweeps)}.{more} "
            "`.runs` lists them, and `.summary()` says what they cost."
        )


def plan(
    sweeps: Sweeps,
    *,
    scale: str | None = None,
    seeds: int | None = None,
    only: Options | None = None,
    overrides: Options | None = None,
    plugins: Plugins | None = None,
    select: str | None = None,
) -> Plan:
    """Work out which runs are needed. Creates nothing, and looks at no store.

    `sweeps` is a shipped name, the path of a YAML file, a dict with such a file's content, or a list of those.
    `only={"row": ["ERM", "CPerb"]}` plans a part, as `--only` does. `overrides={"lr": 0.01}` is `--set`. `plugins`
    takes the files or classes of your own parts. `select` is the rule that the runs must serve.
    Raises `InputError` for bad input.
    """
    with isolated_call():
        made = plan_sweeps(sweeps, scale, seeds, only, overrides, plugins, select)
    warn_of(made)
    return made


def plan_sweeps(
    sweeps: Sweeps,
    scale: str | None,
    seeds: int | None,
    only: Options | None,
    overrides: Options | None,
    plugins: Plugins | None,
    select: str | None = None,
    purpose: Purpose = "any",
) -> Plan:
    make = partial(
        planning.make_plan,
        arguments.listed(sweeps),
        scale=arguments.optional_text("scale", scale),
        seeds=arguments.optional_count("seeds", seeds, MOST_SEEDS),
        only=arguments.options("only", only),
        overrides=arguments.options("overrides", overrides),
        purpose=purpose,
    )
    return Plan(make, arguments.listed(plugins), arguments.rule("select", select))


def refuse_further_options(**further: object) -> None:
    if given := [name for name, value in further.items() if value is not None]:
        raise InputError(f"this plan is already made, so give {' and '.join(given)} to `sdgbench.plan`")


def warn_of(made: Plan) -> None:
    for message in made.warnings:
        warnings.warn(message, stacklevel=3)
