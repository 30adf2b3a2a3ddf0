"""Thompson sampling (Thompson, 1933) on the default model."""

from dataclasses import dataclass

import numpy as np

from policies.allocation import RANKED_DRAWS, Allocation, Beliefs
from policies.catalog import parameter

_SCORE_BUDGET = 500_000


@dataclass(frozen=True)
class Thompson:
    spread: float = parameter(0.55, 0.0, 10.0)
    """Scales the posterior's errors. At 1, an arm's share is its chance of being the best."""

    def allocate(self, beliefs: Beliefs, rng: np.random.Generator) -> Allocation:
        model, arms = beliefs.model, beliefs.arms
        if not model.informed:
            return Allocation.proportional(np.zeros_like(beliefs.trials), rng)
        shares, merit, scores = np.zeros(beliefs.trials.shape), np.zeros(beliefs.trials.shape), []
        for story in model.stories:
            draws = max(32, round(story.chance * beliefs.draws(_SCORE_BUDGET)))
            # An arm whose outcomes are still coming in at the horizon probably has more to come.
            lean = np.log1p(model.delays.tail[:, None] * rng.exponential(size=draws))
            drawn = story.posterior.draw(arms, draws, self.spread, lean, rng)
            wins, kept = drawn.contest(max(1, round(story.chance * RANKED_DRAWS)))
            shares += story.chance * wins / draws
            merit += story.chance * story.posterior.merit(lean.mean(1))[:, arms]
            scores.append(kept)
        return Allocation(shares, merit, np.concatenate(scores, axis=1))


POLICY = Thompson
