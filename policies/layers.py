"""One layer of the hierarchy: for each group of contexts, a shared effect and one for each arm.

Both are Gaussian, so they can be integrated out exactly: within a group, the arms' covariance
is a diagonal plus a constant. Data enter as `weights` (the information on each log rate) and
`working` (that information × the log rate that the data alone suggest).
"""

from dataclasses import dataclass

import numpy as np

from policies.arrays import Floats, normalised

_SPREADS = np.array([0.01, 0.05, 0.1, 0.17, 0.28, 0.45, 0.75, 1.3])
_OWN_LOG_PRIOR = np.log([0.4, 0.12, 0.12, 0.12, 0.1, 0.07, 0.05, 0.02])
_SHARED_LOG_PRIOR = np.log([0.1, 0.05, 0.1, 0.15, 0.2, 0.2, 0.15, 0.05])


@dataclass(frozen=True)
class Variances:
    shared: float = 0.3**2
    own: float = 0.1**2


class Layer:
    """Arrays are groups × arms."""

    def __init__(self, weights: Floats, working: Floats, variances: Variances) -> None:
        self.variances = variances
        self.kept = 1 / (1 + weights * variances.own)
        """The share of an error from above that the arm's own effect does not absorb."""
        self.weights, self.working = weights * self.kept, working * self.kept
        """The data as they are once the arms' own effects are integrated out."""
        self.precision = self.weights.sum(1) + 1 / variances.shared
        self.pull = self.weights / self.precision[:, None]
        """How far an error from above, in each arm, moves the shared effect."""

    def information(self) -> tuple[Floats, Floats]:
        """What the whole layer says of the arm effects above it: a precision and a score."""
        precision = np.diag(self.weights.sum(0)) - self.pull.T @ self.weights
        return precision, self.working.sum(0) - self.working.sum(1) @ self.pull

    def effects(self, above: Floats) -> tuple[Floats, Floats]:
        """The shared effects (groups × 1) and the arms' own, given the log rates from above."""
        score = self.working - self.weights * above
        shared = (score.sum(1) / self.precision)[:, None]
        return shared, (score - self.weights * shared) * self.variances.own


def learn_variances(weights: Floats, score: Floats, last: Variances) -> Variances:
    """Averages each spread over a grid, by restricted marginal likelihood.

    `score` is `working` less what the layers above explain.
    """
    variances = _SPREADS**2
    inflation = 1 + weights * variances[:, None, None]
    kept_weights, kept_score = weights / inflation, score / inflation
    group_weights, group_score = kept_weights.sum(2), kept_score.sum(2)
    precision = group_weights + 1 / last.shared
    twice = variances * np.einsum("vga,ga->v", kept_score, score) - np.log(inflation).sum((1, 2))
    twice += (group_score**2 / precision - np.log(precision)).sum(1)
    # The arm effects above were fitted to these same data, and have used some of them up.
    twice -= np.log(kept_weights.sum(1) + 10).sum(1)
    chances = normalised(twice / 2 + _OWN_LOG_PRIOR)

    group_weights, group_score = chances @ group_weights, chances @ group_score
    inflation = 1 + group_weights * variances[:, None]
    twice = (variances[:, None] * group_score**2 / inflation - np.log(inflation)).sum(1)
    shared = normalised(twice / 2 + _SHARED_LOG_PRIOR) @ variances
    return Variances(float(shared), float(chances @ _SPREADS) ** 2)
