"""What a search draws a setting's values from."""

import math
from dataclasses import dataclass, field
from typing import Any

from numpy.random import RandomState  # NumPy promises that its stream never changes


@dataclass(frozen=True)
class Distribution:
    name: str = field(default="", kw_only=True)  # DomainBed's for the setting, which seeds its draws there
    of_steps: int = field(default=0, kw_only=True)  # if values are steps of a run this long, and shrink with the run

    def draw(self, random: RandomState, usual: Any) -> Any:
        """`usual` is the row's value without a search."""
        raise NotImplementedError

    def describe(self) -> str:
        raise NotImplementedError


@dataclass(frozen=True)
class Uniform(Distribution):
    """Evenly between `low` and `high`."""

    low: float
    high: float

    def draw(self, random: RandomState, usual: Any) -> float:
        return random.uniform(self.low, self.high)

    def describe(self) -> str:
        return f"uniform from {self.low:.3g} to {self.high:.3g}"


@dataclass(frozen=True)
class LogUniform(Distribution):
    """Evenly between the logarithms of `low` and `high`."""

    low: float
    high: float

    def draw(self, random: RandomState, usual: Any) -> float:
        return math.exp(random.uniform(math.log(self.low), math.log(self.high)))

    def describe(self) -> str:
        return f"log-uniform from {self.low:.3g} to {self.high:.3g}"


@dataclass(frozen=True)
class Around(Distribution):
    """Log-uniform, from the row's own value divided by `factor` to that value times it."""

    factor: float

    def draw(self, random: RandomState, usual: Any) -> float:
        return float(usual * self.factor ** random.uniform(-1, 1))

    def describe(self) -> str:
        return f"within a factor of {self.factor:g}"


@dataclass(frozen=True)
class Choice(Distribution):
    """One of `values`."""

    values: tuple[Any, ...]

    def draw(self, random: RandomState, usual: Any) -> Any:
        return self.values[random.randint(len(self.values))]

    def describe(self) -> str:
        return f"one of {len(self.values)} values"
