"""Outcomes by period, so that names are compared only over the time that they share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from evaluation.experiments.outcomes import Outcomes
from policies.arrays import Flags, Floats, ratio

# The power of a row's weight in each sum. With w the weight, r the reward and m the maturity:
# rows, Σ w r, Σ w m, Σ w r², Σ w² r², Σ w² r m, Σ w² m², Σ w² m.
_POWERS = np.array([0, 1, 1, 1, 2, 2, 2, 2])


@dataclass(frozen=True)
class Strata:
    names: tuple[str, ...]
    sums: Floats
    """Strata × names × sums."""
    inflation: Floats
    """For each name, the factor by which repeat users raise its variance."""
    doubt: Floats
    """For each name, the variance of the logarithm of its maturity."""

    @classmethod
    def of(
        cls,
        names: Sequence[str],
        rows: Floats,
        maturity: Floats,
        once: tuple[Floats, Floats, Floats],
        twice: tuple[Floats, Floats, Floats] | None = None,
    ) -> "Strata":
        """`once` is Σ w, Σ w r and Σ w r², as strata × names; `twice` has w² in place of w."""
        (weight, total, square), (weight2, total2, square2) = once, twice or once
        sums = [rows, total, weight * maturity, square]
        sums += [square2, total2 * maturity, weight2 * maturity**2, weight2 * maturity]
        return cls(tuple(names), np.stack(sums, -1), np.ones(len(names)), np.zeros(len(names)))

    @property
    def rows(self) -> Floats:
        return self.sums[:, :, 0]

    def only(self, kept: Flags) -> "Strata":
        return replace(self, sums=self.sums * kept[:, :, None])

    def weighted(self, factors: Floats) -> "Strata":
        return replace(self, sums=self.sums * factors[:, :, None] ** _POWERS)

    def among(self, chosen: Sequence[int]) -> Outcomes:
        """Over the strata in which all of them have rows."""
        sums = self.sums[:, chosen]
        sums = sums[(sums[:, :, 0] > 0).all(1)].sum(0)
        rows, total, exposure, square, square2, cross, exposure2, noise = sums.T
        inflation = self.inflation[list(chosen)]
        own = square2 * inflation + total**2 * self.doubt[list(chosen)]
        blocks = [[own, cross * inflation], [cross * inflation, exposure2 * inflation]]
        return Outcomes(
            tuple(self.names[index] for index in chosen),
            rows,
            np.r_[total, exposure],
            np.block([[np.diag(it) for it in row] for row in blocks]),
            square,
            noise * inflation,
        )

    def balanced_among(self, chosen: Sequence[int]) -> Outcomes:
        """For rows without weights, whose shares may have changed between strata."""
        factors = np.zeros_like(self.rows)
        factors[:, chosen] = balancing_weights(self.rows[:, chosen])
        return self.weighted(factors).among(chosen)


def balancing_weights(rows: Floats) -> Floats:
    """Mantel and Haenszel's: they give every name the same mix of strata, at the least variance."""
    inverse = ratio(np.ones_like(rows), rows) * (rows > 0).all(1, keepdims=True)
    return ratio(inverse, inverse.sum(1, keepdims=True))


def spans(rows: Floats) -> Flags:
    """Strata × names, in time order: those that lie wholly within the name's time of service."""

    def begun(shown: Flags) -> Flags:
        seen = np.cumsum(shown, 0)
        # A name's first stratum may be partial, unless that is the first of all.
        first_of_all = np.cumsum(shown.any(1))[:, None] == 1
        return (seen - shown > 0) | (shown & first_of_all)

    return begun(rows > 0) & begun(rows[::-1] > 0)[::-1]
