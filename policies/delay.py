"""Learns delay curves from right-truncated counts, and from them how mature each cohort is.

Outcomes of an arm in a delay slot are Poisson, with mean

    impressions that reached the slot × period effect × arm rate × slot share × deviations,

where the deviations, one for each arm and age band and one for each arm and slot, are Gamma
with mean 1. An impression then counts as the share of its arm's curve that it has lived through:
the low-variance form of the correction of Yasui et al. (WWW 2020).
"""

from dataclasses import dataclass

import numpy as np

from policies.ages import Ages
from policies.arrays import Floats, ratio
from policies.settings import Prior

_BANDS = 4
_BAND_SHAPE = 4.0
_SLOT_SHAPE = 25.0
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
    levels = np.ones(len(ages.cohort_periods))
    deviations = np.ones_like(seen)
    for _ in range(_ROUNDS):
        exposed = ages.reached.T @ (ages.impressions * (levels @ ages.cohort_periods)[:, None])
        rates, deviations, bands_seen = _arm_curves(seen, exposed * shares[:, None], bands)
        reach = (exposed * deviations) @ rates
        target = believed if believed is not None else _carried_on(ages, shares, spans)
        raw = (seen.sum(1) + strength * target) / (reach + strength)
        shares, rates = _normal(raw), rates * raw.sum()
        due = (ages.reached @ (shares[:, None] * deviations * rates) * ages.impressions).sum(1)
        levels = _period_levels(ages.period_outcomes, ages.cohort_periods @ due)

    curves = _normal(shares[:, None] * deviations)
    matured = ages.cohort_periods @ (ages.impressions * (ages.reached @ curves))
    # The slope of an arm's log maturity in each slot's log share: seen minus true share.
    observed = ratio(curves * exposed, (curves * exposed).sum(0))
    slopes = (observed - curves) * observed.any(0)
    own = ((bands @ slopes) ** 2 / (_BAND_SHAPE + bands_seen)).sum(0)
    own += (slopes**2 / (_SLOT_SHAPE + seen)).sum(0)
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
        maturity=ratio(matured, ages.cohort_periods @ ages.impressions),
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


def _arm_curves(seen: Floats, due: Floats, bands: Floats) -> tuple[Floats, Floats, Floats]:
    """Each arm's rate and deviations, given what was due in each slot at a rate of 1."""
    band_seen, band_due = bands @ seen, bands @ due
    overall = (seen.sum() + 1e-6) / (due.sum() + 1e-6)
    rates = (seen.sum(0) + 1) / (due.sum(0) + 1 / overall)
    # With the deviations integrated out, a busy band has no more say than any other.
    for _ in range(2):
        say = _BAND_SHAPE / (_BAND_SHAPE + rates * band_due)
        rates = ((say * band_seen).sum(0) + 1) / ((say * band_due).sum(0) + 1 / overall)
    by_band = bands.T @ ((band_seen + _BAND_SHAPE) / (rates * band_due + _BAND_SHAPE))
    by_slot = (seen + _SLOT_SHAPE) / (rates * due * by_band + _SLOT_SHAPE)
    return rates, by_band * by_slot, band_seen


def _period_levels(seen: Floats, due: Floats) -> Floats:
    """Lets a sale day be a busy period, rather than a bump in the curve."""
    due = due * (seen.sum() + 1e-9) / (due.sum() + 1e-9)
    # The variance between periods, by moments, with no period weighing above 50 outcomes.
    weights = 1 / (due + 50) ** 2
    variance = (weights @ ((seen - due) ** 2 - seen)) / (weights @ due**2 + 0.5)
    shape = 1 / np.clip(variance, 1e-3, 1)
    return (seen + shape) / (due + shape)


def _tail(ages: Ages, curves: Floats) -> Floats:
    """Outcomes that were still arriving in the last doubling of age will go on for another."""
    if not 0 < ages.horizon_ms < ages.window_ms:
        return np.zeros(curves.shape[1])
    late = ratio(ages.highs_ms - ages.horizon_ms / 2, ages.highs_ms - ages.lows_ms).clip(0, 1)
    return min(np.log2(ages.window_ms / ages.horizon_ms), 1.0) * (late @ curves)
