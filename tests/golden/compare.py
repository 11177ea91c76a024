"""Trains every method under two commits on this machine, and compares losses and weights bit for bit.

    python -m tests.golden.compare COMMIT [COMMIT]

Without a second commit, the first is compared with the working tree.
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

HERE = Path(__file__).parent
ROOT = HERE.parents[1]

# A checkout is reached through its command and its folder of methods, which stay where they are.
_METHODS = """
import importlib, pkgutil
from sdgbench import Method
from sdgbench.orchestrator import methods

files = pkgutil.iter_modules(methods.__path__)
modules = [importlib.import_module(f".{each.name}", methods.__name__) for each in files]
classes = [each for module in modules for each in vars(module).values() if isinstance(each, type)]
names = {cls.name for cls in classes if issubclass(cls, Method) and "name" in vars(cls) and cls.needs_sources == 1}
print(*sorted(names), sep=",", end="")
"""


def python(checkout, *arguments):
    line = [sys.executable, "-P", *map(str, arguments)]
    return subprocess.check_output(line, env=os.environ | {"PYTHONPATH": str(checkout)}, text=True)


def command(checkout, *arguments):
    return python(checkout, "-m", "sdgbench", *arguments)


def curves(checkout):
    """Each method's run id, its total loss at each step, and the SHA-256 of its final weights."""
    with tempfile.TemporaryDirectory() as scratch:
        store, methods = Path(scratch) / "store", python(checkout, "-c", _METHODS)
        command(checkout, "run", HERE / "methods.yaml", "--set", f"method={methods}", "--store", store)
        runs = json.loads(command(checkout, "status", "--json", "--store", store))["runs"]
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
    """Saved anew, so that the file's metadata does not count."""
    return hashlib.sha256(safetensors.numpy.save(safetensors.numpy.load_file(path))).hexdigest()


def curves_at(commit):
    with tempfile.TemporaryDirectory() as checkout:
        archive = subprocess.run(["git", "archive", commit], cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout
        subprocess.run(["tar", "-x", "-C", checkout], input=archive, check=True)
        return curves(Path(checkout))


def main(first, second=None):
    before, after = curves_at(first), curves_at(second) if second else curves(ROOT)
    shared = sorted(before.keys() & after.keys())
    differences = {name: [key for key in before[name] if before[name][key] != after[name][key]] for name in shared}
    changed = {name: keys for name, keys in differences.items() if keys}
    for name, keys in changed.items():
        print(f"{name}: other {', '.join(keys)}")
    print(f"{len(shared) - len(changed)} of {len(shared)} methods are the same.")
    # Under a new id, other results are a declared revision.
    return any("id" not in keys for keys in changed.values())


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
