"""The tables in which a campaign's tally rows end."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from policies.arrays import Ints
from policies.tallies.grids import bucket_of, cohort_starts, period_starts
from policies.tallies.ledger import Axis, Ledger

SLICES = ("", "explore", "policy", "control", "fallback")
OTHERS = ""
"""The name under which arms, or groups, beyond their limit are counted together."""

# The columns of `cells`, which are also the first of `cohorts`.
IMPRESSIONS, CLICKS, CLICK_CONVERSIONS, VIEW_CONVERSIONS = range(4)
MINUTES, VALUE_HIGH, VALUE_LOW = range(4, 7)
VALUE_LOW_BITS = 24
"""Value is summed in two halves, since one 64-bit total of millionths could overflow."""

LEDGER_WIDTHS = {"cohorts": 7, "cells": 4, "delays": 3, "values": 3}


@dataclass(frozen=True)
class ArmTotals:
    impressions: int = 0
    clicks: int = 0
    click_conversions: int = 0
    view_conversions: int = 0
    value_micros: int = 0

    @property
    def conversions(self) -> int:
        return self.click_conversions + self.view_conversions


@dataclass(frozen=True, eq=False)
class Summary:
    """Sorted names for the cell, arm and group axes, and four ledgers.

    | ledger | keyed by arm, group and | counts |
    | cohorts | cohort, slice | impressions, outcomes, the sum of their minutes, value |
    | cells | period, cell | impressions, outcomes |
    | delays | period, kind of outcome and delay bin | outcomes, Σ place, Σ place² |
    | values | period, cell, octave | conversions, Σ size, Σ size² |
    """

    now_ms: int = 0
    names: Mapping[Axis, tuple[str, ...]] = field(
        default_factory=lambda: {Axis.CELL: (), Axis.ARM: (), Axis.GROUP: ()}
    )
    crowded_fields: tuple[str, ...] = ()
    """Context fields that have had rare values folded into missing."""
    cohorts: Ledger = field(default=Ledger.empty(LEDGER_WIDTHS["cohorts"]))
    cells: Ledger = field(default=Ledger.empty(LEDGER_WIDTHS["cells"]))
    delays: Ledger = field(default=Ledger.empty(LEDGER_WIDTHS["delays"]))
    values: Ledger = field(default=Ledger.empty(LEDGER_WIDTHS["values"]))

    def relabelled(
        self, now_ms: int, names: Mapping[Axis, tuple[str, ...]], moves: Mapping[Axis, Ints]
    ) -> "Summary":
        """The same counts on the time buckets of `now_ms`, with each old name's index moved."""
        periods = {Axis.TIME: bucket_of(period_starts(self.now_ms), period_starts(now_ms))}
        cohorts = {Axis.TIME: bucket_of(cohort_starts(self.now_ms), cohort_starts(now_ms))}
        without_cells = {axis: move for axis, move in moves.items() if axis is not Axis.CELL}
        return replace(
            self,
            now_ms=now_ms,
            names=names,
            cohorts=self.cohorts.relabelled(cohorts | without_cells),
            cells=self.cells.relabelled({**periods, **moves}),
            delays=self.delays.relabelled(periods | without_cells),
            values=self.values.relabelled({**periods, **moves}),
        )

    def without_unused_names(self) -> "Summary":
        used = {axis: np.zeros(len(names), bool) for axis, names in self.names.items()}
        for axis, flags in used.items():
            by_cell = [self.cells, self.values]
            for ledger in by_cell if axis is Axis.CELL else [*by_cell, self.cohorts, self.delays]:
                flags[ledger[axis]] = True
        names = {
            axis: tuple(self.names[axis][index] for index in np.flatnonzero(flags))
            for axis, flags in used.items()
        }
        moves = {axis: np.cumsum(flags) - flags for axis, flags in used.items()}
        return self.relabelled(self.now_ms, names, moves)

    def totals(self, slice_name: str | None = None) -> dict[str, ArmTotals]:
        """Exact lifetime totals of each arm, in one slice or in all."""
        arms, counts = self.cohorts[Axis.ARM], self.cohorts.counts
        if slice_name is not None:
            counts = counts * (self.cohorts[Axis.DETAIL] == SLICES.index(slice_name))[:, None]
        sums = Ledger.of(arms, *counts.T)
        return {
            self.names[Axis.ARM][arm]: ArmTotals(
                *[*row[:MINUTES], (row[VALUE_HIGH] << VALUE_LOW_BITS) + row[VALUE_LOW]]
            )
            for arm, row in zip(sums.keys.tolist(), sums.counts.tolist(), strict=True)
        }
