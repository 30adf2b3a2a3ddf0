"""A number and its uncertainty."""

import math
from dataclasses import dataclass
from statistics import NormalDist

from evaluation.errors import Unanswerable


@dataclass(frozen=True)
class Interval:
    value: float
    low: float
    high: float

    @classmethod
    def around(cls, value: float, radius: float) -> "Interval":
        return cls(float(value), float(value - radius), float(value + radius))

    def __contains__(self, number: float) -> bool:
        return self.low <= number <= self.high

    def brief(self, sign: str = "") -> str:
        """Value ± radius, to the second digit of the width. A `sign` of "+" marks gains."""
        width = self.high - self.low
        digits = min(max(1 - math.floor(math.log10(width)), 0), 8) if 0 < width < math.inf else 4
        return f"{self.value:{sign}.{digits}f} ± {width / 2:.{digits}f}"


def check_level(level: float) -> None:
    if not 0 < level < 1:
        raise Unanswerable(f"level is {level}; use a share between 0 and 1, such as 0.95")


def normal_radius(level: float) -> float:
    """The half-width of a two-sided interval, in standard errors."""
    check_level(level)
    return NormalDist().inv_cdf((1 + level) / 2)
