"""The options that commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sdgbench.orchestrator.cli.completion import among, sweep_names
from sdgbench.orchestrator.support import defaults

DEFAULT_STORE = defaults.STORE
DEFAULT_CACHE = defaults.cache_folder()

Sweeps = Annotated[
    list[str],
    Argument(
        metavar="SWEEP...", help="Shipped names (see `sdgbench list sweeps`) or YAML files.", autocompletion=sweep_names
    ),
]
_RUNS = "Launched sweeps, by name or file, and run ids."
Runs = Annotated[list[str], Argument(metavar="SWEEP|RUN_ID...", help=_RUNS, autocompletion=sweep_names)]
RunsOrAll = Annotated[
    list[str] | None,
    Argument(metavar="[SWEEP|RUN_ID]...", help=f"{_RUNS} By default, every run.", autocompletion=sweep_names),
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
    Option(
        "--scale",
        metavar="paper|medium|small|smoke",
        help="The full recipe, a cheaper one for a CPU, minutes, or a wiring check.",
        autocompletion=among("paper", "medium", "small", "smoke"),
    ),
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
    Option("--only", metavar="KEY=VALUE,...", help="Part of a sweep, such as row=ERM,CPerb or 'seed!=0'."),
]
Select = Annotated[
    str | None,
    Option(
        "--select",
        metavar="RULE",
        help="How steps and candidates are chosen: last, source-val, augmented-val, leave-one-out, oracle or "
        "oracle-per-target.",
        autocompletion=among("last", "source-val", "augmented-val", "leave-one-out", "oracle", "oracle-per-target"),
    ),
]
Port = Annotated[int, Option("--port", min=1, max=65535, metavar="N", help="The MLflow UI's port, on loopback.")]
Device = Annotated[
    str,
    Option(
        "--device",
        metavar="auto|cpu|cuda",
        help="`auto` gives each trial a GPU where there is one.",
        autocompletion=among("auto", "cpu", "cuda"),
    ),
]
Executor = Annotated[
    str,
    Option(
        "--executor",
        metavar="ray|local",
        help="`local` trains in this process, one run at a time, where `print` and `breakpoint()` work.",
        autocompletion=among("ray", "local"),
    ),
]
CpusPerTrial = Annotated[
    int | None,
    Option(
        "--cpus-per-trial", min=1, metavar="N", help="By default 1, or a GPU's share. More means fewer trials at once."
    ),
]
CacheLimit = Annotated[
    float | None,
    Option(
        "--cache-limit",
        envvar="SDGBENCH_CACHE_LIMIT",
        min=0,
        metavar="GIB",
        help="Larger sets are streamed. By default 2, or a tenth of the free disk if that is more.",
    ),
]
Compile = Annotated[
    str,
    Option(
        "--compile",
        metavar="auto|on|off|graphs",
        help="torch.compile; `auto` means for long runs on a GPU, and `graphs` adds CUDA graphs.",
        autocompletion=among("auto", "on", "off", "graphs"),
    ),
]
Probe = Annotated[bool, Option("--probe", help="Estimate the time from a few real steps on this machine.")]
Json = Annotated[bool, Option("--json", help="Print JSON, with an entry for each run.")]
Yes = Annotated[bool, Option("--yes", help="Do not ask first.")]
Plugins = Annotated[
    list[Path] | None,
    Option(
        "--plugin", metavar="FILE", help="A Python file, or a package's folder, with your own methods or other parts."
    ),
]
Callbacks = Annotated[
    list[Path] | None,
    Option(
        "--callback", metavar="FILE", help="A Python file with a listener, which gets each run's losses and scores."
    ),
]
TrackingUri = Annotated[
    str | None,
    Option(
        "--tracking-uri",
        envvar="SDGBENCH_TRACKING_URI",
        metavar="URI",
        help="An MLflow server or database, in place of the file in the store.",
    ),
]
Rerun = Annotated[list[str] | None, Option("--rerun", metavar="ID|diverged", help="Train stored runs again.")]
Address = Annotated[
    str | None, Option("--address", metavar="HOST:PORT|auto", help="The head of a Ray cluster to join.")
]
GpusPerTrial = Annotated[
    float | None,
    Option(
        "--gpus-per-trial", metavar="SHARE", help="At most 1. By default, from the memory that runs are seen to take."
    ),
]
MaxConcurrent = Annotated[int | None, Option("--max-concurrent", min=1, metavar="N", help="The most trials at once.")]
Autoscale = Annotated[bool, Option("--autoscale", help="The cluster grows on demand, so wait for a node that fits.")]
Retries = Annotated[
    int,
    Option(
        "--retries",
        min=0,
        max=defaults.MOST_RETRIES,
        metavar="N",
        help="Further attempts at a run that fails without progress.",
    ),
]
StallTimeout = Annotated[
    int,
    Option(
        "--stall-timeout",
        min=defaults.LEAST_STALL_SECONDS,
        metavar="SECONDS",
        help="A trial that is silent this long has failed.",
    ),
]
CheckpointEvery = Annotated[
    int, Option("--checkpoint-every", min=0, metavar="SECONDS", help="How much training a crash can cost a run.")
]
