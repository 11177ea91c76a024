"""Each method's operators and waits in a step of PACS's paper recipe: `python -m tests.speed.operators [METHOD...]`.

They are counted on the pretend GPU, without compiling. It computes only sizes here, so the demo's images can stand in.
The run has six steps, so most of them make new images in ADA, M-ADA, ME-ADA and AdvST, where a real run reuses them.
An ascent of AdvST never ends early here.
"""

import sys
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path
from statistics import median_high

from sdgbench.orchestrator.data.cache import Cache
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.registry.catalog import METHODS
from sdgbench.orchestrator.runs.planned import PlannedRun
from sdgbench.orchestrator.support.console import columns
from sdgbench.orchestrator.training.job import WorkerConfig
from tests.gpu.cases import SEVERAL
from tests.gpu.counting import counted


def paper_steps(method, cache, steps=6, **settings):
    """What each step asked of the card. The first, which also uploads the source, is left out."""
    sweep = {"benchmark": "pacs", "method": method, "backbone": {"name": "resnet18", "weights": None}} | settings
    stand_in = {"benchmark": "demo", "method": "erm"}
    if METHODS[method].needs_sources > 1:
        sweep, stand_in = sweep | {"source": "cartoon+photo"}, stand_in | SEVERAL
    spec = make_plan(sweep, scale="paper", seeds=1).runs[0].spec
    demo = make_plan(stand_in, scale="small", seeds=1).runs[0].spec
    short = {"epochs": None, "steps": steps, "train_images": spec.recipe.settings["batch_size"]}
    recipe = replace(spec.recipe, settings=spec.recipe.settings | short)
    run = PlannedRun(replace(spec.on(demo.sources, 0), benchmark=demo.benchmark, recipe=recipe), "paper", 0)
    return counted(run, WorkerConfig(None, cache, "cuda", compile="off"), sizes_only=True).steps[1:]


if __name__ == "__main__":
    rows, causes = [["Method", "Operators", "At most", "Waits", "At most"]], []
    with tempfile.TemporaryDirectory() as scratch:
        for name in sys.argv[1:] or sorted(METHODS.classes):
            asked = paper_steps(name, Cache(Path(scratch)))
            counts = [step.operators.total() for step in asked], [step.waits.total() for step in asked]
            rows.append([name, *(f"{pick(each):,}" for each in counts for pick in (median_high, max))])
            causes += [f"{name} waits at {cause}" for cause in sum((step.waits for step in asked), Counter())]
    print(columns(rows), *causes, sep="\n")
