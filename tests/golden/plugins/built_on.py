from sdgbench import Batch, ImageFiles, InputError, Method, Metric, Phase, Position, Setup
from sdgbench.models.resnet import ResNet18
from sdgbench.orchestrator.methods.cperb import CPerb
from sdgbench.perturbations.feature.dsu import DSU


class Halved(CPerb):
    """CPerb with half its loss. Unlike MixPatch(), it takes its perturbation from the sweep."""

    name = "halved"

    def losses(self, batch):
        return {name: loss / 2 for name, loss in super().losses(batch).items()}


class Placed(CPerb):
    """CPerb with a constructor of its own."""

    name = "placed"

    def __init__(self, setup, *, position: Position = None):
        super().__init__(setup, position=position)


class Borrowing(Method):
    """Names shipped classes, whose module paths count in the id of a class."""

    name = "borrowing"
    borrowed = (Batch, DSU, ImageFiles, InputError, Metric, Phase, ResNet18, Setup)

    def losses(self, batch):
        parts = {"total": self.cross_entropy(self.model(batch.images), batch.labels)}
        return {f"{name}": parts[f"{name!s:>5}"] for name in parts}
