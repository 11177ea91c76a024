"""Records what a checkout plans and trains.

    python -m tests.golden.record ids|curves CHECKOUT
    python -m tests.golden.record later_ids|curves|revised_curves

The references were recorded from the first release. Never record them anew: a run that is meant to change goes into
`revised.yaml`, and a new sweep, scale or method is added beside the old ones, which this script leaves as they are.
`later_ids.json` has the sweeps and scales that the first release lacked, as checksums, since searches have many runs.
A revised method's curve is added to `revised_curves.json`, under its new id.
"""

import hashlib
import json
import os
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import safetensors.numpy
import yaml

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
CORRECTIONS = list(yaml.safe_load((HERE / "revised.yaml").read_text()).values())

# Under the names of the first release, which every later one serves too.
_COMMAND = "from orchestrator.cli.app import main; main()"
_METHODS = """
from orchestrator.planning.catalog import METHODS
print(*(name for name, cls in METHODS.classes.items() if getattr(cls, "needs_sources", 1) == 1), sep=",", end="")
"""
_IDS = """
import json
from orchestrator.planning.catalog import BENCHMARKS
from orchestrator.planning.names import shipped
from orchestrator.planning.plan import make_plan

found = {}
for sweep in shipped():
    for scale in BENCHMARKS[make_plan([sweep], seeds=1).runs[0].spec.benchmark.name].scales:
        plan, rows = make_plan([sweep], scale=scale, seeds=1), {}
        for run in plan.runs:
            for _, row in run.rows:
                rows[row] = f"{rows.get(row, '')} {run.spec.id}".strip()
        found[f"{sweep} {scale}"] = {"variant": plan.layouts[0].variant, "rows": rows}
print(json.dumps(found))
"""
_LOSSES = """
import json, pathlib, sys
from tests.golden.record import losses, planned

print(json.dumps(losses(planned(sys.argv[1]), pathlib.Path(sys.argv[2]))))
"""


def python(checkout, code, *arguments, **variables):
    line = [sys.executable, "-P", "-c", code, *map(str, arguments)]
    env = os.environ | {"PYTHONPATH": str(checkout)} | variables
    return subprocess.run(line, env=env, stdout=subprocess.PIPE, text=True, check=True).stdout


def ids(checkout):
    """The variant of each shipped sweep at each scale, and the ids of each row's runs with seed 0."""
    return json.loads(python(checkout, _IDS))


def checksum(variant, rows):
    return hashlib.sha256(json.dumps([variant, rows], sort_keys=True).encode()).hexdigest()[:16]


def later_ids():
    """The working tree's, for the sweeps and scales that `ids.json` lacks."""
    first = json.loads((HERE / "ids.json").read_text())
    return {key: checksum(**found) for key, found in ids(ROOT).items() if key not in first}


def curves(checkout):
    """Each method's run id, its total loss at each step, and the SHA-256 of its final weights."""
    with tempfile.TemporaryDirectory() as scratch:
        store, methods = Path(scratch) / "store", python(checkout, _METHODS)
        python(checkout, _COMMAND, "run", HERE / "methods.yaml", "--set", f"method={methods}", "--store", store)
        runs = json.loads(python(checkout, _COMMAND, "status", "--json", "--store", store))["runs"]
        query = "SELECT value FROM metrics WHERE run_uuid = ? AND key = 'loss/total' ORDER BY step"
        with closing(sqlite3.connect(store / "mlflow.db")) as database:
            return {
                run["method"]: {
                    "id": run["id"],
                    "losses": [value for (value,) in database.execute(query, [run["mlflow_run_id"]])],
                    "weights": tensors_hash(store / f"weights/{run['id']}.safetensors"),
                }
                for run in sorted(runs, key=lambda run: run["method"])
            }


def tensors_hash(path):
    """Saved anew, since a stored file's header has a checksum that the first release did not write."""
    return hashlib.sha256(safetensors.numpy.save(safetensors.numpy.load_file(path))).hexdigest()


def planned(method, *settings):
    from sdgbench.orchestrator.planning.plan import make_plan
    from sdgbench.orchestrator.registry.catalog import METHODS

    sources = ["source=plain+noisy"] * (METHODS[method].needs_sources > 1)
    (run,) = make_plan([str(HERE / "methods.yaml")], overrides=[f"method={method}", *sources, *settings]).runs
    return run


def losses(run, cache):
    """The total loss at each step, trained in this process."""
    from sdgbench.orchestrator.data.cache import Cache
    from sdgbench.orchestrator.training.events import Finished, Progress
    from sdgbench.orchestrator.training.job import WorkerConfig
    from sdgbench.orchestrator.training.loop import train

    events = train(run, WorkerConfig(None, Cache(cache)))
    return [event.metrics["loss/total"] for event in events if isinstance(event, Progress | Finished)]


def losses_with_avx2(method, cache):
    """With the kernels that recorded the later methods' curves. A process chooses its kernels only once."""
    kernels = {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2", "OMP_NUM_THREADS": "1"}
    return json.loads(python(ROOT, _LOSSES, method, cache, **kernels))


def new_curves():
    """The working tree's, for the methods that `curves.json` lacks."""
    from sdgbench.orchestrator.registry.catalog import METHODS

    runs = {
        name: planned(name) for name in sorted(METHODS.classes.keys() - json.loads((HERE / "curves.json").read_text()))
    }
    with tempfile.TemporaryDirectory() as cache:
        return {name: {"id": run.spec.id, "losses": losses(run, Path(cache))} for name, run in runs.items()}


def revised_curves():
    """The working tree's, by run id, for the methods that `revised.yaml` lists."""
    runs = {method: planned(method) for correction in CORRECTIONS for method in correction.get("curves", [])}
    with tempfile.TemporaryDirectory() as cache:
        return {run.spec.id: {"method": method, "losses": losses(run, Path(cache))} for method, run in runs.items()}


if __name__ == "__main__":
    kind, *checkout = sys.argv[1:]
    file = HERE / f"{kind}.json"
    if kind == "revised_curves":
        found = revised_curves()
    elif kind == "later_ids":
        found = later_ids()
    elif kind == "curves" and not checkout:
        found = new_curves()
    elif kind in ("ids", "curves") and len(checkout) == 1:
        found = {"ids": ids, "curves": curves}[kind](Path(*checkout).resolve())
    else:
        sys.exit(__doc__)
    file.write_text(json.dumps(found | (json.loads(file.read_text()) if file.exists() else {}), indent=1) + "\n")
