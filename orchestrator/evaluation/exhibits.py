"""What figures show of a run besides its scores. Like those, exhibits are records on a run and no part of its id."""

from typing import Literal, NamedTuple

from sdgbench.orchestrator.evaluation.scores import Evaluation

ExhibitKind = Literal["statistics", "confusion", "grad-cam", "features", "low-frequency"]

LOW_PASS_RADII = (12, 16)  # of CPerb's Fig. 9, in cycles per image
CURVE_POINTS = 10  # a divisor of the steps that a run reports, so that a curve adds none to those


class Exhibit(NamedTuple):
    kind: ExhibitKind
    sets: tuple[Evaluation, ...]  # the images that it is made from

    @property
    def name(self) -> str:
        # Stored files of the plain name "statistics" show MixPatch under the scope `image`.
        kind = "statistics-batch" if self.kind == "statistics" else self.kind
        return "-".join([kind, *(f"{each.domain}-{each.images or 'all'}" for each in self.sets)])

    @property
    def is_curve(self) -> bool:
        """Whether it is taken during training, so that stored weights cannot give it."""
        return self.kind == "low-frequency"

    @property
    def passes(self) -> int:
        """Over its images."""
        return CURVE_POINTS * len(LOW_PASS_RADII) if self.is_curve else 1


def exhibit_path(name: str) -> str:
    """Among the run's artifacts."""
    return f"exhibits/{name}.npz"


def stage_picture_path(stage: int) -> str:
    return f"generated/stage-{stage:02}.png"
