"""Takes periods and cells out of a summary, for a model to learn from the rest."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from policies.arrays import Flags, Floats, Ints, ratio
from policies.tallies.grids import DELAY_BINS, bucket_of
from policies.tallies.ledger import Axis, Ledger
from policies.tallies.summary import (
    CLICK_CONVERSIONS,
    COST_HIGH,
    COST_LOW,
    IMPRESSIONS,
    MINUTES,
    VALUE_HIGH,
    VALUE_LOW,
    Summary,
)


@dataclass(frozen=True)
class Cut:
    """These cells, in these periods."""

    periods: Flags
    cells: Flags

    def covers(self, ledger: Ledger) -> Flags:
        return self.periods[ledger[Axis.TIME]] & self.cells[ledger[Axis.CELL]]


def without(summary: Summary, cuts: Sequence[Cut]) -> Summary:
    """Counts, values and costs by cell go exactly.

    Cohorts and delays have no cells, so each loses the share that its period and arm lost.
    """

    def rest(ledger: Ledger) -> Ledger:
        return ledger.where(~np.any([cut.covers(ledger) for cut in cuts], axis=0))

    cells = summary.cells
    gone = cells.counts * np.any([cut.covers(cells) for cut in cuts], axis=0)[:, None]
    sums = Ledger.of(_owners(cells, cells[Axis.TIME]), *cells.counts.T, *gone.T)
    lost = np.vstack([ratio(sums.counts[:, MINUTES:], sums.counts[:, :MINUTES]), [0] * MINUTES])

    def lost_of(ledger: Ledger, periods: Ints) -> Floats:
        return lost[np.searchsorted(sums.keys, _owners(ledger, periods))].clip(0, 1)

    cohorts, delays = summary.cohorts, summary.delays
    periods = bucket_of(summary.cohort_starts, summary.period_starts)[cohorts[Axis.TIME]]
    kinds = delays[Axis.DETAIL][:, None] // DELAY_BINS
    return replace(
        summary,
        cohorts=_thinned_cohorts(cohorts, lost_of(cohorts, periods)),
        delays=_thinned_delays(
            delays, np.take_along_axis(lost_of(delays, delays[Axis.TIME]), kinds, 1)
        ),
        cells=rest(cells),
        values=rest(summary.values),
        costs=rest(summary.costs),
    ).without_unused_names()


def _owners(ledger: Ledger, periods: Ints) -> Ints:
    arms, groups = ledger[Axis.ARM], ledger[Axis.GROUP]
    return Axis.TIME.pack(periods) | Axis.ARM.pack(arms) | Axis.GROUP.pack(groups)


def _thinned_cohorts(cohorts: Ledger, lost: Floats) -> Ledger:
    counts = cohorts.counts.copy()
    before, gone = cohorts.counts[:, :MINUTES], _whole(cohorts.counts[:, :MINUTES] * lost)
    counts[:, :MINUTES] -= gone
    for columns, follow in (
        ([MINUTES, COST_HIGH, COST_LOW], slice(IMPRESSIONS, IMPRESSIONS + 1)),
        ([VALUE_HIGH, VALUE_LOW], slice(CLICK_CONVERSIONS, MINUTES)),
    ):
        share = ratio(gone[:, follow].sum(1), before[:, follow].sum(1))
        counts[:, columns] = _less(counts[:, columns], share[:, None])
    return Ledger(cohorts.keys, counts).without_zeros()


def _thinned_delays(delays: Ledger, lost: Floats) -> Ledger:
    outcomes = delays.counts[:, :1]
    counts = _less(delays.counts, ratio(_whole(outcomes * lost), outcomes))
    return Ledger(delays.keys, counts).without_zeros()


def _whole(amounts: Floats) -> Ints:
    """Rounds the running total, since rounding each small count would bias their sum."""
    return np.diff(np.floor(np.cumsum(amounts, 0) + 0.5), axis=0, prepend=0).astype(np.int64)


def _less(counts: Ints, share: Floats) -> Ints:
    return np.where(share < 1, counts - np.rint(counts * share).astype(np.int64), 0)
