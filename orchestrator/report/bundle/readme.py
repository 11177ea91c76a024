"""A bundle's README. Its commands start in the bundle's folder."""

import shlex
from collections.abc import Sequence

from sdgbench.orchestrator.layout.table import Layout
from sdgbench.orchestrator.report.bundle.project import Project
from sdgbench.orchestrator.support import version
from sdgbench.orchestrator.support.wording import plural
from sdgbench.orchestrator.tracking.records import RunRecord

_ENVIRONMENT = ("version.", "commit", "hardware.", "precision")


def readme(launches: Sequence[Layout], runs: dict[str, RunRecord], project: Project, weights: bool) -> str:
    launches = [each.with_paths(lambda path: path.removeprefix(f"{project.folder}/")) for each in launches]
    names = [each.sweep for each in launches]
    further = "with their weights and predictions" if weights else "without their weights and predictions"
    parts = [
        f"# Results of {', '.join(names)}",
        f"This folder has the scores and curves of {plural(len(runs), 'run')}, {further}. It also has their sweeps "
        f"and the fingerprints of their data. It was written by sdgbench {version.describe()}. Do not edit or "
        "reformat its JSON files, since they hold checksums.",
        "## Rebuild the tables",
        "Run these commands in this folder. They need no data, and they execute none of the code in it.",
        _commands([["merge", "."], ["report", *names]]),
        "## Train a run again",
        *_retraining(launches, runs, project),
        "## What the runs were trained with",
        "\n".join(["| Name | Value |", "|---|---|", *_environment(runs)]),
    ]
    return "\n\n".join(parts) + "\n"


def _retraining(launches: Sequence[Layout], runs: dict[str, RunRecord], project: Project) -> list[str]:
    lines = [line for each in launches if (line := _rerun(each, runs))]
    words = {word for line in lines for word in line}
    notes = [
        "After the merge, this trains a run again, and prints its old and new scores side by side. `sdgbench status` "
        "lists the other runs' ids. Data that does not match the fingerprints is refused."
    ]
    if "--data" in words:
        notes.append("`DIR` is the folder of your datasets, which `sdgbench data check` helps you to fill.")
    if "--plugin" in words:
        notes.append("`--plugin` executes the code that it names, so read that first.")
    if project.has_classes:
        notes.append(
            "Some plugins were passed as Python classes, whose text is in `versions/`. To train their runs, define "
            "them again and pass them to `sdgbench.run`."
        )
    others = ["No dataset or pretrained weights are included. The relative paths of a sweep start in `sweeps/`."]
    if project.inputs:
        others.append(f"Provide these yourself: {', '.join(f'`{name}`' for name in project.inputs)}.")
    if any(record.spec.id != run_id for run_id, record in runs.items()):
        others.append(
            "The ids of some runs hold a path of their author's machine, which is left out here. On your machine they "
            "are new runs, so launch them without `--rerun`."
        )
    return [" ".join(notes), _commands(lines), " ".join(others)]


def _rerun(launch: Layout, runs: dict[str, RunRecord]) -> list[str] | None:
    """For the table's first finished run, without the runs that the table lacks."""
    readings = ((cell, seed, each) for cell in launch.cells for seed, own in cell.seeds.items() for each in own)
    for cell, seed, reading in readings:
        if (record := runs.get(reading.run)) and record.state == "finished":
            only = [f"row={cell.row}", f"source={record.spec.source}", f"seed={seed}"]
            seeds = [] if "seed" in launch.axes else ["--seeds", str(max(launch.seeds()) + 1)]
            chosen = [*(word for each in only for word in ("--only", each)), "--rerun", record.id]
            return ["run", *launch.arguments, "--scale", launch.scale, *seeds, *chosen]
    return None


def _commands(lines: Sequence[Sequence[str]]) -> str:
    return "\n".join(["```sh", *(shlex.join(["sdgbench", *line]) for line in lines), "```"])


def _environment(runs: dict[str, RunRecord]) -> list[str]:
    values: dict[str, set[str]] = {}
    for key, value in (tag for record in runs.values() for tag in record.tags.items()):
        if key.startswith(_ENVIRONMENT):
            values.setdefault(key, set()).add(value)
    return [f"| {key} | {'; '.join(sorted(values[key]))} |" for key in sorted(values)]
