"""A plugin method that tests steer through the folder in $SCRIPT, so that a fault strikes at a known step."""

import os
import time
from pathlib import Path

import torch

from sdgbench import Method


class Scripted(Method):
    """ERM on noisy images."""

    name = "scripted"

    def begin_step(self, step, source):
        script = Path(os.environ["SCRIPT"])
        while (script / f"hold-{step}").exists():
            if not (mark := script / f"{os.getpid()}.held-{step}").exists():
                mark.write_text(os.environ.get("CUDA_VISIBLE_DEVICES", ""))
            time.sleep(0.1)
        if (script / f"fail-{step}").exists():
            print("Failing at step", step)
            raise RuntimeError("as scripted")
        if (fault := script / f"exhaust-{step}").exists():
            fault.unlink(missing_ok=True)
            raise torch.OutOfMemoryError("as scripted")

    def losses(self, batch):
        noisy = batch.images + 0.1 * torch.randn_like(batch.images)
        return {"total": self.cross_entropy(self.model(noisy), batch.labels)}


if "DOOMED" in os.environ:  # a node that waits in its check, until the test takes it away
    Path(os.environ["SCRIPT"], f"{os.getpid()}.held-check").touch()
    time.sleep(600)
