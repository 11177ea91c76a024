"""A launch whose terminal or pipe goes away."""

import os
import signal
import sys

import pytest

from sdgbench.orchestrator.tracking.records import read_records

PLUGIN = """
import signal
from sdgbench import Method

class Mine(Method):
    name = "mine"

    def losses(self, batch):
        {}
        return {{"total": self.cross_entropy(self.model(batch.images), batch.labels)}}
"""


@pytest.fixture
def launch(command, store, sweep_file):
    """Returns the exit status, and the state of the one run."""

    def run(at_each_step):
        sweep = sweep_file("{benchmark: demo, scale: smoke, seeds: 1, rows: {Mine: {method: mine}}}")
        plugin = sweep_file(PLUGIN.format(at_each_step), "mine.py")
        done = command("run", sweep, "--plugin", plugin, "--store", store.folder, "--executor", "local")
        return done.returncode, *(record.state for record in read_records(store).values())

    return run


@pytest.mark.parametrize("ends", [os.pipe, os.openpty])
def test_it_trains_on_when_nobody_reads(launch, monkeypatch, ends):
    reader, writer = ends()
    os.close(reader)
    with os.fdopen(writer, "w") as out, os.fdopen(os.dup(writer), "w") as err, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", out)
        patch.setattr(sys, "stderr", err)
        assert launch("print('a step', flush=True)") == (0, "finished")


@pytest.mark.parametrize(
    ("name", "inherited", "outcome"),
    [
        ("SIGTERM", lambda *_: None, (1, "interrupted")),
        ("SIGHUP", lambda *_: None, (1, "interrupted")),
        ("SIGHUP", signal.SIG_IGN, (0, "finished")),
    ],
)
def test_a_hangup_stops_it_as_sigterm_does_except_under_nohup(launch, name, inherited, outcome):
    earlier = signal.signal(signal.Signals[name], inherited)
    try:
        assert launch(f"signal.raise_signal(signal.{name})") == outcome
    finally:
        signal.signal(signal.Signals[name], earlier)
