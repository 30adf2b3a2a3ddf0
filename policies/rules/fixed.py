"""A fixed split, as in an A/B test."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from policies.allocation import Allocation, Beliefs
from policies.catalog import parameter


@dataclass(frozen=True)
class Fixed:
    weights: Mapping[str, float] | None = parameter(None, 0.0, 1e12, per_arm=True)
    """Relative, by arm. Without them, or if only arms with none are open, the split is even."""

    def allocate(self, beliefs: Beliefs, rng: np.random.Generator) -> Allocation:
        weights = np.array([(self.weights or {}).get(name, 0.0) for name in beliefs.names])
        logs = np.tile(np.log(weights + 1e-300), (len(beliefs.trials), 1))
        return Allocation.proportional(logs, rng)


POLICY = Fixed
