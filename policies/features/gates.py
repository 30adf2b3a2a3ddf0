"""The tests, on held-out uniform decisions, that forests must pass in order to serve."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri
from sklearn.metrics import roc_auc_score

from policies.arrays import Floats

FALSE_OPENINGS = 0.05
"""The chance that personalising ever begins where it has nothing to gain."""
MIN_OUTCOMES = 60
"""With fewer, an estimate is too far from Gaussian to be judged."""


class Estimate(NamedTuple):
    mean: float
    error: float

    def above(self, bar: float, deviations: float) -> bool:
        return self.mean - deviations * self.error > bar

    def below(self, bar: float, deviations: float) -> bool:
        return self.mean + deviations * self.error < bar


def auc(scores: Floats, trials: Floats, outcomes: Floats) -> Estimate:
    """How often an impression with an outcome outranks one without."""
    if not (outcomes.any() and trials.any()):
        return Estimate(0.5, math.inf)
    won = np.arange(2 * len(scores)) < len(scores)
    against_all = roc_auc_score(won, np.tile(scores, 2), sample_weight=np.append(outcomes, trials))
    # The impressions include those with an outcome, which outrank their like half of the time.
    misses = max(1 - outcomes.sum() / trials.sum(), 0.05)
    mean = 0.5 + (against_all - 0.5) / misses
    return Estimate(float(np.clip(mean, 0, 1)), math.sqrt(1 / (12 * outcomes.sum() * misses**2)))


def advantage(contrasts: Floats, trials: Floats, totals: Floats, usual: Floats) -> Estimate:
    """One policy's value less another's, per impression.

    A contrast is the difference in their chances of the row's arm, over the chance that it had.
    `usual` is a guess at the context's rate, the same for every arm, which takes out only noise.
    """
    terms, size = contrasts * (totals - trials * usual), float(trials.sum())
    if not (size and terms.any()):
        return Estimate(0.0, math.inf)
    return Estimate(float(terms.sum()) / size, float(np.linalg.norm(terms)) / size)


def deviations_needed(outcomes: float) -> float:
    """The bar for the look after this many outcomes. The chances of all looks sum to the limit."""
    count = max(outcomes, MIN_OUTCOMES)
    return -float(ndtri(FALSE_OPENINGS * math.log(MIN_OUTCOMES) / (count * math.log(count) ** 2)))
