"""What a run offers its averages and adapters."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from torch import Tensor, nn

from sdgbench.models.backbone import Backbone
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.methods.base import Method
from sdgbench.orchestrator.registry import plugins
from sdgbench.orchestrator.registry.catalog import ROLES
from sdgbench.orchestrator.runs.networks import PLAIN_NETWORK, is_plain
from sdgbench.orchestrator.spec import RunSpec
from sdgbench.orchestrator.training.device import Device
from sdgbench.orchestrator.training.inputs import Dataset
from sdgbench.orchestrator.training.job import WorkerConfig
from sdgbench.orchestrator.training.scorer import Scorer
from sdgbench.orchestrator.training.trainer import Trainer, assemble, serialised


@dataclass(frozen=True)
class Models:
    """Builds further models of a run."""

    spec: RunSpec
    dataset: Dataset
    worker: WorkerConfig
    device: Device

    def stored(self, weights: bytes) -> Backbone:
        return assemble(self.spec, self.dataset, self.worker, self.device, weights).method.model

    def copy(self, model: Backbone) -> Backbone:
        """Built anew, since a deep copy would share a method's hooks, and fail on the activations that they keep."""
        copied = self.stored(serialised(model.net))
        copied.load_state_dict(model.state_dict())  # with what is attached to it
        return copied

    def to_store(self, trained: Backbone) -> bytes:
        """Its weights, which say if `export` can do without the run's plugins. That builds shipped parts itself."""
        spec, benchmark = self.spec, self.dataset.benchmark
        added = [ROLES[role][part.name] for role, part in spec.named_parts if role in ("method", "feature")]
        shape = benchmark.image_shape(spec.recipe.settings["image_size"])
        if any(each in plugins.ORIGINS for each in added) and is_plain(trained, spec, benchmark.normalisation, shape):
            return serialised(trained.net, {PLAIN_NETWORK: "folded" if trained.is_ordinary else "unfolded"})
        return serialised(trained.net)


class TrainingRun:
    """An `ObservedRun`."""

    def __init__(self, trainer: Trainer, scorer: Scorer, models: Models) -> None:
        self._trainer, self._scorer = trainer, scorer
        self.method: nn.Module = trainer.method
        self.steps = sum(phase.steps for phase in trainer.phases)
        self.copy = models.copy

    def validation_loss(self, model: Backbone, images: int | None = None) -> float:
        with modes_kept(self.method):
            return self._scorer.validation_loss(model, images)

    def training_images(self, batches: int) -> Iterator[Tensor]:
        one_pass = len(self._trainer.source) // self._trainer.setup.recipe.batch_size
        return (part.images for parts in self._trainer.plain_batches(min(batches, one_pass)) for part in parts)


def scored_network(method: Method) -> Backbone:
    """The one that the method names, whose weights are also the ones that are stored."""
    network: object = getattr(method, method.network_to_score, None)
    if not isinstance(network, Backbone) or (network is not method.model and _shapes(network) != _shapes(method.model)):
        raise InputError(
            f"{method.name}'s network_to_score is {method.network_to_score!r}, so its constructor must set "
            f"`self.{method.network_to_score}` to a network like `self.model`, as `copy.deepcopy(self.model)` is"
        )
    return network


@contextmanager
def modes_kept(method: nn.Module) -> Iterator[None]:
    """Around scoring. A teacher that trains in evaluation mode must stay in it, however often the run is scored."""
    modes = {module: module.training for module in method.modules()}
    yield
    method.train()
    for module, training in modes.items():
        if module.training != training:  # setting a module's attribute is slow
            module.training = training


def _shapes(model: Backbone) -> dict[str, tuple[int, ...]]:
    return {key: tuple(value.shape) for key, value in model.net.state_dict().items()}
