"""Which sdgbench this is."""

import json
import os
import subprocess
import time
from functools import cache
from pathlib import Path

VERSION = "0.2.0"
IMPORTED_AT = time.time()  # before any other code of sdgbench was read

# `git archive` writes the commit here, as .gitattributes asks. A git host's zip files are made that way.
_ARCHIVED = "$Format:%H$"
# The top of a checkout, or the folder `sdgbench` of an installation.
_ROOT = Path(__file__).resolve().parents[2]


@cache
def commit() -> str | None:
    """The full hash of this code's commit, if known. It ends in `-dirty` if a checkout has uncommitted edits."""
    return _of_checkout() or _of_archive() or _of_git_url()


def describe() -> str:
    """Such as `0.2.0 (commit 3f2a91...)`."""
    return f"{VERSION} (commit {commit()})" if commit() else VERSION


def _of_checkout() -> str | None:
    # With --git-dir, git does not search upwards, where it would find the repository around a virtual environment.
    line = ["git", "--git-dir=.git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    # Inside a git hook, these variables describe the user's repository.
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    try:
        return subprocess.run(line, cwd=_ROOT, env=env, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return None


def _of_archive() -> str | None:
    return None if _ARCHIVED.startswith("$") else _ARCHIVED


def _of_git_url() -> str | None:
    """What pip recorded beside this copy. Another copy on `sys.path` may be of another commit."""
    for record in _ROOT.parent.glob(f"{_ROOT.name}-{VERSION}.dist-info/direct_url.json"):
        found: str | None = json.loads(record.read_bytes()).get("vcs_info", {}).get("commit_id")
        return found
    return None
