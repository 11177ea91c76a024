"""What is measured on a run, and the names under which it is stored."""

from typing import NamedTuple

SOURCE_VAL = "source_val"
TARGET_MEAN = "target_mean"


class Evaluation(NamedTuple):
    """Top-1 accuracy on a target domain or on `SOURCE_VAL`. It is a record on a run, not part of the run's id."""

    domain: str
    images: int | None  # the size of a fixed sample; None for the whole set

    @property
    def key(self) -> str:
        """The metric's name. A sample's score has its own, so that it cannot pass for the whole set's."""
        return f"accuracy/{self.domain}" if self.images is None else f"accuracy_{self.images}/{self.domain}"

    def set_name(self, source: str) -> str:
        return f"{source}/val" if self.domain == SOURCE_VAL else f"{self.domain}/test"
