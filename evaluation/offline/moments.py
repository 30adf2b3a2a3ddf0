"""The mergeable sums behind every estimate and its interval."""

import math
from dataclasses import dataclass, field
from itertools import combinations_with_replacement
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
        columns = [it if counts is None else it * counts for it in (*terms, rewards, 1.0)]
        size = len(rewards)
        # Most terms are constants, which need no pass over the rows.
        sums = np.array([it.sum() if isinstance(it, np.ndarray) else it * size for it in columns])
        products = np.outer(sums, sums) / max(size, 1)
        varying = [(at, it) for at, it in enumerate(columns) if isinstance(it, np.ndarray)]
        for (row, left), (column, right) in combinations_with_replacement(varying, 2):
            products[row, column] = products[column, row] = left @ right
        return cls(sums, products)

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
