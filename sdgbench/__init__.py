"""Benchmarks for domain generalization.

    plan = sdgbench.plan("table-01", scale="small", only={"row": ["ERM", "CPerb"]})
    sdgbench.run(plan, data="data", store="store")
    sdgbench.report("table-01", store="store").cells

`models`, `orchestrator`, `perturbations` and `sweeps` in this folder are links to the folders at the top of the
repository. The code imports them through here, since most research projects have a `models` of their own.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from sdgbench.orchestrator.support.version import VERSION

__version__ = VERSION

__all__ = [
    "Adapter",
    "Around",
    "Average",
    "Backbone",
    "Batch",
    "Benchmark",
    "Callback",
    "Choice",
    "Domain",
    "FeaturePerturbation",
    "HaltError",
    "ImageArray",
    "ImageFiles",
    "InputError",
    "LogUniform",
    "Method",
    "Metric",
    "MixPatch",
    "Phase",
    "Plan",
    "Position",
    "Report",
    "Run",
    "RunResult",
    "Setup",
    "Uniform",
    "Weights",
    "accept",
    "bundle",
    "cancel",
    "delete",
    "export",
    "load_model",
    "load_predictions",
    "load_runs",
    "merge",
    "plan",
    "predict",
    "prune",
    "report",
    "run",
    "score",
    "status",
    "versions",
]

# No module in this folder may have one of these names: importing it would replace the function.
_NAMES = {
    "models.backbone": ["Backbone", "Position", "Weights"],
    "orchestrator.api.bundles": ["bundle"],
    "orchestrator.api.callbacks": ["Callback"],
    "orchestrator.api.edits": ["accept"],
    "orchestrator.api.exported_models": ["load_model", "predict"],
    "orchestrator.api.exports": ["export"],
    "orchestrator.api.launches": ["run"],
    "orchestrator.api.managing": ["cancel", "delete", "prune", "status"],
    "orchestrator.api.merges": ["merge"],
    "orchestrator.api.plans": ["Plan", "Run", "plan"],
    "orchestrator.api.predictions": ["load_predictions"],
    "orchestrator.api.reports": ["load_runs", "report"],
    "orchestrator.api.results": ["Report", "RunResult"],
    "orchestrator.api.scores": ["score"],
    "orchestrator.api.versions": ["versions"],
    "orchestrator.benchmarks.base": ["Benchmark"],
    "orchestrator.data.images": ["Domain", "ImageArray", "ImageFiles"],
    "orchestrator.errors": ["HaltError", "InputError"],
    "orchestrator.evaluation.scores": ["Metric"],
    "orchestrator.methods.base": ["Batch", "Method", "Setup"],
    "orchestrator.methods.common.distributions": ["Around", "Choice", "LogUniform", "Uniform"],
    "orchestrator.methods.phases": ["Phase"],
    "orchestrator.readouts.base": ["Adapter", "Average"],
    "perturbations.feature.base": ["FeaturePerturbation"],
    "perturbations.feature.mixpatch": ["MixPatch"],
}

if TYPE_CHECKING:
    from sdgbench.models.backbone import Backbone, Position, Weights
    from sdgbench.orchestrator.api.bundles import bundle
    from sdgbench.orchestrator.api.callbacks import Callback
    from sdgbench.orchestrator.api.edits import accept
    from sdgbench.orchestrator.api.exported_models import load_model, predict
    from sdgbench.orchestrator.api.exports import export
    from sdgbench.orchestrator.api.launches import run
    from sdgbench.orchestrator.api.managing import cancel, delete, prune, status
    from sdgbench.orchestrator.api.merges import merge
    from sdgbench.orchestrator.api.plans import Plan, Run, plan
    from sdgbench.orchestrator.api.predictions import load_predictions
    from sdgbench.orchestrator.api.reports import load_runs, report
    from sdgbench.orchestrator.api.results import Report, RunResult
    from sdgbench.orchestrator.api.scores import score
    from sdgbench.orchestrator.api.versions import versions
    from sdgbench.orchestrator.benchmarks.base import Benchmark
    from sdgbench.orchestrator.data.images import Domain, ImageArray, ImageFiles
    from sdgbench.orchestrator.errors import HaltError, InputError
    from sdgbench.orchestrator.evaluation.scores import Metric
    from sdgbench.orchestrator.methods.base import Batch, Method, Setup
    from sdgbench.orchestrator.methods.common.distributions import Around, Choice, LogUniform, Uniform
    from sdgbench.orchestrator.methods.phases import Phase
    from sdgbench.orchestrator.readouts.base import Adapter, Average
    from sdgbench.perturbations.feature.base import FeaturePerturbation
    from sdgbench.perturbations.feature.mixpatch import MixPatch
else:  # so that a type checker still finds a misspelt name

    def __getattr__(name: str) -> object:
        """Imported on first use, since `import sdgbench` and `sdgbench --help` must not wait for torch."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from sdgbench.orchestrator.support import host, offline

        (module,) = (module for module, names in _NAMES.items() if name in names)
        with host.left_as_it_was():
            offline.keep_offline()
            globals()[name] = getattr(import_module(f"{__name__}.{module}"), name)
        return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, *(name for name in globals() if name.startswith("__"))]
