"""Writes `docs/reference/` from the code: `make reference`."""

from pathlib import Path

from sdgbench.orchestrator.api.reference import component_entry, sweep_entry
from sdgbench.orchestrator.planning.sweep.names import PAPER, shipped
from sdgbench.orchestrator.planning.sweep.schema import schema_text
from sdgbench.orchestrator.registry.catalog import ADAPT, AVERAGE, ROLES
from tests.reference import commands, interface, settings

ROOT = Path(__file__).parents[2]
_INTRODUCTIONS = Path(__file__).with_name("introductions")
_NOTICE = "<!-- Written by `make reference`, from the code and tests/reference/introductions/. Do not edit it. -->"


def generated_files() -> dict[Path, str]:
    bodies = {
        "adapters": _components(ADAPT),
        "averages": _components(AVERAGE),
        "backbones": _components("backbone"),
        "benchmarks": _components("benchmark"),
        "commands": commands.entries(),
        "methods": _components("method"),
        "perturbations": _components("feature"),
        "python": interface.entries(),
        "settings": settings.entries(),
        "sweeps": _with_contents({name: sweep_entry(name) for name in [PAPER, *shipped()]}),
    }
    files = {ROOT / "sweeps/sweep.schema.json": schema_text()}
    for name, entries in bodies.items():
        introduction = (_INTRODUCTIONS / f"{name}.md").read_text().strip()
        files[ROOT / f"docs/reference/{name}.md"] = "\n\n".join([introduction, _NOTICE, *entries]) + "\n"
    return files


def _components(role: str) -> list[str]:
    return _with_contents({name: component_entry(each) for name, each in sorted(ROLES[role].classes.items())})


def _with_contents(entries: dict[str, str]) -> list[str]:
    return [",\n".join(f"[`{name}`](#{name})" for name in entries), *entries.values()]


if __name__ == "__main__":
    for path, text in generated_files().items():
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
