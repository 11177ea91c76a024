"""What the training loop asks of a method."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from torch import Generator, Tensor, nn

from models.backbone import Backbone


@dataclass(frozen=True)
class Setup:
    model: Backbone
    feature: nn.Module  # the run's feature perturbations, one after the other
    flip: bool  # whether the benchmark's images may be mirrored
    label_smoothing: float = 0


@dataclass(frozen=True)
class Batch:
    images: Tensor  # the weak view, in [0, 1]
    labels: Tensor
    generator: Generator  # on the CPU, for the method's own views


class Method(nn.Module):
    """A training rule. A subclass's keyword-only arguments are its settings in sweep files.

    The class methods describe a run from its settings alone, for planning.
    """

    name: ClassVar[str]
    revision: ClassVar[int] = 1

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        self.model = setup.model
        self.cross_entropy = nn.CrossEntropyLoss(label_smoothing=setup.label_smoothing)

    @classmethod
    def simplify(cls, settings: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
        """The plainest method and settings that train the same way. Runs that agree on them are one run."""
        return cls.name, dict(settings)

    @classmethod
    def default_feature(cls, settings: Mapping[str, Any]) -> str | None:
        """The feature perturbation to use when the sweep names none, or None if the run applies none."""
        return None

    @classmethod
    def passes(cls, settings: Mapping[str, Any]) -> int:
        """Passes through the network per training image, for estimates of cost."""
        return 1

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """Scalars to log. The one called `total` is minimised."""
        raise NotImplementedError
