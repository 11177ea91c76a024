"""Records the working tree's run ids and loss curves, which `test_golden.py` then holds it to.

    python -m tests.golden.record

The diff of `ids.json` names each row whose runs have changed. A method is trained only if `curves.json` has no curve
for its id, since one id must always train alike. Delete that file to train them all.
"""

import json
import os
import subprocess
import sys
import tempfile

from sdgbench.orchestrator.data.cache import Cache
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.planning.sweep.names import shipped
from sdgbench.orchestrator.registry.catalog import BENCHMARKS, METHODS
from sdgbench.orchestrator.spec import digest
from sdgbench.orchestrator.training.events import Finished, Progress
from sdgbench.orchestrator.training.job import WorkerConfig
from sdgbench.orchestrator.training.loop import train
from tests.golden.compare import HERE, ROOT

IDS, CURVES = HERE / "ids.json", HERE / "curves.json"

_LOSSES = """
import json, pathlib, sys
from tests.golden.record import losses, planned

print(json.dumps({method: losses(planned(method), pathlib.Path(sys.argv[1])) for method in sys.argv[2:]}))
"""


def sweep_ids(sweep):
    """A checksum of each row's run ids with seed 0, and the sweep's variant, for each scale in turn."""
    scales = BENCHMARKS[make_plan([sweep], seeds=1).runs[0].spec.benchmark.name].scales
    variants, rows = [], {}
    for scale in scales:
        plan = make_plan([sweep], scale=scale, seeds=1)
        variants.append(plan.layouts[0].variant)
        for run in plan.runs:
            for _, row in run.rows:
                rows.setdefault(row, {each: [] for each in scales})[scale].append(run.spec.id)
    checksums = {row: " ".join(digest(ids)[:6] for ids in by_scale.values()) for row, by_scale in rows.items()}
    return {"scales": " ".join(scales), "variants": " ".join(variants), "rows": checksums}


def planned(method, *settings):
    sources = ["source=plain+noisy"] if METHODS[method].needs_sources > 1 else []
    (run,) = make_plan([str(HERE / "methods.yaml")], overrides=[f"method={method}", *sources, *settings]).runs
    return run


def losses(run, cache):
    """The total loss at each step, trained in this process."""
    events = train(run, WorkerConfig(None, Cache(cache)))
    return [event.metrics["loss/total"] for event in events if isinstance(event, Progress | Finished)]


def losses_with_avx2(methods, cache):
    """By method, with kernels that round alike on most processors. A process chooses its kernels only once."""
    kernels = {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2", "OMP_NUM_THREADS": "1"}
    line = [sys.executable, "-c", _LOSSES, str(cache), *methods]
    return json.loads(subprocess.check_output(line, cwd=ROOT, env=os.environ | kernels))


def record_ids():
    IDS.write_text(json.dumps({sweep: sweep_ids(sweep) for sweep in shipped()}, indent=1) + "\n")


def record_curves():
    known = (
        {curve["id"]: curve["losses"] for curve in json.loads(CURVES.read_text()).values()} if CURVES.exists() else {}
    )
    ids = {method: planned(method).spec.id for method in sorted(METHODS.classes)}
    with tempfile.TemporaryDirectory() as cache:
        trained = losses_with_avx2([method for method, run in ids.items() if run not in known], cache)
    lines = []
    for method, run in ids.items():
        curve = [float(f"{loss:.6g}") for loss in known.get(run) or trained[method]]
        lines.append(f" {json.dumps(method)}: {json.dumps({'id': run, 'losses': curve})}")
    CURVES.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    record_ids()
    record_curves()
