"""The mergeable sums behind every estimate and its interval."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from policies.arrays import Floats


class Terms(NamedTuple):
    """An estimate is mean(`direct`) + sum(`above`) / sum(`below`), over the rows."""

    above: Floats | float
    below: Floats | float = 1.0
    direct: Floats | float = 0.0


@dataclass(frozen=True)
class Moments:
    """Sums and cross products of (above, below, direct, logged reward, 1)."""

    sums: Floats = field(default_factory=lambda: np.zeros(5))
    products: Floats = field(default_factory=lambda: np.zeros((5, 5)))

    @classmethod
    def of(cls, terms: Terms, rewards: Floats, counts: Floats | None = None) -> "Moments":
        """`counts` is how many decisions each row stands for."""
        rows = np.empty((5, len(rewards)))
        rows[0], rows[1], rows[2], rows[3], rows[4] = *terms, rewards, 1.0
        if counts is not None:
            rows *= counts
        return cls(rows.sum(1), rows @ rows.T)

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(self.sums + other.sums, self.products + other.products)

    @property
    def value(self) -> float:
        """NaN if no row bears on it."""
        above, below, direct, _, count = self.sums.tolist()
        return direct / count + above / below if below else math.nan

    def error(self, *, paired: bool = False) -> float:
        """The standard error, by the delta method; `paired` is that of value − logged mean."""
        above, below, direct, reward, count = self.sums.tolist()
        if not below:
            return math.nan
        centre = (paired * reward - direct) / count**2
        slopes = np.array([1 / below, -above / below**2, 1 / count, -paired / count, centre])
        return math.sqrt(max(slopes @ self.products @ slopes, 0.0))
