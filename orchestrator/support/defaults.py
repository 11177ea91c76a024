"""Defaults and limits that the command shows in its help, and the code beneath it uses too."""

import os
from pathlib import Path

STORE = Path("sdgbench-store")
CACHE_LIMIT_GIB, CACHE_DISK_SHARE = 2.0, 0.1  # a set may take either
CHECKPOINT_SECONDS = 300
MOST_SEEDS = 1000
RETRIES, MOST_RETRIES = 2, 100
STALL_SECONDS, LEAST_STALL_SECONDS = 3600, 10
UI_HOST, UI_PORT = "127.0.0.1", 5000


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "sdgbench"
