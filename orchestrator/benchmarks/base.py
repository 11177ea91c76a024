"""What a benchmark declares."""

from pathlib import Path
from typing import ClassVar, NamedTuple

from models.backbone import Normalisation
from orchestrator.data.images import Dataset
from orchestrator.evaluation.scores import SOURCE_VAL, Evaluation

AVERAGE = "Avg"


class Column(NamedTuple):
    """A table's column: the mean over sources of the mean over each source's listed targets."""

    name: str
    targets: dict[str, list[str]]


class Benchmark:
    """Domains, data and recipes. A subclass's keyword-only arguments are its settings in sweep files."""

    name: ClassVar[str]
    revision: ClassVar[int] = 1
    domains: ClassVar[dict[str, str]]  # each domain's name, and its heading in tables
    sources: ClassVar[dict[str, int]]  # the domains that can be trained on, and their official training images
    classes: ClassVar[tuple[str, ...]]
    normalisation: ClassVar[Normalisation]
    recipe: ClassVar[dict[str, object]]  # settings at every scale
    scales: ClassVar[dict[str, dict[str, object]]]  # how each scale differs; the first is the default
    cited_table: ClassVar[str | None] = None  # where cited rows are looked up when a sweep names no table

    def read(self, data: Path | None) -> Dataset:
        """Find the images under `--data`, or raise an InputError that says what is wrong."""
        raise NotImplementedError

    def training_size(self, image_size: int) -> int:
        """The side at which training images are cached. An eighth to spare keeps crops from being enlarged much."""
        return image_size + image_size // 8

    def targets(self, source: str) -> list[str]:
        return [domain for domain in self.domains if domain != source]

    def evaluations(self, source: str, images: int | None) -> list[Evaluation]:
        return [Evaluation(domain, images) for domain in (SOURCE_VAL, *self.targets(source))]

    def columns(self, sources: list[str]) -> list[Column]:
        """A column for each source or, where the benchmark has only one, for each target; then their mean."""
        if len(self.sources) == 1:
            columns = [Column(self.domains[target], {sources[0]: [target]}) for target in self.targets(sources[0])]
        else:
            columns = [Column(self.domains[source], {source: self.targets(source)}) for source in sources]
        average = Column(AVERAGE, {source: self.targets(source) for source in sources})
        return [*columns, average] if len(columns) > 1 else columns

    def describe_columns(self) -> str:
        if len(self.sources) == 1:
            return "Accuracy (%) on each target domain."
        return "Columns are source domains; a cell is the mean accuracy (%) over the other domains."
