"""What a large grid costs apart from its training: python -m tests.speed.scale"""

import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path

import psutil

from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.tracking.files.store import Store
from sdgbench.orchestrator.tracking.records import SPEC, read_records
from tests.support import SDGBENCH

# One step on two tiny images, so that a run is almost only overhead.
GRID = "benchmark: demo\nmethod: erm\nscale: smoke\nsteps: 1\nbatch_size: 2\neval_images: 2\nseeds: 1\ngrid: {lr: %s}"


def grid(folder, runs):
    (path := folder / f"grid-{runs}.yaml").write_text(GRID % [(number + 1) / 100_000 for number in range(runs)])
    return str(path)


def timed(folder, *arguments):
    """Seconds, and the command's own peak memory in MiB."""
    start, peak = time.perf_counter(), 0
    with (folder / "log").open("w") as log:
        process = psutil.Popen([SDGBENCH, *arguments], cwd=folder, stdout=subprocess.DEVNULL, stderr=log)
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.05)
    assert process.returncode == 0, (folder / "log").read_text()
    return time.perf_counter() - start, peak / 2**20


def multiply(store, plan):
    """Store the plan's other runs as copies of one that was trained, which takes seconds and not an hour."""
    records = read_records(store)
    model = next(iter(records.values())).mlflow_id
    with closing(sqlite3.connect(store.database)) as database, database:
        for table in ("runs", "params", "metrics", "latest_metrics", "tags"):
            cursor = database.execute(f"SELECT * FROM {table} WHERE run_uuid = ?", (model,))
            rows, insert = cursor.fetchall(), f"INSERT INTO {table} VALUES ({','.join('?' * len(cursor.description))})"
            for spec in (run.spec for run in plan.runs if run.spec.id not in records):
                ours = {"sdgbench.id": spec.id, "sdgbench.spec": SPEC.dump_json(spec).decode()}
                copies = [[spec.id * 2 if value == model else value for value in row] for row in rows]
                database.executemany(insert, [[row[0], ours.get(row[0], row[1]), *row[2:]] for row in copies])
    store.save_layouts(plan.layouts)


def measure(folder):
    thousand, ten_thousand = grid(folder, 1000), grid(folder, 10_000)
    print(f"plan of full-grid's 10,368 runs at 9 seeds: {timed(folder, 'plan', 'full-grid', '--seeds', '9')[0]:.1f} s")
    print(f"plan of 10,000 runs that all differ in a setting: {timed(folder, 'plan', ten_thousand)[0]:.1f} s")
    seconds, peak = timed(folder, "run", thousand, "--device", "cpu")
    print(f"1,000 trivial runs: {seconds:.0f} s, {seconds / 1000:.2f} s a run, driver {peak:.0f} MiB", flush=True)
    print(f"report from 1,000 runs: {timed(folder, 'report', 'grid-1000')[0]:.1f} s", flush=True)
    multiply(Store(folder / "sdgbench-store"), make_plan([ten_thousand]))
    print(f"report from 10,000 runs: {timed(folder, 'report', 'grid-10000')[0]:.1f} s")
    assert "missing" not in (folder / "sdgbench-report/grid-10000.md").read_text()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        measure(Path(scratch))
