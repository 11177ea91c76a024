"""What the shell offers. It must answer at once, so it knows no part."""

from collections.abc import Callable
from pathlib import Path

import sweeps


def sweep_names(incomplete: str) -> list[str]:
    shipped = ["paper", *sorted(path.stem for path in Path(sweeps.__file__).parent.glob("*.yaml"))]
    start = incomplete[: incomplete.rfind("/") + 1]
    files = sorted(start + path.name for path in Path(start).glob("*.y*ml"))
    return [name for name in [*shipped, *files] if name.startswith(incomplete)]


def among(*words: str) -> Callable[[str], list[str]]:
    def complete(incomplete: str) -> list[str]:
        return [word for word in words if word.startswith(incomplete)]

    return complete
