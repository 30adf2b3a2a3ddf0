"""Allows for repeat users without keeping them: users are hashed to buckets, which are summed.

Buckets are independent, so their spread shows the variance that users' visits add.
Arrays are groups × buckets, and the last bucket holds the impressions that have no user.
"""

import numpy as np

from evaluation.experiments.lift import sequential_radius
from policies.arrays import Flags, Floats, ratio

BUCKETS = 128
# Where the test of shares is most sensitive: a group that is this far off its due.
_TYPICAL_MISMATCH = 0.05


def design_effects(rows: Floats, totals: Floats, squares: Floats) -> Floats:
    """Each group's variance, over what it would be if no user came twice."""
    means = ratio(totals.sum(1), rows.sum(1))[:, None]
    independent = squares - 2 * means * totals + means**2 * rows
    clustered = _spread((totals - means * rows)[:, :-1]) + independent[:, -1]
    # A small group may happen to have none of the heavy users, and only look precise.
    pooled = ratio(clustered.sum(), independent.sum())
    return np.maximum(ratio(clustered, independent.sum(1)), max(float(pooled), 1.0))


def shares_mismatch(rows: Floats, shares: Floats, alpha: float) -> Flags:
    """The groups whose impressions stray from their `shares`, however often this is asked."""
    everyone = rows.sum(0)
    due, coin = shares * everyone.sum(), shares * (1 - shares)
    # Whole users are assigned, so the variance goes by the sum of their squared visits.
    visits = max(float(_spread(everyone[None, :-1])[0]), everyone[:-1].sum())
    seen = _spread((rows - shares[:, None] * everyone)[:, :-1])
    variances = np.maximum(coin * visits, seen) + coin * everyone[-1]
    radii = [
        sequential_radius((_TYPICAL_MISMATCH * it) ** 2 / variance, alpha / len(shares))
        if variance > 0
        else np.inf
        for it, variance in zip(due, variances, strict=True)
    ]
    return ratio(np.abs(rows.sum(1) - due), np.sqrt(variances)) > radii


def _spread(amounts: Floats) -> Floats:
    return amounts.var(1, ddof=1) * amounts.shape[1]
