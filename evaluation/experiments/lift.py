"""Lift over a control, with intervals that hold however often they are looked at.

These are normal-mixture confidence sequences (Robbins, 1970), with an estimated variance as in
Waudby-Smith and others (2024). They are asymptotic, so they stay unbounded until there is data.
"""

import math
from dataclasses import dataclass

from evaluation.errors import Unanswerable
from evaluation.experiments.outcomes import Outcomes
from evaluation.intervals import Interval, check_level

TYPICAL_LIFT = 0.1
MIN_ROWS = 30


@dataclass(frozen=True)
class Lift:
    mean: float
    control_mean: float
    difference: Interval
    relative: Interval
    """0.1 is 10% above the control."""

    @property
    def verdict(self) -> str:
        if 0 in self.difference:
            return "undecided"
        return "better" if self.difference.value > 0 else "worse"


def sequential_radius(information: float, alpha: float) -> float:
    """In standard errors. `information` is (typical difference / standard error)²."""
    return math.sqrt((1 + 1 / information) * math.log((1 + information) / alpha**2))


def lifts(
    outcomes: Outcomes, control: str, level: float = 0.95, typical_lift: float = TYPICAL_LIFT
) -> dict[str, Lift]:
    """With chance `level`, all the intervals hold at every look.

    `typical_lift` only moves where they are narrowest. Fix it before looking.
    """
    check_level(level)
    if not typical_lift > 0:
        raise Unanswerable(f"typical_lift is {typical_lift}; use a share above 0, such as 0.1")
    if control not in outcomes.names:
        raise Unanswerable(f"the control {control!r} is not among {list(outcomes.names[:20])}")
    alpha, base = (1 - level) / max(len(outcomes.names) - 1, 1), outcomes.names.index(control)
    return {
        name: _lift(outcomes, [index, base], alpha, typical_lift)
        for index, name in enumerate(outcomes.names)
        if index != base
    }


def _lift(outcomes: Outcomes, pair: list[int], alpha: float, typical_lift: float) -> Lift:
    mean, base = outcomes.means[pair].tolist()
    gap, typical = mean - base, typical_lift * (abs(mean) + abs(base)) / 2
    relative = Interval(gap / base if base > 0 else math.nan, -math.inf, math.inf)
    unknown = Lift(mean, base, Interval.around(gap, math.inf), relative)
    if outcomes.rows[pair].min() < MIN_ROWS or not outcomes.exposures[pair].all():
        return unknown
    (own, shared), (_, controls) = outcomes.covariance(pair).tolist()
    variance = own + controls - 2 * shared
    if variance <= 0 or not typical:
        return unknown
    radius = sequential_radius(typical**2 / variance, alpha)
    # Fieller's interval: the ratios θ for which mean − θ × base could be 0.
    a, b, c = (
        product - radius**2 * noise
        for product, noise in [(base**2, controls), (mean * base, shared), (mean**2, own)]
    )
    if a > 0 and base > 0:
        root = math.sqrt(max(b * b - a * c, 0))
        relative = Interval(relative.value, (b - root) / a - 1, (b + root) / a - 1)
    return Lift(mean, base, Interval.around(gap, radius * math.sqrt(variance)), relative)
