"""`doctor`: what a launch would meet on this machine, or on each node of a cluster."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.execution.resources import this_machine
from sdgbench.orchestrator.launch.machine_checks import Finding, Needs, machine_findings, store_findings
from sdgbench.orchestrator.planning.plan import RunPlan
from sdgbench.orchestrator.registry.catalog import BACKBONES, METHODS, pretrained_weights
from sdgbench.orchestrator.support.wording import plural
from sdgbench.orchestrator.training import readiness

Section = tuple[str, Iterable[Finding]]


def examine(plan: RunPlan, store: Path, cache: Path, address: str | None) -> Iterator[Section]:
    """Findings by machine, each as soon as it is known."""
    needs = Needs(cache, _weights(plan))
    if address is None:
        yield "This machine", _this_machine(plan, store, needs)
        return
    if not find_spec("ray"):
        raise InputError("--address needs Ray, which is not installed here")
    from sdgbench.orchestrator.execution.ray.connection import joined_ray, live_nodes
    from sdgbench.orchestrator.execution.ray.questions import ask_nodes

    with joined_ray(address):
        nodes = live_nodes()
        joined = Finding("ok", "Ray", f"Joined the cluster at {address}. Live nodes: {len(nodes)}.")
        yield "The driver", [*store_findings(store), *_mlflow(), joined]
        answers = ask_nodes(nodes, machine_findings, replace(needs, versions=readiness.versions()))
    for node, answer in answers.items():
        share = f"{plural(node.cpus, 'CPU')} and {plural(node.gpus, 'GPU')}"
        title = f"{node.name[0].upper()}{node.name[1:]}, with {share} for trials"
        if isinstance(answer, str):
            answer = [Finding("problem", "software", answer, "Install sdgbench's packages there, as on the driver.")]
        elif node.gpus and any(each.subject == "cards" and each.verdict == "note" for each in answer):
            cure = "Give the node its cards, or start it with --gpus 0."
            answer = [*answer, Finding("problem", "cards", "It declares a GPU, and PyTorch finds none there.", cure)]
        yield title, answer


def _this_machine(plan: RunPlan, store: Path, needs: Needs) -> Iterator[Finding]:
    yield from machine_findings(needs)
    yield from store_findings(store)
    for method in {repr(run.spec.method): run.spec.method for run in plan.runs}.values():
        try:
            METHODS[method.name].check_installed(method.settings)
        except InputError as error:
            yield Finding("problem", method.name, f"{error}.", "Or leave its rows out, with --only.")
    yield from _mlflow()
    yield _ray()


def _weights(plan: RunPlan) -> dict[str, str]:
    backbones = (run.spec.backbone for run in plan.runs)
    named = {name: BACKBONES[part.name].hub_file for part in backbones if (name := pretrained_weights(part))}
    return {str(plan.weight_files.get(name, name)): hub_file for name, hub_file in named.items()}


def _mlflow() -> Iterator[Finding]:
    if not (find_spec("mlflow") and find_spec("sqlalchemy")):
        cure = "Use `sdgbench train` here, and `sdgbench merge` on a machine that has it."
        yield Finding("note", "MLflow", "It is not installed, so there can be no store here.", cure)


def _ray() -> Finding:
    cure = "Use `sdgbench run --executor local` or `sdgbench train`, which need no Ray."
    if not find_spec("ray"):
        return Finding("note", "Ray", "It is not installed.", cure)
    started = time.monotonic()
    try:
        from sdgbench.orchestrator.execution.ray.connection import live_nodes, local_ray
        from sdgbench.orchestrator.execution.ray.questions import ask_nodes

        with local_ray(this_machine()):
            (answer,) = ask_nodes(live_nodes(), time.time).values()
    except Exception as error:  # Ray raises all kinds
        answer = str(error).strip().partition("\n")[0]
    if isinstance(answer, str):
        return Finding("problem", "Ray", f"It does not start: {answer}", cure)
    return Finding("ok", "Ray", f"It started, ran a task and stopped in {time.monotonic() - started:.0f} s.")
