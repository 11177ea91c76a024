"""`logs`, and the file behind `status --watch`. Both meet real launches in test_faults.py and test_ray_job.py."""

import logging
import os
import sys
from contextlib import closing

import pytest

from sdgbench.orchestrator.execution.output import Output
from sdgbench.orchestrator.launch import running
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.training.events import Finished, Progress, Resumed, Started
from sdgbench.orchestrator.training.job import Job
from tests.support import wait_for


def test_all_that_a_process_writes_is_kept_and_of_a_flood_its_end(capfd):
    logger = logging.Logger("earlier")
    logger.addHandler(logging.StreamHandler(sys.__stderr__))
    with closing(Output()) as output:
        with output.taking_all():
            os.write(1, b"compiled \xff\n")
            logger.warning("logged")
        os.write(1, b"afterwards")
        (printed,) = output.news()
        assert printed.text == b"compiled \xff\nlogged\n"
        assert output.news(is_last=True) == []
        with output.taking_all():
            os.write(2, b"x" * 299_980 + b"end")
        assert (
            output.news(is_last=True)[0].text == b"[The first 100,001 bytes were dropped.]\n" + b"x" * 199_997 + b"end"
        )
    assert capfd.readouterr().out == "afterwards"


def test_the_time_left_goes_by_this_attempts_own_reports(tmp_path, monkeypatch):
    slow, quick = (Job(run) for run in make_plan(["demo"], seeds=1).runs[:2])
    monkeypatch.setattr(running, "_PAUSE_SECONDS", 0.01)
    told = [
        (0, slow, Started({})),
        (0, quick, Started({})),
        (100, slow, Resumed(50, [])),
        (200, slow, Progress(60, 100, {"loss/total": 2.0})),
        (210, slow, Progress(70, 100, {"loss/total": 1.5})),
        (210, quick, Finished(1, {})),
    ]
    with closing(running.RunningTrials(file := tmp_path / "progress.json")) as trials:
        for now, job, event in told:
            with monkeypatch.context() as patch:
                patch.setattr(running.time, "time", lambda now=now: now if now <= 200 else now + 3600)  # after a pause
                trials.update(job.run, event, type(event).__name__, now)
        wait_for(lambda: (state := running.read_state(file)) and state.summary == "Finished")
    expected = running.RunningTrial(slow.run.name, 70, 100, 1.5, pytest.approx(3840))
    assert running.read_state(file).trials == {slow.run.spec.id: expected}


def test_with_nothing_to_follow_they_say_so(command, store):
    watched = command("status", "--watch", "--json", "--store", store.folder)
    assert (watched.returncode, watched.stdout.split()) == (0, ["{", '"runs":', "[]", "}"])
    assert "No launch is running" in watched.stderr
    refused = command("logs", "abc", "--store", store.folder)
    assert (refused.returncode, "unknown run 'abc'" in refused.stderr) == (2, True)
