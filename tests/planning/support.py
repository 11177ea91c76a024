"""Planning one run, with plugins."""

from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.registry import plugins

PACS = {"benchmark": "pacs", "source": "photo", "seeds": 1}


def plug(*parts):
    plugins.load_all(parts)


def spec_of(content, **options):
    (run,) = make_plan(PACS | content, **options).runs
    return run.spec


# The options with which docs/cperb.md finds runs of RSC's recipe on PACS.
RSC_RECIPE = ["cperb.strong_view=colour", "batch_size=128", "epochs=30", "lr=0.004", "schedule=step"]
RSC_RECIPE += ["crop_area=0.8", "recipe.translation=0"]
