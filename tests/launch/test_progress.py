"""What a launch says of its progress."""

from itertools import chain, repeat
from threading import Event
from types import SimpleNamespace

from sdgbench.orchestrator.launch import stopwatch
from sdgbench.orchestrator.launch.progress import LaunchProgress
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.support.wording import plural
from sdgbench.orchestrator.training.events import Finished, Started
from sdgbench.orchestrator.training.job import Job


def test_a_pause_does_not_lengthen_the_time_left(monkeypatch, capsys):
    ended = Event()
    # Ten seconds of work, an hour's pause, and five more.
    times = chain([0, 5, 10, 3610, 3615], (ended.set() or now for now in repeat(3615)))
    monkeypatch.setattr(stopwatch, "time", SimpleNamespace(monotonic=times.__next__))
    monkeypatch.setattr(stopwatch, "_TICK_SECONDS", 0.001)
    first, *others = (Job(run) for run in make_plan(["demo"], seeds=3, only=["row=ERM"]).runs)
    with LaunchProgress([first, *others]) as progress:
        progress.update(first, Started({}))
        assert ended.wait(60)
        progress.update(first, Finished(1, {}))
    assert "1/3 done, 0 failed, about 30 s left" in capsys.readouterr().err


def test_a_count_agrees_with_its_noun():
    assert [plural(count, "run") for count in (0, 1, 1200)] == ["0 runs", "1 run", "1,200 runs"]
    assert [plural(count, "run is", "runs are") for count in (1, 2)] == ["1 run is", "2 runs are"]
