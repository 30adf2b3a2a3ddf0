"""UCB1 (Auer, Cesa-Bianchi and Fischer, 2002): the highest mean plus a bonus for doubt."""

from dataclasses import dataclass

import numpy as np

from policies.allocation import Allocation, Beliefs
from policies.catalog import parameter


@dataclass(frozen=True)
class Ucb1:
    bonus: float = parameter(1.0, 0.0, 1e3)
    """Scales the paper's bonus, which is made for rates near a half."""

    def allocate(self, beliefs: Beliefs, rng: np.random.Generator) -> Allocation:
        total = beliefs.trials.sum(1, keepdims=True)
        doubt = np.sqrt(2 * np.log(np.maximum(total, 2)) / np.maximum(beliefs.trials, 1e-9))
        return Allocation.greedy(beliefs.means + self.bonus * doubt, rng)


POLICY = Ucb1
