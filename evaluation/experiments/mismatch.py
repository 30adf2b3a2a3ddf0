"""A sequential test that impressions follow their logged propensities.

Where an arm is eligible, X = [it was shown] / propensity has mean 1, however the policy adapts.
For ξ ≥ −1 with mean 0, exp(λ Σξ + (log(1 − λ) + λ) Σξ²) is a supermartingale (Fan, Grama and Liu,
2015). So is its average over λ, arms and both directions, and by Ville's inequality that ever
reaches 1 / alpha with a chance of at most alpha.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from policies.arrays import Flags, Floats, Ints, ratio, sum_by

DEFAULT_ALPHA = 0.005
_BETS = 0.5 ** np.arange(1, 17)[:, None]


@dataclass(frozen=True)
class Traffic:
    """Sums for each arm, or group."""

    names: tuple[str, ...]
    eligible: Floats
    """The impressions, of any arm, for which this one was a candidate."""
    inverse: Floats
    """Σ 1 / propensity, over its own impressions."""
    inverse_squared: Floats
    least_propensity: float
    """The least that a candidate can have, such as explore / arms; else the least seen."""

    @classmethod
    def of(
        cls, names: Sequence[str], shown: Ints, propensities: Floats, eligible: Flags | None = None
    ) -> "Traffic":
        size = len(names)
        offered = np.full(size, len(shown)) if eligible is None else eligible.sum(0)
        sums = (sum_by(shown, propensities**power, size) for power in (-1.0, -2.0))
        return cls(tuple(names), offered * 1.0, next(sums), next(sums), propensities.min(initial=1))

    def __add__(self, other: "Traffic") -> "Traffic":
        if self.names != other.names:
            raise ValueError(f"cannot add the traffic of {self.names} to that of {other.names}")
        return Traffic(
            self.names,
            self.eligible + other.eligible,
            self.inverse + other.inverse,
            self.inverse_squared + other.inverse_squared,
            min(self.least_propensity, other.least_propensity),
        )


@dataclass(frozen=True)
class Mismatch:
    detected: bool
    p_value: float
    """Valid however often it is looked at."""
    excess_p_value: float
    """Against some arm having too many impressions, rather than too few."""
    arm: str
    """The arm with the most evidence against it."""
    ratios: dict[str, float]
    """Each arm's impressions, over those due to it."""


def sample_ratio_mismatch(traffic: Traffic, alpha: float = DEFAULT_ALPHA) -> Mismatch:
    """Of sound experiments, at most `alpha` ever show a mismatch, over all arms and looks."""
    surplus = traffic.inverse - traffic.eligible
    squares = traffic.inverse_squared - 2 * traffic.inverse + traffic.eligible
    # A shortfall can be undone by one rare impression, so those bets are scaled to survive it.
    scale = traffic.least_propensity
    many, few = _log_wealth(surplus, squares), _log_wealth(-surplus * scale, squares * scale**2)
    either = np.logaddexp(many, few) - np.log(2)
    ratios = ratio(traffic.inverse, traffic.eligible).tolist()
    return Mismatch(
        _p_value(either) <= alpha,
        _p_value(either),
        _p_value(many),
        traffic.names[int(either.argmax())],
        dict(zip(traffic.names, ratios, strict=True)),
    )


def _log_wealth(total: Floats, squares: Floats) -> Floats:
    logs = _BETS * total + (np.log1p(-_BETS) + _BETS) * squares
    return np.logaddexp.reduce(logs) - np.log(len(_BETS))


def _p_value(log_wealth: Floats) -> float:
    return float(np.exp(min(0.0, np.log(len(log_wealth)) - np.logaddexp.reduce(log_wealth))))
