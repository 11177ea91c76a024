"""Submits a Ray Job to Ray's own job manager, as its API server would, and prints the job's log.

That server itself is not started, since it asks cloud metadata addresses.
Arguments: the head's address, the command, and the job's runtime environment as JSON.
"""

import asyncio
import json
import sys

from sdgbench.orchestrator.execution.ray.connection import known_as, reachable


async def submit(entrypoint, runtime_env):
    from ray._private.ray_constants import KV_HEAD_NODE_ID_KEY, KV_NAMESPACE_JOB
    from ray._private.runtime_env.py_modules import upload_py_modules_if_needed
    from ray._private.worker import global_worker
    from ray.dashboard.modules.job.job_manager import JobManager

    # The server would have noted which node is the head, where jobs run.
    head = ray.get_runtime_context().get_node_id().encode()
    global_worker.gcs_client.internal_kv_put(KV_HEAD_NODE_ID_KEY, head, True, KV_NAMESPACE_JOB)
    manager = JobManager(global_worker.gcs_client, global_worker.node.get_logs_dir_path())
    job = await manager.submit_job(entrypoint=entrypoint, runtime_env=upload_py_modules_if_needed(runtime_env, False))
    while not (status := await manager.get_job_status(job)).is_terminal():
        await asyncio.sleep(0.5)
    print(manager.get_job_logs(job), status.value)


if __name__ == "__main__":
    import ray

    head, ip = reachable(sys.argv[1])
    with known_as(ip):
        ray.init(head, log_to_driver=False)
        asyncio.run(submit(sys.argv[2], json.loads(sys.argv[3])))
