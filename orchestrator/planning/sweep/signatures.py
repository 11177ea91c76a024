"""Telling without torch that planning a sweep again would give the table that was launched.

A signature covers the files of sdgbench's code and the sweep's own, so a sweep that reads others gets none.
"""

import hashlib
from pathlib import Path

from sdgbench.orchestrator.planning.sweep.names import is_path, shipped
from sdgbench.orchestrator.support.version import IMPORTED_AT

_PACKAGE = Path(__file__).parents[3]
_FOLDERS = ("models", "orchestrator", "perturbations", "sweeps")


def signature(address: str) -> str:
    """Of a shipped name or a file. Empty if a file cannot be read, or if this process may have read an older one."""
    own = Path(address) if is_path(address) else shipped().get(address)
    if own is None:
        return ""
    found = hashlib.sha256(ascii(address).encode())
    try:
        for file in [own, *_package_files()]:
            content = file.read_bytes()
            if file.stat().st_ctime >= IMPORTED_AT:
                return ""
            found.update(f"{str(file).removeprefix(str(_PACKAGE))!a} {len(content)}\n".encode() + content)
    except OSError:
        return ""
    return found.hexdigest()[:32]


def _package_files() -> list[Path]:
    inside = (file for folder in _FOLDERS for file in (_PACKAGE / folder).rglob("*.*"))
    return sorted(file for file in inside if "__pycache__" not in file.parts)
