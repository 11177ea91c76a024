"""What the executors do about cards, with made-up answers in the place of CUDA and of a running Ray."""

import os
from contextlib import nullcontext
from unittest import mock

import pytest
import torch

from sdgbench.orchestrator.data.cache import Cache
from sdgbench.orchestrator.errors import HaltError
from sdgbench.orchestrator.execution import local
from sdgbench.orchestrator.execution.queue import Queue
from sdgbench.orchestrator.execution.resources import Node, ResourceRequest, TrialResources
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.training.events import Failed
from sdgbench.orchestrator.training.job import Job, WorkerConfig

MACHINE = Node("this machine", 1, 2)


@pytest.mark.parametrize("is_own", [True, False])
def test_a_worker_sees_only_its_card_even_in_the_environment_of_a_ray_job(is_own):
    from sdgbench.orchestrator.execution.ray import connection  # which keeps Ray offline, so comes first

    nvidia = pytest.importorskip("ray._private.accelerators").NvidiaGPUAcceleratorManager
    with (
        mock.patch.dict(os.environ, RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES="1", CUDA_VISIBLE_DEVICES="0,1"),
        mock.patch.object(connection, "_connected", return_value=nullcontext()) as connected,
        mock.patch.object(connection, "reachable", return_value=("127.0.0.1:1", "127.0.0.1")),
        mock.patch.object(connection, "refuse_the_hosts_ray"),
        connection.local_ray(MACHINE) if is_own else connection.joined_ray("auto"),
    ):
        os.environ.update(connected.call_args.kwargs.get("runtime_env", {}).get("env_vars", {}))
        nvidia.set_current_process_visible_accelerator_ids(["1"])
        assert os.environ["CUDA_VISIBLE_DEVICES"] == "1"


@pytest.mark.parametrize("spoils", [True, False])
def test_a_run_that_spoils_the_card_halts_a_local_launch_and_fails_no_other(spoils, tmp_path, monkeypatch):
    error = RuntimeError("CUDA error: device-side assert triggered\nCompile with ...")
    monkeypatch.setattr(local, "job_events", mock.Mock(side_effect=error))
    monkeypatch.setattr(torch.cuda, "synchronize", mock.Mock(side_effect=error if spoils else None))
    jobs, heard = [Job(run) for run in make_plan(["demo"], seeds=1).runs[:2]], []
    queue = Queue(jobs, TrialResources(1, 1), ResourceRequest(executor="local", retries=0))
    executor = local.LocalExecutor(WorkerConfig(None, Cache(tmp_path), "cuda"), MACHINE, {})
    with pytest.raises(HaltError, match=r"cannot use the GPU \(.*triggered\)") if spoils else nullcontext():
        executor.run(queue, lambda job, event: heard.append((job, event)))
    assert [job for job, event in heard if isinstance(event, Failed)] == jobs[: 1 if spoils else 2]
