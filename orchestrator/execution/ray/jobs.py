"""A launch that was submitted as a Ray Job, and so has a runtime environment of its own."""

import json
import os
from typing import Any

_JOB = "RAY_JOB_CONFIG_JSON_ENV_VAR"  # set by Ray's job supervisor


def beside_the_jobs(ours: dict[str, Any]) -> dict[str, Any]:
    """Our runtime environment, with what the job's has under the same keys. Ray would refuse such a pair."""
    if _JOB not in os.environ:
        return ours
    theirs = json.loads(os.environ[_JOB]).get("runtime_env") or {}
    os.environ["RAY_OVERRIDE_JOB_RUNTIME_ENV"] = "1"
    lists = {key: [*(theirs.get(key) or []), *ours[key]] for key in ("py_modules", "excludes")}
    return ours | lists | {"env_vars": ours["env_vars"] | (theirs.get("env_vars") or {})}


def leave_the_job() -> bool:
    """For a Ray of our own, which could not reach the job's files. Says whether there was a job."""
    return os.environ.pop(_JOB, None) is not None
