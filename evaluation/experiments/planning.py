"""How long an experiment must run."""

import math
from statistics import NormalDist

from scipy.optimize import brentq

from evaluation.errors import Unanswerable
from evaluation.experiments.lift import TYPICAL_LIFT, sequential_radius
from evaluation.intervals import check_level


def days_to_detect(
    lift: float,
    *,
    rate: float,
    impressions_per_day: float,
    shares: tuple[float, float] = (0.5, 0.5),
    deviation: float | None = None,
    comparisons: int = 1,
    design_effect: float = 1.0,
    delay_days: float = 0.0,
    level: float = 0.95,
    power: float = 0.8,
) -> float:
    """The days by which `lifts` shows a true relative `lift`, with a chance of at least `power`.

    `rate` is the control's mean reward, and `deviation` one impression's standard deviation (by
    default, that of a yes or no). `shares` are the challenger's and the control's. `design_effect`
    is the factor by which repeat users raise the variance.
    """
    check_level(level)
    rates = (rate * (1 + lift), rate)
    rules = {
        "lift must be above -1 and not 0, such as 0.05": lift > -1 and lift != 0,
        "rate, impressions_per_day, comparisons and design_effect must be above 0": all(
            it > 0 for it in (rate, impressions_per_day, comparisons, design_effect)
        ),
        "shares must be above 0, and add up to 1 at most": min(shares) > 0 and sum(shares) <= 1,
        "power must be from 0.5 to below 1": 0.5 <= power < 1,
        "give a deviation above 0 for a reward that is not a yes or no": (
            max(rates) < 1 if deviation is None else deviation > 0
        ),
    }
    for rule, holds in rules.items():
        if not holds:
            raise Unanswerable(rule)
    variances = [it * (1 - it) if deviation is None else deviation**2 for it in rates]
    pooled = sum(v * share for v, share in zip(variances, shares, strict=True)) / sum(shares)
    variance = sum(max(v, pooled) / share for v, share in zip(variances, shares, strict=True))
    gap, typical = abs(lift) * rate, TYPICAL_LIFT * sum(rates) / 2

    def margin(errors: float) -> float:
        radius = sequential_radius((errors * typical / gap) ** 2, (1 - level) / comparisons)
        return errors - radius - NormalDist().inv_cdf(power)

    impressions = design_effect * variance * math.pow(brentq(margin, 1e-3, 1e6) / gap, 2)
    return impressions / impressions_per_day + delay_days
