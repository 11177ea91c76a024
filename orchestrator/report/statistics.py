"""Whether a difference between two rows is larger than seed noise.

One seed gives every row the same start, batch order and weak views, so the test is Student's, paired by seed.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean, stdev

LEAST_SEEDS = 3
LEVEL = 0.05
_ROUNDING = 1e-9  # of sums of percentages


@dataclass(frozen=True)
class Difference:
    seeds: int  # that both rows have
    mean: float | None = None
    interval: tuple[float, float] | None = None  # 95%, uncorrected
    p: float | None = None  # two-sided
    corrected: float | None = None

    @property
    def is_significant(self) -> bool:
        return self.corrected is not None and self.corrected < LEVEL


def paired(one: Mapping[int, float], other: Mapping[int, float]) -> Difference:
    """`one` minus `other`, from values by seed. It is untested with too few seeds, or no spread to judge by."""
    seeds = sorted(one.keys() & other.keys())
    differences = [one[seed] - other[seed] for seed in seeds]
    if len(seeds) < LEAST_SEEDS or stdev(differences) < _ROUNDING:
        return Difference(len(seeds), fmean(differences) if seeds else None)
    from scipy import stats  # takes a second, which a launch of one seed should not pay

    test = stats.ttest_rel([one[seed] for seed in seeds], [other[seed] for seed in seeds])
    low, high = test.confidence_interval(1 - LEVEL)
    return Difference(len(seeds), fmean(differences), (float(low), float(high)), float(test.pvalue))


def corrected(family: Sequence[Difference]) -> list[Difference]:
    """With p-values adjusted for the number that were tested, by Benjamini and Hochberg's procedure."""
    tested = [difference.p for difference in family if difference.p is not None]
    if not tested:
        return list(family)
    from scipy import stats

    adjusted = iter(stats.false_discovery_control(tested))
    return [each if each.p is None else replace(each, corrected=float(next(adjusted))) for each in family]


def mcnemar(gains: Iterable[float]) -> float:
    """The two-sided p that two models are equally accurate, from how many more times the second gets each image right.

    It is exact if no image counts for more than another. For images that are tested several times, it is the form for
    clusters of Durkalski et al. (Statistics in Medicine, 2003), with each image as a cluster.
    """
    from scipy import stats

    if not (changed := [gain for gain in gains if gain]):
        return 1.0
    if len(set(map(abs, changed))) == 1:
        return float(stats.binomtest(sum(gain > 0 for gain in map(float, changed)), len(changed)).pvalue)
    return float(stats.chi2.sf(sum(changed) ** 2 / sum(gain**2 for gain in changed), 1))


def p_text(p: float | None) -> str:
    return "-" if p is None else "< 0.001" if p < 0.001 else f"{p:.3f}"


def prediction_margin(values: Sequence[float]) -> float:
    """The distance from the mean within which one further run falls with a chance of 95%."""
    from scipy import stats

    return float(stats.t.ppf(1 - LEVEL / 2, len(values) - 1) * stdev(values) * (1 + 1 / len(values)) ** 0.5)
