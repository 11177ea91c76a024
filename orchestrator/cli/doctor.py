"""`doctor`."""

from collections import Counter
from typing import Annotated

import typer

from sdgbench.orchestrator.cli import options
from sdgbench.orchestrator.cli.completion import sweep_names
from sdgbench.orchestrator.support.wording import plural


def doctor(
    sweeps: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[SWEEP]...",
            help="Whose weights and packages to look for. By default, table-02.",
            autocompletion=sweep_names,
        ),
    ] = None,
    address: options.Address = None,
    store: options.StoreFolder = options.DEFAULT_STORE,
    cache: options.Cache = options.DEFAULT_CACHE,
    scale: options.Scale = None,
    plugins: options.Plugins = None,
) -> None:
    """Try this machine, or with --address each node, and say what a launch would meet.

    It checks the versions, tries each GPU and compiling, writes and locks a file in the store, the cache and the
    temporary folder, looks for pretrained weights, and starts Ray. Each line is `ok`, a `note`, or a `problem` that
    would stop a launch. It trains and downloads nothing.
    """
    from sdgbench.orchestrator.api.machines import examine
    from sdgbench.orchestrator.api.plans import plan_sweeps

    plan = plan_sweeps(sweeps or ["table-02"], scale, None, None, None, plugins)
    verdicts: Counter[str] = Counter()
    for title, findings in examine(plan, store, cache, address):
        print(title, flush=True)
        for finding in findings:
            verdicts[finding.verdict] += 1
            print(f"  {finding.verdict:<7}  {finding.subject}: {finding.text}", flush=True)
            if finding.cure:
                print(f"{'':11}{finding.cure}", flush=True)
    problems = verdicts["problem"]
    print(f"{plural(problems, 'problem')} would stop a launch." if problems else "A launch can start.")
    if problems:
        raise typer.Exit(1)
