import os
from pathlib import Path

import pytest
from hypothesis import settings

from orchestrator.offline import keep_offline

keep_offline()  # before any test imports Ray or MLflow

settings.register_profile("quick", derandomize=True, max_examples=30, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("SDGBENCH_DATA"):
        pytest.skip("needs real PACS: set SDGBENCH_DATA")
    return Path(os.environ["SDGBENCH_DATA"]).resolve()
