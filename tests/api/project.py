"""A folder with a plugin that gets edited, and a store of its runs."""

import subprocess

import sdgbench

CODE = """
import torch

from sdgbench import Method, Phase


class Mine(Method):
    name = "mine"

    def __init__(self, setup, *, sigma: float = 1.0, mode: str = "add"):
        super().__init__(setup)
        self.sigma, self.mode = sigma, mode

    @classmethod
    def training_phases(cls, settings, recipe_steps):
        return [Phase("first", recipe_steps), Phase("last", 2)]

    def losses(self, batch):
        noise = self.sigma * torch.randn_like(batch.images)
        images = batch.images + noise if self.mode == "add" else batch.images * (1 + noise)
        loss = self.cross_entropy(self.model(images), batch.labels)
        return {"total": loss if self.step < self.steps else 0.5 * loss}
"""
HARMLESS = (
    CODE.replace("noise", "jitter")
    .replace('    name = "mine"', '    """Trains on noisy images."""\n\n    name = "mine"')
    .replace('"add"):', '"add", shift: float = 0.0):')
    .replace("self.mode = sigma, mode", "self.mode, self.shift = sigma, mode, shift")
    .replace("self.model(images)", "self.model(images + self.shift)")
)
LATE = CODE.replace("0.5 * loss", "0.25 * loss")
ROWS = {"Mine": {"method": "mine"}, "Weak": {"method": "mine", "sigma": 0.5}}
TINY = {"steps": 4, "batch_size": 8, "eval_images": 32, "evaluations": 2}
SWEEP = {"name": "own", "benchmark": "demo", "seeds": 2, "rows": ROWS} | TINY
PRODUCT = SWEEP | {"name": "product", "seeds": 1, "rows": {"Product": {"method": "mine", "mode": "multiply"}}}


class Project:
    def __init__(self, folder):
        self.folder, self.file, self.store = folder, folder / "mine.py", folder / "store"

    def edit(self, code):
        self.file.write_text(code)
        return self

    def run(self, sweep=SWEEP, **options):
        options = {"plugins": self.file, "store": self.store} | options
        return sdgbench.run(sweep, executor="local", cpus_per_trial=1, **options)

    def accept(self, sweep=SWEEP, **options):
        return sdgbench.accept(sweep, **{"plugins": self.file, "store": self.store} | options)

    def ids(self, sweep=SWEEP, **options):
        return {run.id for run in sdgbench.plan(sweep, **{"plugins": self.file} | options).runs}

    def means(self, sweep=SWEEP):
        cells = sdgbench.report(sweep, plugins=self.file, store=self.store).cells.dropna(subset="mean")
        return {row: list(own["mean"]) for row, own in cells.groupby("row")}

    def versions(self):
        return sdgbench.versions("mine", store=self.store)

    def git(self, *words):
        line = ["git", "-c", "user.name=A", "-c", "user.email=a@example.org", *words]
        return subprocess.run(line, cwd=self.folder, capture_output=True, text=True, check=True).stdout.strip()
