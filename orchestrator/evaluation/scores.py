"""What is measured on a run, and the names under which it is stored."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple, Protocol

from torch import Tensor

from sdgbench.orchestrator.data.images import ImageSet

SOURCE_VAL = "source_val"
TARGET_MEAN = "target_mean"

Task = Literal["classification", "retrieval", "segmentation"]


class Evaluation(NamedTuple):
    """The scores on a target domain or on `SOURCE_VAL`. They are records on a run, not part of its id."""

    domain: str
    images: int | None  # the size of a fixed sample; None for the whole set
    metric: str = "accuracy"  # of the score that sums the others up
    stage: int | None = None  # after which it is taken, in a method with stages; None for the end of training

    @property
    def key(self) -> str:
        """A run that has this score has the whole evaluation."""
        return staged(score_key(f"{self.metric}/{self.domain}", self.images), self.stage)


def score_key(score: str, images: int | None) -> str:
    """Where `<metric>/<domain>...` is stored. A sample's score has its own key, so it cannot pass for a whole set's."""
    return score if images is None else score.replace("/", f"_{images}/", 1)


def staged(key: str, stage: int | None) -> str:
    return key if stage is None else f"stage_{stage}/{key}"


def metric_of(key: str) -> str:
    """Such as `accuracy`, whatever the stage and the sample."""
    return re.sub(r"_\d+$", "", _prefix(key).rpartition("/")[2])


def lower_is_better(key: str) -> bool:
    return metric_of(key).startswith("mCE")


def validation_key(key: str) -> str:
    """Where the score of the same kind, sample size and stage is stored for the source's validation set."""
    return f"{_prefix(key)}/{SOURCE_VAL}"


def _prefix(key: str) -> str:
    """What stands before the domain."""
    return "/".join(key.split("/")[: 2 if re.match(r"stage_\d+/", key) else 1])


class Tested(Protocol):
    """A trained model, as a benchmark questions it."""

    def accuracy(self, images: ImageSet, among: Sequence[int] | None = None) -> float: ...

    def embeddings(self, images: ImageSet) -> Tensor: ...

    def confusion(self, images: ImageSet) -> Tensor: ...
