"""What the shell offers. It must answer at once, so it knows no part."""

from collections.abc import Callable
from pathlib import Path

from sdgbench.orchestrator.api.sweep_names import shipped_names


def sweep_names(incomplete: str) -> list[str]:
    start = incomplete[: incomplete.rfind("/") + 1]
    files = sorted(start + path.name for path in Path(start).glob("*.y*ml"))
    return [name for name in [*shipped_names(), *files] if name.startswith(incomplete)]


def among(*words: str) -> Callable[[str], list[str]]:
    def complete(incomplete: str) -> list[str]:
        return [word for word in words if word.startswith(incomplete)]

    return complete
