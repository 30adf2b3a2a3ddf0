"""What the arms' log rates are believed to be, before each arm's own outcomes."""

from dataclasses import dataclass, replace

import numpy as np

from policies.arrays import Floats

_USUAL_VARIANCE = 0.3**2
_USUAL_VARIANCE_ARMS = 2.0
"""The spread of the arms starts from the usual one, with the weight of this many arms."""
_TAIL_DEGREES = 4.0
"""Student's t: one outstanding arm among many equals is not shrunk to their level."""


@dataclass(frozen=True)
class ArmPrior:
    """A common level, plus a slope on each hint, plus each arm's own deviation."""

    mean: Floats
    shared: Floats
    """Arms × arms: the covariance that comes from the level and the slopes."""
    own: Floats
    """For each arm, the variance of its deviation."""
    spread: float
    usual: float

    @classmethod
    def around(cls, rate: float, log_error: float, arms: int, wider_by: float) -> "ArmPrior":
        usual = _USUAL_VARIANCE + wider_by**2
        level = np.full((arms, arms), log_error**2)
        return cls(np.full(arms, np.log(rate)), level, np.full(arms, usual), usual, usual)

    @property
    def covariance(self) -> Floats:
        return self.shared + np.diag(self.own)

    def with_hint(self, logs: Floats, slope: float, slope_error: float) -> "ArmPrior":
        """Leans on other log rates of the arms, as far as the outcomes bear them out."""
        logs = logs - logs.mean()
        shared = self.shared + slope_error**2 * np.outer(logs, logs)
        return replace(self, mean=self.mean + slope * logs, shared=shared)

    def refitted(self, precision: Floats, logs: Floats, covariance: Floats) -> "ArmPrior":
        """One fixed-point step for the spread, from the prior precision used and the result."""
        gain = self.own[:, None] * precision
        squares = (gain @ (logs - self.mean)) ** 2
        doubt = ((gain @ covariance) * gain).sum(1) + self.own * (1 - np.diag(gain))
        determined = np.maximum(1 - doubt / self.own, 0).sum()
        total = (squares * self.spread / self.own).sum() + _USUAL_VARIANCE_ARMS * self.usual
        spread = float(total / (determined + _USUAL_VARIANCE_ARMS))
        own = (_TAIL_DEGREES * spread + squares + doubt) / (_TAIL_DEGREES + 1)
        return replace(self, own=own, spread=spread)
