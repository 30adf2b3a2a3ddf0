"""Puts clicks, conversions and value on one footing: a total, and how noisy it is.

A total whose variance is `dispersion` × its mean behaves, once divided by `dispersion`, like a
Poisson count. For clicks that is 1 - the rate. For value it is about the size of an order, so a
few large orders are rightly weaker evidence than many small ones.
"""

from dataclasses import dataclass

import numpy as np

from policies.arrays import Floats, Ints, ratio, sum_by
from policies.evidence import Amounts, Evidence
from policies.tallies.grids import STEPS, octave_tops
from policies.tallies.ledger import Axis

_OCTAVES = 129
_ORDERS_TO_BELIEVE = 3
"""It takes this many orders of a size, on one arm, for them to count in full."""
_POOLED_ORDERS = 8.0
"""An arm's order size starts from the campaign's, with the weight of this many orders."""
_EXCESS_LIMIT = 4.0
"""What lies between an arm's cap and this multiple of it is credited to all arms alike."""


@dataclass(frozen=True)
class Rewards:
    totals: Amounts
    dispersion: Floats
    """For each arm."""
    largest: float = 1.0
    """The most that one impression counts for."""
    shift: float = 0.0
    """Added to each impression's reward, so that negative values leave every mean positive."""
    uplift: float = 1.0
    """Gives back, to all arms alike, what capping took."""
    capped_orders: int = 0


def binary_rewards(outcomes: Amounts, trials: Floats) -> Rewards:
    """`trials` holds each arm's matured impressions."""
    misses = np.maximum(trials - outcomes.by_period().sum(0), 0)
    return Rewards(outcomes, (misses + 2) / (np.maximum(trials, 0) + 2))


def value_rewards(evidence: Evidence, trials: Floats) -> Rewards:
    ledger, arms = evidence.summary.values, evidence.arms
    applied = evidence.arm_of[ledger[Axis.ARM]] >= 0
    arm = np.maximum(evidence.arm_of[ledger[Axis.ARM]], 0)
    tops = octave_tops(ledger[Axis.DETAIL])
    orders = np.maximum(ledger.counts[:, 0], 0) * (applied & (tops != 0))
    sizes = np.abs(tops) * ratio(ledger.counts[:, 1], orders) / STEPS
    if not sizes.any():
        return Rewards(evidence.place(ledger, sizes), np.ones(arms))
    caps = _caps(arm, np.abs(ledger[Axis.DETAIL] - 64), orders, arms)[arm]
    values = np.sign(tops) * orders * np.minimum(sizes, caps)
    squares = np.minimum(tops**2 * ledger.counts[:, 2] / STEPS**2, orders * caps**2)

    volume, square, net = (sum_by(arm, it, arms) for it in (np.abs(values), squares, values))
    pooled = _POOLED_ORDERS / orders.sum()
    trials = np.maximum(trials, sum_by(arm, orders, arms))
    order_size = (square + pooled * square.sum()) / (volume + pooled * volume.sum())
    mean_volume, mean = (
        (it + pooled * it.sum()) / (trials + pooled * trials.sum()) for it in (volume, net)
    )
    shift = float((mean_volume - mean).max())
    variance = np.maximum(order_size * mean_volume - mean**2, 0.01 * mean_volume**2)
    uplift = (orders * np.minimum(sizes, _EXCESS_LIMIT * caps)).sum() / volume.sum()
    return Rewards(
        evidence.place(ledger, values),
        dispersion=variance / (mean + shift),
        largest=float(np.minimum(np.abs(tops), caps)[orders > 0].max()),
        shift=shift,
        uplift=float(uplift),
        capped_orders=int(orders[sizes > caps].sum()),
    )


def _caps(arm: Ints, octave: Ints, orders: Ints, arms: int) -> Floats:
    """Twice the top of the octave of the arm's third largest order, or the campaign's if higher."""
    counts = sum_by(arm * _OCTAVES + octave, orders, arms * _OCTAVES).reshape(arms, _OCTAVES)
    at_least = np.cumsum(counts[:, ::-1], axis=1)
    overall = at_least.sum(0)
    # Were the campaign's cap also its third largest, one lucky arm would lift it for all.
    common = np.count_nonzero(
        overall >= min(overall[-1], max(_ORDERS_TO_BELIEVE, overall[-1] / 100))
    )
    own = np.count_nonzero(at_least >= _ORDERS_TO_BELIEVE, axis=1)
    return np.exp2(np.maximum(own, common)) / 1e6
