"""The difference of two means, for one look at a finished experiment with fixed shares."""

import math
from dataclasses import dataclass

from scipy import stats

from evaluation.errors import Unanswerable
from evaluation.intervals import Interval, check_level
from policies.arrays import Floats


@dataclass(frozen=True)
class Sample:
    count: int
    total: float
    squares: float

    @classmethod
    def of(cls, values: Floats) -> "Sample":
        return cls(len(values), float(values.sum()), float(values @ values))

    def __add__(self, other: "Sample") -> "Sample":
        return Sample(
            self.count + other.count, self.total + other.total, self.squares + other.squares
        )

    @property
    def mean(self) -> float:
        return self.total / self.count

    @property
    def variance_of_mean(self) -> float:
        return max(self.squares - self.total * self.mean, 0) / (self.count - 1) / self.count


@dataclass(frozen=True)
class Difference(Interval):
    mean: float
    control_mean: float
    error: float
    t: float
    p_value: float


def welch(sample: Sample, control: Sample, level: float = 0.95) -> Difference:
    check_level(level)
    both = (sample, control)
    if min(it.count for it in both) < 2 or not any(it.variance_of_mean for it in both):
        raise Unanswerable("a difference needs two rows on each side, and rewards that vary")
    error = math.sqrt(sum(it.variance_of_mean for it in both))
    freedom = error**4 / sum(it.variance_of_mean**2 / (it.count - 1) for it in both)
    gap = sample.mean - control.mean
    interval = Interval.around(gap, error * stats.t.ppf((1 + level) / 2, freedom))
    p_value = float(2 * stats.t.sf(abs(gap) / error, freedom))
    return Difference(
        gap, interval.low, interval.high, sample.mean, control.mean, error, gap / error, p_value
    )
