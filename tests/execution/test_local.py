"""The local executor."""

import pytest

from sdgbench.orchestrator.data.cache import Cache
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.execution.resources import Node, ResourceRequest, TrialResources, share_for
from sdgbench.orchestrator.launch.driver import launch
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.training.job import WorkerConfig


def test_it_trains_into_the_store(store, cache):
    plan = make_plan(["demo"], scale="smoke", seeds=1)
    outcome = launch(plan, store, WorkerConfig(None, Cache(cache)), ResourceRequest(executor="local", cpus_per_trial=1))
    assert [record.state for record in outcome.records.values()] == ["finished"] * 4


@pytest.mark.parametrize(
    ("options", "gpus", "share"),
    [({}, 0, (8, 0)), ({"gpus_per_trial": 0.5}, 2, (8, 1)), ({"cpus_per_trial": 3}, 2, (3, 1))],
)
def test_its_one_trial_has_every_core_unless_told(options, gpus, share):
    assert share_for(ResourceRequest(executor="local", **options), [Node("here", 8, gpus)]) == TrialResources(*share)


@pytest.mark.parametrize("options", [{"address": "auto"}, {"max_concurrent": 2}])
def test_it_refuses_what_needs_ray(options):
    with pytest.raises(InputError, match="--executor local"):
        ResourceRequest(executor="local", **options)
