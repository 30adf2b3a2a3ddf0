"""Whether the weights of a log can bear an estimate."""

from dataclasses import dataclass, field

import numpy as np

from evaluation.offline.estimators import Rows
from evaluation.offline.moments import Moments, Terms
from policies.arrays import Floats, ratio

MIN_EFFECTIVE_ROWS = 100
MIN_EFFECTIVE_OUTCOMES = 10
MAX_WEIGHT_SHARE = 0.05
MAX_MISSING_SHARE = 0.02
_STANDARD_ERRORS = 4


@dataclass(frozen=True)
class Support:
    mass: Moments = field(default_factory=Moments)
    sums: Floats = field(default_factory=lambda: np.zeros(2))
    """Of the weights, and of the sizes of the weighted rewards."""
    squares: Floats = field(default_factory=lambda: np.zeros(2))
    largest: float = 0.0

    @classmethod
    def of(cls, rows: Rows, counts: Floats | None) -> "Support":
        weights = rows.weights if counts is None else rows.weights * counts
        both = (weights, weights * np.abs(rows.rewards))
        mass = Moments.of(Terms(rows.mass), rows.rewards, counts)
        sums, squares = np.array([(it.sum(), it @ it) for it in both]).T
        return cls(mass, sums, squares, float(weights.max()))

    def __add__(self, other: "Support") -> "Support":
        sums, squares = self.sums + other.sums, self.squares + other.squares
        return Support(self.mass + other.mass, sums, squares, max(self.largest, other.largest))

    @property
    def effective_rows(self) -> float:
        """Kish's effective sample size."""
        return float(ratio(self.sums**2, self.squares)[0])

    def overlap_problem(self, *, exact: bool) -> str | None:
        """With `exact` weights, any mean but 1 is a gap in the log rather than luck."""
        mean, slack = self.mass.value, 0 if exact else _STANDARD_ERRORS * self.mass.error()
        if abs(mean - 1) <= max(MAX_MISSING_SHARE, slack):
            return None
        cause = (
            "the log lacks choices that the target makes" if mean < 1 else "propensities are off"
        )
        return f"weights average {mean:.3g}, not 1: {cause}"

    def size_problem(self) -> str | None:
        rows, outcomes = ratio(self.sums**2, self.squares)
        if not rows:
            return "no overlap: no logged decision is one that the target would make"
        if rows < MIN_EFFECTIVE_ROWS:
            return f"the effective sample size is {rows:.0f}, under {MIN_EFFECTIVE_ROWS}"
        if (share := self.largest / self.sums[0]) > MAX_WEIGHT_SHARE:
            return f"one row has {share:.0%} of all the weight"
        if outcomes < MIN_EFFECTIVE_OUTCOMES:
            return f"it rests on about {outcomes:.0f} rewarded rows, under {MIN_EFFECTIVE_OUTCOMES}"
        return None
