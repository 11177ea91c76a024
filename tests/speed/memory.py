"""A PACS trial's peak memory, and one worker's over 100 trials: python -m tests.speed.memory"""

import os
import tempfile
from pathlib import Path

from sdgbench import load_runs
from tests.support import sdgbench


def in_one_worker(folder, *arguments):
    """The runs, in the order in which they were trained."""
    sdgbench(
        "run", *arguments, "--device", "cpu", cwd=folder, prefix=["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    )
    return load_runs(Path(folder) / "sdgbench-store")


if __name__ == "__main__":
    data = Path(os.environ["SDGBENCH_DATA"]).resolve()
    line = ("table-01", "--only", "row=CPerb", "--only", "source=sketch", "--data", data)
    with tempfile.TemporaryDirectory() as scratch:
        peak = in_one_worker(scratch, *line, "--scale", "small", "--seeds", 1)["speed/peak_memory_mib"].max()
        print(f"A CPerb trial at small scale peaks at {peak:.0f} MiB", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        memory = in_one_worker(scratch, *line, "--scale", "smoke", "--seeds", 100, "--set", "steps=1")[
            "speed/memory_mib"
        ]
        print("MiB after each ten trials, as medians:", [round(memory[n : n + 10].median()) for n in range(0, 100, 10)])
