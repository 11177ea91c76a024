"""The driver's side of a run's end, without Ray's processes: a future is a call that has not been made yet."""

import errno
import os
from functools import partial
from unittest import mock

import numpy as np
import pytest

from sdgbench.orchestrator.execution.queue import Queue
from sdgbench.orchestrator.execution.ray import file_transfer, tune
from sdgbench.orchestrator.execution.resources import Node, ResourceRequest, TrialResources
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.training.events import Failed, Finished
from sdgbench.orchestrator.training.job import Job


@pytest.mark.parametrize("is_full", [False, True])
def test_the_next_run_starts_at_once_and_the_last_finishes_only_when_its_weights_are_on_disk(
    tmp_path, monkeypatch, is_full
):
    monkeypatch.setattr(tune, "live_nodes", lambda: [Node("this machine", 1, 0)])
    monkeypatch.setattr(
        tune.ray, "wait", lambda futures, num_returns, timeout: (futures if timeout is None else [], [])
    )
    monkeypatch.setattr(tune.ray, "get", lambda future: future())
    jobs = [Job(run) for run in make_plan({"benchmark": "demo", "method": "erm"}, seeds=2).runs]
    key, weights, request, heard = ("new weights", "a"), tmp_path / "a", ResourceRequest(max_concurrent=1), []
    server = file_transfer._FileServer({key: weights})
    files = mock.Mock(commit=lambda uploads: partial(server.commit, uploads))
    queue = Queue(jobs, TrialResources(1, 0), request)
    callback = tune.QueueCallback(queue, request, files, lambda job, event: heard.append((event, weights.exists())))

    trial = mock.Mock(trial_id="first")
    assert callback.assign("first").job == jobs[0]
    callback.on_trial_start(0, [], trial)
    server.write((key, "upload"), 0, np.frombuffer(b"weights", np.uint8))
    callback.on_trial_result(0, [], trial, {"event": Finished(1, {}), "uploads": [(key, "upload")]})
    callback.on_step_end(0, [])
    assert callback.assign("second").job == jobs[1]
    assert (heard, weights.exists()) == ([], False)

    if is_full:  # a network filesystem may say so only now
        monkeypatch.setattr(os, "fsync", mock.Mock(side_effect=OSError(errno.ENOSPC, "No space left on device")))
    callback.hear_stored(wait=True)
    ((event, was_stored),) = heard
    if is_full:
        assert (type(event), event.lacked, list(tmp_path.iterdir())) == (Failed, "room in the store", [])
    else:
        assert (event, was_stored, weights.read_bytes()) == (Finished(1, {}), True, b"weights")
