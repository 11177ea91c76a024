"""What is measured on a run, and the names under which it is stored."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from statistics import fmean
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol, Self

if TYPE_CHECKING:
    from torch import Tensor

    from sdgbench.orchestrator.data.images import ImageSet

SOURCE_VAL = "source_val"
AUGMENTED_VAL = f"{SOURCE_VAL}.augmented"
# After either of those: on the set `search`, which a source has where its `val` would give a target away.
FOR_SEARCH = ".search"
SEARCH_VAL = SOURCE_VAL + FOR_SEARCH
OUT_SPLIT = ".out"  # after a target's name: the fifth of it that DomainBed's oracle looks at
TARGET_MEAN = "target_mean"
POOLED = "pooled"  # the detail of a mean over targets that weighs each by its images

# A stage or an average, and then an adapter.
_READOUTS = re.compile(r"(stage_\d+/)?([\w-]+-[0-9a-f]{8}/){0,2}")
CALIBRATION_ERROR = "calibration-error"
PARAMETERS, FLOPS, TRAIN_SECONDS = "speed/parameters", "speed/flops_per_image", "speed/train_seconds"
PER_CLASS = "per-class"  # stands for the metric in the name of a file of each class's scores

Task = Literal["classification", "retrieval", "segmentation"]


@dataclass(frozen=True)
class Metric:
    """A kind of score, named as the part of a score's name before the first slash."""

    name: str
    higher_is_better: bool = True

    @classmethod
    def undeclared(cls, name: str) -> Self:
        """Higher is better, except for a corruption error."""
        return cls(name, higher_is_better=not name.startswith("mCE"))


@dataclass(frozen=True)
class ScoreKey:
    """Which score of a run is meant. It prints as the name that the store has, such as `stage_3/accuracy_500/svhn`."""

    metric: str
    domain: str
    detail: tuple[str, ...] = ()  # such as a corruption and its severity
    images: int | None = None  # the size of a fixed sample, so that its score cannot pass for the whole set's
    readout: str = ""  # "" for the final model, or such as "stage_3" or "ema-1f3a5b7c"

    def __str__(self) -> str:
        if not self.domain:  # a plugin's score that is about no domain
            return in_readout(self.readout, self.metric)
        metric = self.metric if self.images is None else f"{self.metric}_{self.images}"
        return in_readout(self.readout, "/".join([metric, self.domain, *self.detail]))

    @classmethod
    def named(cls, name: str, images: int | None = None, readout: str = "") -> Self:
        """The key of what a benchmark calls `<metric>/<domain>`, with any further parts."""
        metric, *rest = name.split("/")
        return cls(metric, rest[0] if rest else "", tuple(rest[1:]), images, readout)

    @classmethod
    def parse(cls, stored: str) -> Self:
        """The key that prints as `stored`. Only for stored data, since `top_5` cannot be told from a sample of 5."""
        prefix = found[0] if (found := _READOUTS.match(stored)) else ""
        key = cls.named(stored.removeprefix(prefix), readout=prefix.removesuffix("/"))
        sampled = re.fullmatch(r"(.+)_([1-9][0-9]*)", key.metric) if key.domain else None
        return replace(key, metric=sampled[1], images=int(sampled[2])) if sampled else key

    @property
    def is_of_stage(self) -> bool:
        return re.match(r"stage_\d+(/|$)", self.readout) is not None

    @property
    def on_validation(self) -> Self:
        """The score of the same metric, sample size and readout on the source's validation set."""
        return replace(self, domain=SOURCE_VAL, detail=())


def on_domain(validation: str, domain: str) -> str:
    """The name of a validation score, for a domain that is held out in its place."""
    return validation.replace(SEARCH_VAL, SOURCE_VAL).replace(SOURCE_VAL, domain)


def stage_readout(stage: int | None) -> str:
    return "" if stage is None else f"stage_{stage}"


def in_readout(readout: str, key: str) -> str:
    """Where a readout stores the score that the final model stores under `key`."""
    return f"{readout}/{key}" if readout else key


def common_name(metrics: Iterable[str]) -> str:
    """What a caption calls scores of these metrics."""
    names = set(metrics)
    name = names.pop() if len(names) == 1 else "score"
    return {"balanced-accuracy": "balanced accuracy", "macro-f1": "macro-F1"}.get(name, name)


def capitalised(metric: str) -> str:
    """At the start of a sentence. A name such as mIoU keeps its spelling."""
    return metric[:1].upper() + metric[1:] if metric.partition("-")[0].islower() else metric


def pooled(accuracies: Sequence[float], images: Sequence[int]) -> float:
    """The accuracy on several targets' images taken together, as Dassl scores them."""
    return fmean(accuracies, images)


class ReadoutPart(NamedTuple):
    """An average or an adapter, with its settings."""

    key: str  # its name and a digest of the rest, as in `ema-1f3a5b7c`
    name: str
    revision: int
    settings: str  # as JSON


class ReadoutSpec(NamedTuple):
    """Which of a run's models is scored: by default the trained one as it is, after the last step."""

    stage: int | None = None
    average: ReadoutPart | None = None
    adapter: ReadoutPart | None = None

    @property
    def key(self) -> str:
        """The prefix of its scores."""
        parts = [part.key for part in (self.average, self.adapter) if part]
        return "/".join(filter(None, [stage_readout(self.stage), *parts]))

    @property
    def is_derived(self) -> bool:
        """Whether it is another model than the trained one."""
        return bool(self.average or self.adapter)


class Evaluation(NamedTuple):
    """The scores on a target domain or on `SOURCE_VAL`. They are records on a run, not part of its id."""

    domain: str
    images: int | None  # the size of a fixed sample; None for the whole set
    metric: str = "accuracy"  # of the score that sums the others up
    stage: int | None = None  # after which it is taken, in a method with stages; None for the end of training
    average: ReadoutPart | None = None
    adapter: ReadoutPart | None = None

    @property
    def readout(self) -> ReadoutSpec:
        return ReadoutSpec(self.stage, self.average, self.adapter)

    @property
    def is_of_sources(self) -> bool:
        return self.domain.removesuffix(FOR_SEARCH) in (SOURCE_VAL, AUGMENTED_VAL)

    @property
    def is_augmented(self) -> bool:
        return self.domain.removesuffix(FOR_SEARCH) == AUGMENTED_VAL

    @property
    def augmented(self) -> Self:
        """Of a validation set."""
        return self._replace(domain=self.domain.replace(SOURCE_VAL, AUGMENTED_VAL))

    @property
    def unaugmented(self) -> Self:
        return self._replace(domain=self.domain.replace(AUGMENTED_VAL, SOURCE_VAL))

    @property
    def has_curve(self) -> bool:
        """Augmented validation chooses between finished runs, so it is taken only once."""
        return not self.is_augmented

    @property
    def plain(self) -> Self:
        """Of the same images, and of no particular model."""
        return self.of(ReadoutSpec())

    def of(self, readout: ReadoutSpec) -> Self:
        return self._replace(stage=readout.stage, average=readout.average, adapter=readout.adapter)

    @property
    def key(self) -> str:
        """A run that has this score has the whole evaluation."""
        return _key(self)


@lru_cache(maxsize=4096)  # a large plan asks for the same few, for each of its runs
def _key(evaluation: Evaluation) -> str:
    return str(ScoreKey(evaluation.metric, evaluation.domain, images=evaluation.images, readout=evaluation.readout.key))


class Tested(Protocol):
    """A trained model, as a benchmark questions it."""

    def accuracy(self, images: "ImageSet", among: Sequence[int] | None = None) -> float: ...

    def embeddings(self, images: "ImageSet") -> "Tensor": ...

    def confusion(self, images: "ImageSet") -> "Tensor": ...
