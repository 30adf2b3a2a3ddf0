"""Each arm's, or group's, mean reward and its noise, from sums that can be merged."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from policies.arrays import Floats, Ints, ratio, sum_by


@dataclass(frozen=True)
class Outcomes:
    """Sums of weighted rewards and exposures. Add only parts that share no user."""

    names: tuple[str, ...]
    rows: Floats
    totals: Floats
    """Each name's weighted reward, then each name's weighted exposure."""
    products: Floats
    """The cross products of each user's `totals`."""
    reward_squares: Floats
    """Σ weight × reward²."""
    weight_squares: Floats
    """Σ weight² × maturity."""

    @classmethod
    def of(
        cls,
        names: Sequence[str],
        shown: Ints,
        rewards: Floats,
        propensities: Floats | None = None,
        users: Ints | None = None,
        maturity: Floats | None = None,
    ) -> "Outcomes":
        """`shown` indexes `names`.

        `propensities` undo adaptive traffic, so that every arm is judged on the same requests.
        `users`, numbered from 0, make each person one observation. `maturity` is the share of
        a row's outcomes that would have arrived by now; a young row counts as that much of one.
        """
        size, count = len(names), len(shown)
        weights = np.ones(count) if propensities is None else 1 / propensities
        exposures = weights if maturity is None else weights * maturity
        users = np.arange(count) if users is None else users
        amounts, columns = np.r_[weights * rewards, exposures], np.r_[shown, shown + size]
        shape = (users.max(initial=0) + 1, 2 * size)
        by_user = sparse.csr_array((amounts, (np.r_[users, users], columns)), shape)
        return cls(
            tuple(names),
            sum_by(shown, np.ones(count), size),
            sum_by(columns, amounts, 2 * size),
            (by_user.T @ by_user).toarray(),
            sum_by(shown, weights * rewards**2, size),
            sum_by(shown, weights * exposures, size),
        )

    def __add__(self, other: "Outcomes") -> "Outcomes":
        if self.names != other.names:
            raise ValueError(f"cannot add the outcomes of {self.names} to those of {other.names}")
        sums = (it + vars(other)[name] for name, it in vars(self).items() if name != "names")
        return Outcomes(self.names, *sums)

    @property
    def exposures(self) -> Floats:
        return self.totals[len(self.names) :]

    @property
    def means(self) -> Floats:
        return ratio(self.totals[: len(self.names)], self.exposures)

    def covariance(self, among: Sequence[int]) -> Floats:
        """Of these names' means, which must all have exposure.

        An arm whose heavy rows have had no reward yet looks falsely precise. So each variance
        is at least what the rewards of them all would give under that arm's weights.
        """
        chosen = np.array(among)
        means, exposures, places = self.means[chosen], self.exposures[chosen], np.arange(len(among))
        slopes = np.zeros((len(chosen), len(self.totals)))
        slopes[places, chosen] = 1 / exposures
        slopes[places, chosen + len(self.names)] = -means / exposures
        covariance = slopes @ self.products @ slopes.T
        noise = self.weight_squares[chosen] / exposures**2
        square = np.average(self.reward_squares[chosen] / exposures, weights=1 / noise)
        pooled = max(square - np.average(means, weights=1 / noise) ** 2, 0)
        covariance[places, places] = np.maximum(covariance.diagonal(), pooled * noise)
        return covariance
