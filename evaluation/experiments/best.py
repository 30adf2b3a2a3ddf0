"""Each arm's chance of being the best, and the cost of settling on it."""

from dataclasses import dataclass

import numpy as np

from evaluation.experiments.lift import MIN_ROWS
from evaluation.experiments.outcomes import Outcomes

DRAWS = 20_000


@dataclass(frozen=True)
class Standing:
    mean: float
    chance_best: float
    expected_loss: float
    """The reward per impression forgone by serving only this arm."""


def standings(outcomes: Outcomes, seed: int = 0) -> dict[str, Standing]:
    """From the joint normal posterior under a flat prior.

    Arms with too few rows for an interval are left out, or the luckiest of them would win.
    These describe; they are no stopping rule. Decide by `lifts`.
    """
    seen = np.flatnonzero((outcomes.exposures > 0) & (outcomes.rows >= MIN_ROWS)).tolist()
    if len(seen) < 2:
        return {}
    means, rng = outcomes.means[seen], np.random.default_rng(seed)
    draws = rng.multivariate_normal(means, outcomes.covariance(seen), DRAWS, check_valid="ignore")
    losses = draws.max(1, keepdims=True) - draws
    firsts = losses == 0
    chances = (firsts / firsts.sum(1, keepdims=True)).mean(0)
    columns = zip(seen, means.tolist(), chances.tolist(), losses.mean(0).tolist(), strict=True)
    return {outcomes.names[index]: Standing(*numbers) for index, *numbers in columns}
