"""Learns delay curves from right-truncated counts, and from them how mature each cohort is.

Outcomes of an arm in a delay slot are Poisson, with mean

    impressions that reached the slot × period effect × arm rate × slot share × deviations,

where the deviations, one for each arm and age band and one for each arm and slot, are Gamma
with mean 1. An impression then counts as the share of its arm's curve that it has lived through:
the low-variance form of the correction of Yasui et al. (WWW 2020).
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from policies.ages import Ages
from policies.arrays import Floats, normalised, ratio
from policies.periods import SETTLED, shrunken_levels
from policies.settings import Prior

_BANDS = 4
_SHAPES = np.array([0.7, 1.5, 3.0, 6.0, 12.0, 30.0, 100.0])
_SHAPE_LOG_PRIOR = np.log([0.05, 0.1, 0.15, 0.15, 0.15, 0.15, 0.25])
_SLOT_SHAPE_FACTOR = 5.0
"""An arm's curve strays less within a band than between bands."""
_PRIOR_OUTCOMES = 200.0
"""A prior curve weighs as much as this many of the campaign's own outcomes."""
_ROUNDS = 8


@dataclass(frozen=True)
class Delays:
    window_ms: int
    horizon_ms: int
    known: bool
    """Whether any outcome, or a prior, stands behind the curves."""
    ages_ms: Floats
    curve: Floats
    """The share, of the outcomes due by the horizon, that has arrived by each age."""
    arm_curves: Floats
    """Ages × arms."""
    matured: Floats
    """Cohorts × arms: impressions, each counted as far as it has matured."""
    maturity: Floats
    """Periods × arms: the share of the outcomes due by the horizon that has arrived."""
    error: Floats
    """Arms × arms: the covariance of the logarithms of the arms' overall maturities."""
    tail: Floats
    """For each arm, a guess at its outcomes beyond the horizon, for each one before it."""

    @property
    def provisional(self) -> bool:
        return self.horizon_ms < self.window_ms


def learn_delays(ages: Ages, prior: Prior) -> Delays:
    seen, total = ages.outcomes, ages.outcomes.sum()
    spans = np.log((ages.highs_ms + 1001) / (ages.lows_ms + 1000))
    believed = _believed_shares(ages, prior)
    strength = _PRIOR_OUTCOMES if believed is not None else min(0.02 * total, 2.0) + 1e-6
    shares = believed if believed is not None else _normal(seen.sum(1) + 1e-9 * spans)
    bands = _bands(ages, shares)
    levels: Floats = np.ones(len(ages.cohort_periods))
    period_outcomes, shape = ages.cohort_periods @ ages.cohort_outcomes, 6.0
    matured = np.zeros_like(ages.impressions)
    for turn in range(_ROUNDS):
        exposed = ages.reached.T @ (ages.impressions * (levels @ ages.cohort_periods)[:, None])
        if believed is None:
            shares = _normal(shares * _band_steps(seen, exposed * shares[:, None], bands, shape))
        if turn in (2, 4):
            shape = _learn_shape(bands @ seen, bands @ (exposed * shares[:, None]), shape)
        rates, deviations = _arm_curves(seen, exposed * shares[:, None], bands, shape)
        reach = (exposed * deviations) @ rates
        target = believed if believed is not None else _carried_on(ages, shares, spans)
        raw = (seen.sum(1) + strength * target) / (reach + strength)
        shares, rates = _normal(raw), rates * raw.sum()
        unscaled = shares[:, None] * deviations
        curves = _normal(unscaled)
        before, matured = matured, ages.impressions * (ages.reached @ curves)
        if turn >= 2 and (np.abs(matured - before) <= SETTLED * matured).all():
            break
        due = matured @ (rates * unscaled.sum(0))
        # A sale day is a busy period, not a bump in the curve.
        levels = shrunken_levels(period_outcomes, ages.cohort_periods @ due)

    # The slope of an arm's log maturity in each slot's log share: seen minus true share.
    observed = ratio(curves * exposed, (curves * exposed).sum(0))
    slopes = (observed - curves) * observed.any(0)
    own = ((bands @ slopes) ** 2 / (shape + bands @ seen)).sum(0)
    own += (slopes**2 / (_SLOT_SHAPE_FACTOR * shape + seen)).sum(0)
    shared = slopes / np.sqrt(shares * (reach + strength) + 0.3)[:, None]
    ages_ms = np.unique(ages.highs_ms)
    arrived = ages.highs_ms <= ages_ms[:, None]
    return Delays(
        ages.window_ms,
        ages.horizon_ms,
        known=bool(total or prior.delay),
        ages_ms=ages_ms,
        curve=arrived @ _normal(curves @ (seen.sum(0) + 1e-9)),
        arm_curves=arrived @ curves,
        matured=matured,
        maturity=ratio(ages.cohort_periods @ matured, ages.cohort_periods @ ages.impressions),
        error=np.diag(own) + shared.T @ shared,
        tail=_tail(ages, curves),
    )


def _normal(shares: Floats) -> Floats:
    shares = shares + 1e-300
    return shares / shares.sum(0)


def _believed_shares(ages: Ages, prior: Prior) -> Floats | None:
    """The prior's curve on the slots, divided between the kinds as the outcomes so far are."""
    if not prior.delay:
        return None
    times, arrived = np.array([(0, 0.0), *prior.delay]).T
    masses = np.interp(ages.highs_ms, times, arrived) - np.interp(ages.lows_ms, times, arrived)
    same_bin = ages.lows_ms[:, None] == ages.lows_ms
    seen = ages.outcomes.sum(1) + 1
    return _normal(masses * seen / (same_bin @ seen) + 1e-6)


def _carried_on(ages: Ages, shares: Floats, spans: Floats) -> Floats:
    """What each slot would hold at the density, over log age, of the slot before it."""
    return np.where(ages.lows_ms > 0, np.roll(shares / spans, 1) * np.minimum(spans, 1), shares)


def _bands(ages: Ages, shares: Floats) -> Floats:
    """Bands × slots: each kind's slots, in runs that hold about equal shares of its outcomes."""
    same_kind = ages.kinds[:, None] == ages.kinds
    before = (same_kind & (ages.lows_ms < ages.lows_ms[:, None])) @ shares
    quantile = ratio(before + shares / 2, same_kind @ shares)
    band = ages.kinds * _BANDS + np.minimum(np.floor(quantile * _BANDS), _BANDS - 1)
    return 1.0 * (np.unique(band)[:, None] == band)


def _arm_rates(band_seen: Floats, band_due: Floats, shape: float) -> tuple[Floats, Floats]:
    """Each arm's rate, given what was due at a rate of 1; and the say of each band and arm.

    With the deviations integrated out, a busy band has no more say than any other.
    """
    overall = (band_seen.sum() + 1e-6) / (band_due.sum() + 1e-6)
    rates = (band_seen.sum(0) + 0.5) / (band_due.sum(0) + 0.5 / overall)
    for _ in range(2):
        say = shape / (shape + rates * band_due)
        rates = ((say * band_seen).sum(0) + 0.5) / ((say * band_due).sum(0) + 0.5 / overall)
    return rates, say


def _learn_shape(seen: Floats, due: Floats, last: float) -> float:
    """How alike the arms' curves are, by the negative binomial likelihood of bands × arms."""
    mean, shapes = _arm_rates(seen, due, last)[0] * due, _SHAPES[:, None, None]
    fit = gammaln(seen + shapes) - gammaln(shapes) + shapes * np.log(shapes)
    fit = (fit - (seen + shapes) * np.log(mean + shapes)).sum((1, 2))
    # The arms' rates and the bands' shares were fitted to these same counts.
    information = shapes * mean / (shapes + mean)
    used = np.log1p(information.sum(1)).sum(1) + np.log1p(information.sum(2)).sum(1)
    used -= np.log1p(information.sum((1, 2)))
    return 1 / float(normalised(fit - used / 2 + _SHAPE_LOG_PRIOR) @ (1 / _SHAPES))


def _band_steps(seen: Floats, due: Floats, bands: Floats, shape: float) -> Floats:
    """Factors that move the shared curve to the middle of the arms' own.

    Without them, deviations that rest on many outcomes would absorb the starting guess's error.
    """
    band_seen, band_due = bands @ seen, bands @ due
    rates, say = _arm_rates(band_seen, band_due, shape)
    return (((say * band_seen).sum(1) + 0.1) / ((say * band_due) @ rates + 0.1)) @ bands


def _arm_curves(seen: Floats, due: Floats, bands: Floats, shape: float) -> tuple[Floats, Floats]:
    """Each arm's rate, and its deviation in each slot."""
    band_seen, band_due = bands @ seen, bands @ due
    rates, _ = _arm_rates(band_seen, band_due, shape)
    by_band = bands.T @ ((band_seen + shape) / (rates * band_due + shape))
    firmer = _SLOT_SHAPE_FACTOR * shape
    return rates, by_band * (seen + firmer) / (rates * due * by_band + firmer)


def _tail(ages: Ages, curves: Floats) -> Floats:
    """Outcomes that were still arriving in the last doubling of age will go on for another."""
    if not 0 < ages.horizon_ms < ages.window_ms:
        return np.zeros(curves.shape[1])
    late = ratio(ages.highs_ms - ages.horizon_ms / 2, ages.highs_ms - ages.lows_ms).clip(0, 1)
    return min(np.log2(ages.window_ms / ages.horizon_ms), 1.0) * (late @ curves)
