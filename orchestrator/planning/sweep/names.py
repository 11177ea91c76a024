"""What sweeps are called. It imports no part, so the shell can ask it."""

from collections.abc import Iterable
from pathlib import Path

from sdgbench import sweeps
from sdgbench.orchestrator.errors import fold

PAPER = "paper"  # stands for all twelve tables
_SHIPPED = Path(sweeps.__file__).parent


def shipped() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_SHIPPED.glob("*.yaml"))}


def is_path(name: str) -> bool:
    return name.lower().endswith((".yaml", ".yml")) or Path(name).name != name


def shipped_tables() -> list[str]:
    return [name for name in shipped() if name.startswith("table-")]


def spelled_out(names: Iterable[str]) -> list[str]:
    return [each for name in names for each in (shipped_tables() if name.lower() == PAPER else [name])]


def file_sweep_name(path: str) -> str:
    return own_sweep_name(Path(path).stem)


def own_sweep_name(name: str) -> str:
    """A user's sweep must not pass for the shipped one that it was copied from."""
    return f"{name}-custom" if fold(name) in map(fold, [PAPER, *shipped()]) else name
