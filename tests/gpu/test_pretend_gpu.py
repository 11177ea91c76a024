import subprocess
import sys
from pathlib import Path

import pytest
import torch


@pytest.mark.slow
@pytest.mark.skipif(not torch.version.cuda or sys.platform != "linux", reason="needs a CUDA build of torch for Linux")
@pytest.mark.skipif(torch.cuda.is_available(), reason="the pretend GPU cannot stand beside a real one")
def test_every_part_keeps_the_rules_of_cuda_and_does_not_wait_for_the_card():
    line = [sys.executable, "-m", "tests.gpu.survey"]
    done = subprocess.run(line, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=1200)
    assert done.returncode == 0, done.stdout.strip() or done.stderr
