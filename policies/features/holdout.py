"""Takes held-out decisions out of the tallies, so that the default policy is judged fairly."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from policies.arrays import Floats, Ints, ratio, sum_by
from policies.evidence import outcome_kinds
from policies.features.observations import Observations
from policies.settings import ModelSettings
from policies.tallies import Tallies
from policies.tallies.ledger import Axis, Ledger
from policies.tallies.summary import IMPRESSIONS


def without_held_out(
    tallies: Tallies, cells: Sequence[str], held: Observations, settings: ModelSettings
) -> Tallies:
    """Only the counts by cell lose them. A cell that was folded is too large to remember one."""
    summary, kinds = tallies.summary, list(outcome_kinds(settings.goal))

    def places(axis: Axis, names: Sequence[str]) -> Ints:
        known = {name: place for place, name in enumerate(summary.names[axis])}
        return np.array([known.get(name, -1) for name in names])

    def owners(ledger: Ledger) -> Ints:
        return ledger.keys >> Axis.ARM.value[0] << Axis.ARM.value[0]

    cell, arm = places(Axis.CELL, cells)[held.cells], places(Axis.ARM, settings.arms)[held.arms]
    keys = Axis.TIME.pack(held.periods) | Axis.CELL.pack(cell) | Axis.ARM.pack(arm)
    distinct, index = np.unique(owners(summary.cells), return_inverse=True)
    found = np.isin(keys, distinct)

    def left(gone: Floats, counts: Ints) -> Floats:
        lost = sum_by(np.searchsorted(distinct, keys[found]), gone[found], len(distinct) + 1)
        return 1 - ratio(lost, sum_by(index, counts, len(lost))).clip(0, 1)

    shown = left(held.impressions, summary.cells.counts[:, IMPRESSIONS])
    won = left(held.outcomes, summary.cells.counts[:, kinds].sum(1))
    by_column = np.stack(
        [won if it in kinds else shown for it in range(summary.cells.counts.shape[1])], 1
    )

    def thinned(ledger: Ledger, shares: Floats) -> Ledger:
        counts = ledger.counts * shares[np.searchsorted(distinct, owners(ledger))]
        return Ledger(ledger.keys, np.rint(counts).astype(np.int64))

    return Tallies(
        replace(
            summary,
            cells=thinned(summary.cells, by_column),
            values=thinned(summary.values, won[:, None]),
            costs=thinned(summary.costs, shown[:, None]),
        )
    )
