"""Asking before something is done that cannot be undone."""

import sys

import typer


def agrees(question: str) -> bool:
    """Without a terminal, nobody has agreed."""
    return sys.stdin.isatty() and typer.confirm(question, err=True)
