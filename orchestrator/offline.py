"""Switches that keep our libraries from contacting outside addresses.

The packages `execution.ray` and `tracking` set them on import, because Ray and MLflow read them when they are imported.
"""

import os


def keep_offline() -> None:
    os.environ.update(
        # Despite its name, this is what keeps a local Ray on loopback on Linux.
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
        RAY_USAGE_STATS_ENABLED="0",
        RAY_USAGE_STATS_REPORT_URL="disabled",
        RAY_ENABLE_UV_RUN_RUNTIME_ENV="0",
        MLFLOW_DISABLE_TELEMETRY="true",
        MLFLOW_MODEL_CATALOG_URI="",
        MLFLOW_DISABLE_AGENT_HINT="1",
        HF_HUB_DISABLE_TELEMETRY="1",
        DO_NOT_TRACK="true",
    )
