"""Who writes to a store. Locks cannot tell on network filesystems that keep each on the machine that took it."""

import os
import re
import socket
from contextlib import suppress
from pathlib import Path

from sdgbench.orchestrator.errors import FULL_DISK, InputError

_MOUNTS = Path("/proc/self/mounts")
# Lustre's, and those of NFS.
_NODE_LOCAL = {"localflock", "nolock", "local_lock=all", "local_lock=flock"}


def this_process() -> str:
    return f"process {os.getpid()} on {socket.gethostname()}"


def become_holder(holder: Path) -> None:
    """Needs this machine's lock. Making a file that must not exist is atomic across machines on every filesystem."""
    try:
        while not _made(holder):
            if refusal := held_elsewhere(holder):
                raise InputError(refusal)
            if _is_left_here(holder):
                holder.write_text(this_process())
                return
    except OSError as error:
        if error.errno not in FULL_DISK:  # `prune` must work on a full disk
            raise


def _made(holder: Path) -> bool:
    with suppress(FileExistsError), holder.open("x") as file:
        file.write(this_process())
        return True
    return False


def _is_left_here(holder: Path) -> bool:
    """Whether no other machine can be using the file. False if it has just gone."""
    with suppress(FileNotFoundError):
        return holder.read_text().endswith(f" on {socket.gethostname()}") or not node_local_option(holder.parent)
    return False


def held_elsewhere(holder: Path) -> str | None:
    """Why a lock that was free proves nothing: the file is another machine's, whose locks we cannot see."""
    try:
        who = holder.read_text() or "a process that is just starting"
    except OSError:
        return None
    if who.endswith(f" on {socket.gethostname()}") or not (option := node_local_option(holder.parent)):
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
