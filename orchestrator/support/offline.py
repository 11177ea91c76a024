"""Switches that keep our libraries from contacting outside addresses.

Ray and MLflow read some when they are imported, and others when they are used. So the packages `execution.ray` and
`tracking` set them at both times.
"""

from sdgbench.orchestrator.support.host import set_environment

_SWITCHES = {
    # Despite its name, this is what keeps a local Ray on loopback on Linux.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_DISABLE_AGENT_HINT": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "DO_NOT_TRACK": "true",
}


def keep_offline() -> None:
    set_environment(_SWITCHES)
