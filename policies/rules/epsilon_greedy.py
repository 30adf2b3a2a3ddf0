"""Epsilon-greedy (Sutton and Barto, 2018): the best mean, but for a share spread evenly."""

from dataclasses import dataclass

import numpy as np

from policies.allocation import Allocation, Beliefs
from policies.catalog import parameter


@dataclass(frozen=True)
class EpsilonGreedy:
    epsilon: float = parameter(0.1, 0.0, 1.0)
    anneal: float | None = parameter(None, 1.0, 1e15)
    """Epsilon halves once a context has had this many impressions, and goes on falling."""

    def allocate(self, beliefs: Beliefs, rng: np.random.Generator) -> Allocation:
        greedy = Allocation.greedy(beliefs.means, rng)
        epsilon = self.epsilon * beliefs.annealing(self.anneal)
        return Allocation((1 - epsilon) * greedy.shares + epsilon / len(beliefs.arms), greedy.merit)


POLICY = EpsilonGreedy
