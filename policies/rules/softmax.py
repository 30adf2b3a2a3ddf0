"""Softmax, or Boltzmann, exploration (Sutton and Barto, 2018)."""

from dataclasses import dataclass

import numpy as np

from policies.allocation import Allocation, Beliefs
from policies.arrays import ratio
from policies.catalog import parameter


@dataclass(frozen=True)
class Softmax:
    temperature: float = parameter(0.1, 1e-6, 1e6)
    """In units of the context's best mean, so one setting suits rates of 0.1% and of 10%."""
    anneal: float | None = parameter(None, 1.0, 1e15)
    """The temperature halves once a context has had this many impressions, and goes on falling."""

    def allocate(self, beliefs: Beliefs, rng: np.random.Generator) -> Allocation:
        relative = ratio(beliefs.means, beliefs.means.max(1, keepdims=True))
        temperature = self.temperature * beliefs.annealing(self.anneal)
        return Allocation.proportional(relative / temperature, rng)


POLICY = Softmax
