"""The options that commands share."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

DEFAULT_STORE = Path("sdgbench-store")
DEFAULT_CACHE_LIMIT = 2.0
DEFAULT_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "sdgbench"

Sweeps = Annotated[
    list[str], Argument(metavar="SWEEP...", help="Shipped names (see `sdgbench list sweeps`) or YAML files.")
]
StoreFolder = Annotated[
    Path, Option("--store", envvar="SDGBENCH_STORE", metavar="DIR", help="The folder that holds the runs.")
]
Data = Annotated[
    Path | None,
    Option("--data", envvar="SDGBENCH_DATA", metavar="DIR", help="The folder that holds the datasets."),
]
Cache = Annotated[
    Path, Option("--cache", envvar="SDGBENCH_CACHE", metavar="DIR", help="Where decoded images are kept.")
]
Scale = Annotated[
    str | None,
    Option("--scale", metavar="paper|small|smoke", help="The published recipe, one for a laptop, or a wiring check."),
]
Seeds = Annotated[
    int | None,
    Option("--seeds", min=1, max=1000, metavar="N", help="Seeds 0 to N-1. By default 3 for tables and 1 for grids."),
]
Overrides = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Override a setting, or replace an axis of a grid.")
]
Only = Annotated[
    list[str] | None,
    Option("--only", metavar="KEY=VALUE,...", help="Part of a sweep, such as source=photo or row=ERM,CPerb."),
]
Device = Annotated[
    str, Option("--device", metavar="auto|cpu|cuda", help="`auto` gives each trial a GPU where there is one.")
]
CpusPerTrial = Annotated[
    int | None,
    Option(
        "--cpus-per-trial", min=1, metavar="N", help="By default 1, or a GPU's share. More means fewer trials at once."
    ),
]
CacheLimit = Annotated[
    float,
    Option("--cache-limit", envvar="SDGBENCH_CACHE_LIMIT", min=0, metavar="GIB", help="Larger sets are streamed."),
]
Json = Annotated[bool, Option("--json", help="Print JSON, with an entry for each run.")]
