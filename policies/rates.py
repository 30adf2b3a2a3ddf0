"""The rates that are published, with their intervals."""

from dataclasses import dataclass

import numpy as np

from policies.arrays import Floats
from policies.costs import Costs
from policies.rewards import Rewards
from policies.settings import VALUED_GOALS, ModelSettings
from policies.stories import Story

Z95 = 1.959964
"""The half-width of a 95% interval, in standard errors."""


@dataclass(frozen=True)
class Rates:
    """The goal per impression. Each arm's is taken over the whole campaign's mix of contexts."""

    by_context: Floats
    mean: Floats
    low: Floats
    high: Floats

    def less(self, costs: Costs, traffic: Floats) -> "Rates":
        cost = traffic @ costs.by_context
        doubt = Z95 * cost * costs.relative_error
        mean = self.mean - cost
        low, high = (np.hypot(bound - self.mean, doubt) for bound in (self.low, self.high))
        return Rates(self.by_context - costs.by_context, mean, mean - low, mean + high)


def summarise_rates(
    stories: tuple[Story, ...], traffic: Floats, rewards: Rewards, settings: ModelSettings
) -> Rates:
    chances = np.array([story.chance for story in stories])
    by_context = np.stack([np.exp(story.posterior.logs) for story in stories])
    means = traffic @ by_context
    variances = np.stack(
        [
            story.posterior.mix_variance(traffic[:, None] * rates / mean)
            for story, rates, mean in zip(stories, by_context, means, strict=True)
        ]
    )
    centre = chances @ np.log(means)
    variance = chances @ (variances + (np.log(means) - centre) ** 2)
    mean, error = np.exp(centre), np.minimum(np.sqrt(variance), 1.2)
    if settings.goal in VALUED_GOALS:
        # Large orders may be yet to come, so this interval leans further up than a count's.
        low, high = (mean * np.exp(z * error) for z in (-Z95, Z95))
    else:
        # A count's rate is close to a Gamma variable, whose cube root is nearly Gaussian.
        low, high = (mean * (1 - error**2 / 9 + z * error / 3) ** 3 for z in (-Z95, Z95))
    found = (np.tensordot(chances, by_context, 1), mean, low, high)
    if settings.goal in VALUED_GOALS:
        return Rates(*((it - rewards.shift) * rewards.uplift for it in found))
    return Rates(*(np.minimum(it, 1) for it in found))
