"""What an impression of each arm costs in each context.

cost = period × context × arm, and each context and arm then moves from that to its own mean.
Every impression shows its cost, so unlike outcomes, costs need no delay curve and little history.
"""

from dataclasses import dataclass

import numpy as np

from policies.arrays import Floats, ratio
from policies.evidence import Evidence
from policies.settings import DAY_MS
from policies.tallies.summary import LOW_BITS

_HALF_LIFE_MS = DAY_MS
_HALF_LIFE_IMPRESSIONS_AN_ARM = 2_000
"""Where a day has fewer impressions than this, the half-life is counted in impressions."""
_POOLED_IMPRESSIONS = 20.0
_FULL_SAY_IMPRESSIONS = 200.0
_ROUNDS = 4


@dataclass(frozen=True)
class Costs:
    by_context: Floats
    """Contexts × arms."""
    relative_error: Floats
    """For each arm. Only sums are tallied, so one price is taken to vary by as much as its mean."""


def learn_costs(evidence: Evidence, served: Floats, ages_ms: Floats, fading: Floats) -> Costs:
    """`served` is periods × arms; `ages_ms` and `fading` are for each period."""
    ledger, impressions = evidence.summary.costs, evidence.impressions
    paid = evidence.place(ledger, ledger.counts @ np.array([2.0**LOW_BITS, 1]) / 1e6)
    volume = served.sum(1)
    later = (volume.sum() - np.cumsum(volume)) / (_HALF_LIFE_IMPRESSIONS_AN_ARM * evidence.arms)
    weights = (np.exp2(-np.minimum(ages_ms / _HALF_LIFE_MS, later)) * fading)[:, None]
    spent = np.maximum(paid.by_context(weights), 0)
    spent_by_period = np.maximum(paid.by_period(), 0)
    traffic = weights[:, 0] * volume
    usual = float(spent.sum() / max(traffic.sum(), 1e-9))
    if not usual:
        return Costs(spent, np.zeros(evidence.arms))
    levels: Floats = np.ones(len(volume))
    arms = np.ones(evidence.arms)
    for _ in range(_ROUNDS):
        bought = np.maximum(impressions.by_context(weights * levels[:, None]), 0)
        contexts = (spent.sum(1) + usual) / (bought @ arms + 1)
        arms = (spent.sum(0) + usual) / (contexts @ bought + usual)
        expected = np.outer(contexts, arms)
        by_context = (spent + _POOLED_IMPRESSIONS * expected) / (bought + _POOLED_IMPRESSIONS)
        # No arm has more say in a period's level for being busy, or the two could not be parted.
        due = np.maximum(impressions.by_period(by_context), 0)
        say = 1 / (due + _FULL_SAY_IMPRESSIONS * usual)
        levels = ratio((say * spent_by_period).sum(1), (say * due).sum(1))
        levels *= traffic.sum() / (traffic @ levels)
    return Costs(by_context, 1 / np.sqrt(bought.sum(0) + 1))
