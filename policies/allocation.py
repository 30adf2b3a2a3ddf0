"""What a policy is given, and what it gives back. Arrays are contexts × arms."""

from dataclasses import dataclass

import numpy as np

from policies.arrays import Floats, Ints, normalised, ratio
from policies.model import Model

RANKED_DRAWS = 16


@dataclass(frozen=True)
class Beliefs:
    """A model, and the arms of it that may be served."""

    model: Model
    arms: Ints

    @property
    def names(self) -> list[str]:
        return [self.model.settings.arms[arm] for arm in self.arms]

    @property
    def trials(self) -> Floats:
        """Impressions, corrected for delay."""
        return self.model.trials[:, self.arms]

    @property
    def successes(self) -> Floats:
        return self.model.successes[:, self.arms]

    @property
    def means(self) -> Floats:
        return ratio(self.successes, self.trials)

    def annealing(self, half_way: float | None) -> Floats:
        """Contexts × 1: a factor that halves once a context has had `half_way` impressions."""
        served = self.model.impressions.sum(1, keepdims=True)
        return np.ones_like(served) if half_way is None else half_way / (half_way + served)

    def draws(self, budget: int) -> int:
        """The draws for each context, out of a budget of scores for all contexts and arms."""
        return int(np.clip(budget // self.model.trials.size, 64, 2048))


@dataclass(frozen=True)
class Allocation:
    shares: Floats
    """Each row sums to 1."""
    merit: Floats | None
    """An ineligible arm's share goes to the highest; None spreads it evenly."""
    scores: Floats | None = None
    """Contexts × draws × arms, or NaN. Where an arm wins some, its share follows those instead."""

    @classmethod
    def greedy(cls, merit: Floats, rng: np.random.Generator) -> "Allocation":
        """All to the highest merit, evenly where several tie."""
        best = merit == merit.max(1, keepdims=True)
        jitter = 1e-12 * (1 + np.abs(merit)) * rng.random(merit.shape)
        return cls(best / best.sum(1, keepdims=True), None if best.all() else merit + jitter)

    @classmethod
    def proportional(cls, logs: Floats, rng: np.random.Generator) -> "Allocation":
        """Shares in proportion to exp(`logs`), and about so among whichever arms are eligible."""
        shares = normalised(logs)
        if np.ptp(logs, axis=1).max() == 0:
            return cls(shares, None)
        # Sorting by log share plus Gumbel noise draws arms in proportion, without replacement.
        draws = int(np.clip(20_000 // shares.size, RANKED_DRAWS, 256))
        return cls(shares, logs, logs[:, None] + rng.gumbel(size=(draws, shares.shape[1])))
