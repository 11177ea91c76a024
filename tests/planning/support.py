"""Planning one run, with plugins."""

from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.registry import plugins

PACS = {"benchmark": "pacs", "source": "photo", "seeds": 1}


def plug(*parts):
    plugins.load_all(parts)


def spec_of(content, **options):
    (run,) = make_plan(PACS | content, **options).runs
    return run.spec
