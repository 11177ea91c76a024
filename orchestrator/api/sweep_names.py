"""The names of the shipped sweeps. The shell's completion asks for them, so this imports no part."""

from sdgbench.orchestrator.planning.sweep.names import PAPER, shipped


def shipped_names() -> list[str]:
    return [PAPER, *shipped()]
