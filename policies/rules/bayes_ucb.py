"""Bayes-UCB (Kaufmann, Cappé and Garivier, 2012): the highest 1 - 1/t quantile of a Beta."""

from dataclasses import dataclass

import numpy as np

from policies.allocation import Allocation, Beliefs
from policies.catalog import parameter


@dataclass(frozen=True)
class BayesUcb:
    quantile: float | None = parameter(None, 0.5, 0.999999)
    """A fixed quantile, in place of one that rises with the context's trials."""

    def allocate(self, beliefs: Beliefs, rng: np.random.Generator) -> Allocation:
        from scipy.special import betaincinv  # slow to import, and only this policy needs it

        quantile = self.quantile or 1 - 1 / (2 + beliefs.trials.sum(1, keepdims=True))
        misses = beliefs.trials - beliefs.successes
        return Allocation.greedy(betaincinv(1 + beliefs.successes, 1 + misses, quantile), rng)


POLICY = BayesUcb
