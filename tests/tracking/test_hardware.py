"""Which hardware a run's time belongs to."""

import pytest

from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.tracking.hardware import sole_hardware
from sdgbench.orchestrator.tracking.records import read_records
from sdgbench.orchestrator.training.events import Finished, Resumed, Started
from tests.support import record_launch

PLAN = make_plan([{"benchmark": "demo", "method": "erm"}], seeds=1)


@pytest.mark.parametrize(("gpus", "expected"), [("A", "A"), ("AAA", "A"), ("AB", None), ("ABB", None), ("ABA", None)])
def test_a_resumed_run_has_one_hardware_only_if_all_attempts_had_it(store, gpus, expected):
    events = []
    for attempt, gpu in enumerate(gpus):
        events.append(Started({"hardware.device": "cuda", "hardware.processor": gpu}))
        events += [Resumed(attempt, ["float32"])] if attempt else []
    record_launch(store, PLAN, lambda run: [*events, Finished(9, {})])
    (record,) = read_records(store).values()
    assert sole_hardware(record.tags) == expected
