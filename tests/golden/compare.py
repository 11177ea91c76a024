"""Trains every method under two commits on this machine, and compares losses and weights bit for bit.

    python -m tests.golden.compare COMMIT [COMMIT]

Without a second commit, the first is compared with the working tree.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from tests.golden.record import ROOT, curves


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
