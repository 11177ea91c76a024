"""Each command, reader and readout at a usual size and at ten times that: python -m tests.speed.tenfold

The figures are seconds of this process's CPU time, without imports.
"""

import io
import os
import shutil
import tempfile
import time
from contextlib import chdir, redirect_stderr
from itertools import cycle, islice
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

import sdgbench
from sdgbench.orchestrator.benchmarks.manifest import Manifest
from sdgbench.orchestrator.data.cache import Cache
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.registry.accepted import RECORD
from sdgbench.orchestrator.registry.catalog import ADAPTERS, AVERAGES
from sdgbench.orchestrator.tracking.files.store import Store
from sdgbench.orchestrator.tracking.records import read_records
from sdgbench.orchestrator.training.job import WorkerConfig
from sdgbench.orchestrator.training.loop import train
from tests.speed.scale import multiply

RUNS, ROWS, IMAGES, STEPS = 20, 10_000, 500, 10  # of a table, a manifest, a folder to label, and a readout's run
PLUGIN = """
from sdgbench import Method

class Mine(Method):
    name = "mine"

    def losses(self, batch):
        return {"total": self.cross_entropy(self.model(batch.images), batch.labels)}
"""
# As many evaluations as the paper's recipe has.
SWEEP = {"name": "own", "benchmark": "demo", "steps": 30, "batch_size": 4, "evaluations": 30, "eval_images": 64}
SWEEP |= {"rows": {"ERM": {"method": "erm"}, "Mine": {"method": "mine"}}, "compare": ["ERM", "Mine"]}


def cpu_seconds(work):
    start = time.process_time()
    with redirect_stderr(io.StringIO()):
        work()
    return time.process_time() - start


def store_commands(times):
    """On copies of two real runs."""
    own = {"store": f"store-{times}", "plugins": "mine.py", "seeds": times * RUNS // 2}
    store = Store(shutil.copytree(Path("trained"), Path(own["store"])))
    model = next(iter(read_records(store).values()))
    multiply(store, sdgbench.plan(SWEEP, seeds=own["seeds"], plugins="mine.py").planned)
    for record in read_records(store).values():
        if not (folder := store.artifacts_folder(record.spec, record.mlflow_id)).exists():
            shutil.copytree(store.artifacts_folder(model.spec, model.mlflow_id), folder)
    yield "status", lambda: sdgbench.status("own", store=own["store"])
    yield "versions", lambda: sdgbench.versions("mine", store=own["store"])
    yield "load_predictions", lambda: sdgbench.load_predictions(SWEEP, **own)
    yield "report with compare", lambda: sdgbench.report(SWEEP, out=f"report-{times}", **own)
    yield "bundle", lambda: sdgbench.bundle(SWEEP, out=f"bundle-{times}", **own)
    yield "merge", lambda: sdgbench.merge(f"bundle-{times}", store=shutil.copytree("empty", f"merged-{times}"))
    yield "merge again", lambda: sdgbench.merge(f"bundle-{times}", store=f"merged-{times}")
    Path("mine.py").write_text(PLUGIN.replace("batch", "given"))
    yield "accept", lambda: sdgbench.accept(SWEEP, cache="cache", **own)
    Path("mine.py").write_text(PLUGIN)
    Path(RECORD).unlink()
    yield "delete", lambda: sdgbench.delete("own", yes=True, store=own["store"])


def readers(times):
    pictures = []
    for pixels in np.random.default_rng(0).integers(256, size=(100, 32, 32, 3), dtype=np.uint8):
        Image.fromarray(pixels).save(content := io.BytesIO(), "JPEG")
        pictures.append(content.getvalue())
    # Bytes after a JPEG's end make each image another one.
    images = [picture + b"%d" % number for number, picture in enumerate(islice(cycle(pictures), times * ROWS))]
    numbers = np.arange(len(images))
    shard = Path(f"hub-{times}.parquet").absolute()
    pq.write_table(pa.table({"image": images, "domain": numbers % 4, "label": numbers % 7}), shard, 1000)

    def read():
        benchmark = Manifest(path=shard)
        return [benchmark.read(Path(), name).fingerprints() for name in benchmark.domains]

    yield "Parquet manifest", read
    (folder := Path(f"images-{times}")).mkdir()
    for number, image in enumerate(images[: times * IMAGES]):
        (folder / f"{number}.jpg").write_bytes(image)
    yield "predict", lambda: sdgbench.predict("model.safetensors", folder)


def readouts(times):
    sweep = {"benchmark": "demo", "method": "erm", "batch_size": 8, "steps": times * STEPS, "eval_images": times * 32}
    for key, catalog in (("scoring.average", AVERAGES), ("scoring.adapt", ADAPTERS)):
        for name in catalog.classes:
            (run,) = make_plan(sweep | {"evaluations": 1, key: name}).runs
            yield name, lambda run=run: list(train(run, WorkerConfig(None, Cache(Path("cache").absolute()))))


def prepare():
    Path("mine.py").write_text(PLUGIN)
    options = {"plugins": "mine.py", "store": "trained"}
    sdgbench.run(SWEEP, seeds=1, executor="local", cpus_per_trial=1, cache="cache", **options)
    sdgbench.export(SWEEP, only={"row": "ERM"}, out="model.safetensors", **options)
    sdgbench.bundle(SWEEP, out="first", **options)
    sdgbench.merge("first", store="empty")  # making a database is no part of a merge's growth
    sdgbench.delete("own", yes=True, store="empty")
    sdgbench.report(SWEEP, out="report", **options)  # for its imports


def ratios(folder):
    """Ten times the usual size's seconds over those of the large size. Under 1, a cost grows faster than its input."""
    folder.mkdir()
    with chdir(folder), mock.patch.dict(os.environ, SDGBENCH_CACHE=str(folder / "cache")):
        cpu_seconds(prepare)
        found = {}
        for cases in (store_commands, readers, readouts):
            usual, large = ({name: cpu_seconds(work) for name, work in cases(times)} for times in (1, 10))
            for name, seconds in usual.items():
                found[name] = round(10 * seconds / large[name], 3)
                print(f"{name}: {seconds:.2f} s, and {large[name]:.2f} s at ten times the size", flush=True)
    print(f"worst_tenfold_growth: {min(found.values())} ({min(found, key=found.get)})")
    return {"worst_tenfold_growth": min(found.values())}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        ratios(Path(scratch) / "tenfold")
