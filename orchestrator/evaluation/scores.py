"""What is measured on a run, and the names under which it is stored."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from torch import Tensor

from orchestrator.data.images import ImageSet

SOURCE_VAL = "source_val"
TARGET_MEAN = "target_mean"


class Evaluation(NamedTuple):
    """The scores on a target domain or on `SOURCE_VAL`. They are records on a run, not part of its id."""

    domain: str
    images: int | None  # the size of a fixed sample; None for the whole set
    metric: str = "accuracy"  # of the score that sums the others up

    @property
    def key(self) -> str:
        """A run that has this score has the whole evaluation."""
        return score_key(f"{self.metric}/{self.domain}", self.images)


def score_key(score: str, images: int | None) -> str:
    """Where `<metric>/<domain>...` is stored. A sample's score has its own key, so it cannot pass for a whole set's."""
    return score if images is None else score.replace("/", f"_{images}/", 1)


class Tested(Protocol):
    """A trained model, as a benchmark questions it."""

    def accuracy(self, images: ImageSet, among: Sequence[int] | None = None) -> float: ...

    def embeddings(self, images: ImageSet) -> Tensor: ...
