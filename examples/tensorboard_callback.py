"""Log each run to TensorBoard, in a folder named after its id.

pip install tensorboard
sdgbench run demo --callback examples/tensorboard_callback.py
tensorboard --logdir tensorboard-logs
"""

from pathlib import Path

from torch.utils.tensorboard import SummaryWriter

import sdgbench


class TensorBoard(sdgbench.Callback):
    def __init__(self, folder: str | Path = "tensorboard-logs") -> None:
        self.folder = Path(folder)
        self.writers: dict[str, SummaryWriter] = {}  # several runs train at once

    def on_start(self, run: sdgbench.Run) -> None:
        writer = self.writers[run.id] = SummaryWriter(self.folder / run.id)
        lines = [run.name, *(f"{name}: {value}" for name, value in run.settings.items())]
        writer.add_text("settings", "\n".join(f"    {line}" for line in lines))  # indented, so not read as Markdown

    def on_metrics(self, run: sdgbench.Run, step: int, metrics: dict[str, float]) -> None:
        for name, value in metrics.items():
            self.writers[run.id].add_scalar(name, value, step)

    def on_end(self, run: sdgbench.Run, state: str) -> None:
        with self.writers.pop(run.id) as writer:
            writer.add_text("state", state)
