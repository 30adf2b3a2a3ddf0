"""Beta-Bernoulli Thompson sampling (Chapelle and Li, 2011), apart in each context."""

from dataclasses import dataclass

import numpy as np

from policies.allocation import RANKED_DRAWS, Allocation, Beliefs
from policies.catalog import parameter

_SCORE_BUDGET = 150_000


@dataclass(frozen=True)
class BetaThompson:
    alpha: float = parameter(1.0, 0.01, 1e9)
    beta: float = parameter(1.0, 0.01, 1e9)

    def allocate(self, beliefs: Beliefs, rng: np.random.Generator) -> Allocation:
        contexts, arms = beliefs.trials.shape
        if not beliefs.trials.any():
            return Allocation.proportional(np.zeros_like(beliefs.trials), rng)
        hits = self.alpha + beliefs.successes
        misses = self.beta + beliefs.trials - beliefs.successes
        size = (contexts, beliefs.draws(_SCORE_BUDGET), arms)
        scores = rng.beta(hits[:, None], misses[:, None], size)
        shares = (scores.argmax(2)[:, :, None] == np.arange(arms)).mean(1)
        return Allocation(shares, hits / (hits + misses), scores[:, :RANKED_DRAWS])


POLICY = BetaThompson
