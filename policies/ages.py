"""How many impressions have been old enough to show an outcome in each delay bin."""

from dataclasses import dataclass

import numpy as np

from policies.arrays import Floats, Ints, ratio, sum_by, sum_rows_by
from policies.evidence import Evidence, outcome_kinds
from policies.settings import HOUR_MS, MINUTE_MS, ModelSettings, Progress
from policies.tallies.grids import DELAY_BINS, DELAY_EDGES_MS, STEPS, bucket_of
from policies.tallies.ledger import Axis
from policies.tallies.summary import (
    CLICK_CONVERSIONS,
    CLICKS,
    IMPRESSIONS,
    MINUTES,
    VIEW_CONVERSIONS,
)


@dataclass(frozen=True)
class Ages:
    """A slot is one delay bin of one kind of outcome."""

    window_ms: int
    horizon_ms: int
    """The longest delay of which anything is known."""
    kinds: Floats
    lows_ms: Floats
    highs_ms: Floats
    """For each slot: the index of its kind, and its bounds, cut at the window and horizon."""
    outcomes: Floats
    """Slots × arms."""
    impressions: Floats
    """Cohorts × arms."""
    cohort_outcomes: Floats
    reached: Floats
    """Cohorts × slots: the share of the slot's outcomes that the cohort has had time to show."""
    cohort_periods: Floats
    """Periods × cohorts: 1 where the cohort lies in the period."""


def measure_ages(evidence: Evidence, settings: ModelSettings, progress: Progress) -> Ages:
    kinds = outcome_kinds(settings.goal)
    starts, impressions, cohort_outcomes, first_ms, last_ms = _cohorts(evidence, kinds, progress)
    feed_ms = _feed_progress(settings, progress, impressions.sum(1), first_ms)
    oldest, youngest = feed_ms - first_ms, feed_ms - last_ms
    if len(starts) and last_ms.max() - first_ms.min() <= 2 * MINUTE_MS:
        # Cohorts are whole minutes, so these are all of one age as far as anyone can tell.
        oldest = youngest = np.full(len(starts), oldest.max())

    windows = {
        CLICKS: settings.windows.impression_ms,
        CLICK_CONVERSIONS: settings.windows.conversion_ms,
        VIEW_CONVERSIONS: settings.windows.view_ms,
    }
    window_ms = max(windows[kind] for kind in kinds)
    known_ms = settings.prior.delay[-1][0] if settings.prior.delay else 0
    horizon_ms = int(min(window_ms, max(oldest.max(initial=0), known_ms)))

    kind_of = np.repeat(np.arange(len(kinds)), DELAY_BINS)
    lows = np.tile(DELAY_EDGES_MS[:-1], len(kinds)).astype(np.float64)
    tops = np.tile(DELAY_EDGES_MS[1:], len(kinds))
    limits = np.array([min(windows[kind], horizon_ms) for kind in kinds])[kind_of]
    highs = np.minimum(tops, limits).astype(np.float64)
    live = (lows < highs) | (lows == 0)

    delays = evidence.summary.delays
    slot = delays[Axis.DETAIL] - kinds[0] * DELAY_BINS
    arm = evidence.arm_of[delays[Axis.ARM]]
    rows = np.flatnonzero((arm >= 0) & (slot >= 0) & (slot < len(live)))
    rows = rows[live[slot[rows]]]
    slot, arm, counts = slot[rows], arm[rows], delays.counts[rows].astype(np.float64)
    outcomes = sum_by(slot * evidence.arms + arm, counts[:, 0], len(live) * evidence.arms)
    begins, ends = _where_in_bins(sum_rows_by(slot, counts, len(live)), lows, tops, highs)

    periods = np.arange(len(evidence.period_starts))
    return Ages(
        window_ms,
        horizon_ms,
        kinds=kind_of[live].astype(np.float64),
        lows_ms=lows[live],
        highs_ms=highs[live],
        outcomes=np.maximum(outcomes.reshape(len(live), evidence.arms)[live], 0),
        impressions=impressions,
        cohort_outcomes=cohort_outcomes,
        reached=_share_reached(youngest[:, None], oldest[:, None], begins[live], ends[live]),
        cohort_periods=1.0 * (periods[:, None] == bucket_of(starts, evidence.period_starts)),
    )


def _cohorts(
    evidence: Evidence, kinds: tuple[int, ...], progress: Progress
) -> tuple[Ints, Floats, Floats, Floats, Floats]:
    """The cohorts with traffic: starts, impressions by arm, outcomes, first and last times."""
    ledger, starts = evidence.summary.cohorts, evidence.summary.cohort_starts
    arm = evidence.arm_of[ledger[Axis.ARM]]
    cohort, counts, arm = ledger[Axis.TIME][arm >= 0], ledger.counts[arm >= 0], arm[arm >= 0]
    flat = sum_by(cohort * evidence.arms + arm, counts[:, IMPRESSIONS], len(starts) * evidence.arms)
    impressions = np.maximum(flat.reshape(len(starts), evidence.arms), 0)
    used = impressions.any(1)
    minutes = ratio(sum_by(cohort, counts[:, MINUTES], len(starts)), impressions.sum(1))
    # Traffic is taken as even over the widest span, within the bucket, that has the right mean.
    mean = (minutes[used] + 0.5) * MINUTE_MS
    ends = np.append(starts[1:], starts[-1] + MINUTE_MS)
    half = np.maximum(np.minimum(mean - starts[used], ends[used] - mean), 0)
    first = mean - half
    last = np.maximum(np.minimum(mean + half, progress.impressions_ms or np.inf), first)
    outcomes = np.maximum(sum_by(cohort, counts[:, kinds].sum(1), len(starts)), 0)
    return starts[used], impressions[used], outcomes[used], first, last


def _feed_progress(
    settings: ModelSettings, progress: Progress, impressions: Floats, first_ms: Floats
) -> float:
    feed_ms = progress.clicks_ms if settings.goal == "clicks" else progress.conversions_ms
    # A feed's progress is its last event. Where under an hour of quiet would hide much of a
    # campaign's traffic, the data set is small, and its feed is quiet rather than stalled.
    hidden = impressions[first_ms + MINUTE_MS > feed_ms].sum()
    if 0 < progress.impressions_ms - feed_ms <= HOUR_MS and hidden > 0.1 * impressions.sum():
        return progress.impressions_ms
    return feed_ms


def _where_in_bins(
    moments: Floats, lows: Floats, tops: Floats, highs: Floats
) -> tuple[Floats, Floats]:
    """Delays are taken as even over a bin, unless they bunch, as a fixed trial period's do."""
    mean = ratio(moments[:, 1], moments[:, 0]) / STEPS
    spread = np.sqrt(np.maximum(ratio(moments[:, 2], moments[:, 0]) / STEPS**2 - mean**2, 0))
    centre, half = lows + mean * (tops - lows), 3**0.5 * spread * (tops - lows)
    bunched = (moments[:, 0] >= 5) & (half < 0.1 * (highs - lows))
    begins = np.where(bunched, np.clip(centre - half, lows, highs), lows)
    return begins, np.where(bunched, np.clip(centre + half, lows, highs), highs)


def _share_reached(youngest: Floats, oldest: Floats, begins: Floats, ends: Floats) -> Floats:
    """P(delay <= age), for an age and a delay that are each uniform between their bounds."""
    # A delay equal to the age has been seen; and no span may be empty.
    youngest, oldest, width = youngest + 1, oldest + 2, ends - begins + 1

    def area(age: Floats) -> Floats:
        within = np.clip(age - begins, 0, width)
        return within**2 / (2 * width) + np.maximum(age - begins - width, 0)

    return np.clip((area(oldest) - area(youngest)) / (oldest - youngest), 0, 1)
