"""Network filesystems whose locks hold only on the machine that takes them."""

import re
import socket
from pathlib import Path

_MOUNTS = Path("/proc/self/mounts")
# Lustre's, and those of NFS.
_NODE_LOCAL = {"localflock", "nolock", "local_lock=all", "local_lock=flock"}


def held_elsewhere(holder: Path) -> str | None:
    """Why a lock that was free proves nothing: the file names another machine's process, whose lock we cannot see."""
    try:
        who = holder.read_text().strip()
    except OSError:
        return None
    if not who or who.endswith(f" on {socket.gethostname()}") or not (option := node_local_option(holder.parent)):
        return None
    return (
        f"{holder.parent} may be in use by {who}. It is mounted with `{option}`, so locks do not reach other machines. "
        f"If that process has ended, delete {holder}."
    )


def node_local_option(folder: Path) -> str | None:
    """The option of the folder's mount that makes it such a one. Only Linux tells."""
    real = folder.resolve()
    options: list[tuple[int, int, list[str]]] = []
    for line in _MOUNTS.read_text(errors="surrogateescape").splitlines() if _MOUNTS.exists() else ():
        _, point, _, listed, *_ = line.split(" ")
        # A later mount hides an earlier one, and a space in a path is written in octal.
        mount = Path(re.sub(r"\\(\d{3})", lambda match: chr(int(match[1], 8)), point))
        if real.is_relative_to(mount):
            options.append((len(mount.parts), len(options), listed.split(",")))
    return next((option for option in max(options)[2] if option in _NODE_LOCAL), None) if options else None
