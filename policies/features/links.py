"""How a score becomes a rate. At a score of 0 the rate is the campaign's level."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import expit, logit

from policies.arrays import Floats

_MAX_LOG = 40.0


@dataclass(frozen=True)
class Link:
    kind: Literal["logistic", "log", "linear"]
    level: float

    def mean(self, scores: Floats) -> Floats:
        if self.kind == "logistic":
            return expit(scores + logit(self.level))
        return self.level * (
            np.exp(scores.clip(max=_MAX_LOG)) if self.kind == "log" else 1 + scores
        )

    def slope(self, means: Floats) -> Floats:
        if self.kind == "linear":
            return np.full_like(means, self.level)
        return means * (1 - means) if self.kind == "logistic" else means

    def cumulant(self, scores: Floats) -> Floats:
        """The integral of `mean`."""
        if self.kind == "logistic":
            return np.logaddexp(0, scores + logit(self.level))
        return self.mean(scores) if self.kind == "log" else self.level * (1 + scores) ** 2 / 2

    def score(self, means: Floats) -> Floats:
        if self.kind == "logistic":
            return logit(means.clip(1e-12, 1 - 1e-12)) - logit(self.level)
        relative = means / self.level
        return np.log(relative.clip(1e-12)) if self.kind == "log" else relative - 1
