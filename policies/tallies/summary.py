"""The tables in which a campaign's tally rows end."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from policies.arrays import Ints
from policies.settings import MINUTE_MS, Span
from policies.tallies.grids import bucket_of, cohort_starts, period_starts
from policies.tallies.ledger import Axis, Ledger
from policies.tallies.sample import Sample

SLICES = ("", "explore", "policy", "control", "fallback")
OTHERS = ""
"""The name under which arms, or groups, beyond their limit are counted together."""

# The columns of `cells`, which are also the first of `cohorts`.
IMPRESSIONS, CLICKS, CLICK_CONVERSIONS, VIEW_CONVERSIONS = range(4)
MINUTES, VALUE_HIGH, VALUE_LOW, COST_HIGH, COST_LOW = range(4, 9)
LOW_BITS = 24
"""Money is summed in two halves, since one 64-bit total of millionths could overflow."""

LEDGER_WIDTHS = {"cohorts": 9, "cells": 4, "delays": 3, "values": 3, "costs": 2}


@dataclass(frozen=True)
class ArmTotals:
    impressions: int = 0
    clicks: int = 0
    click_conversions: int = 0
    view_conversions: int = 0
    value_micros: int = 0
    cost_micros: int = 0

    @property
    def conversions(self) -> int:
        return self.click_conversions + self.view_conversions


@dataclass(frozen=True, eq=False)
class Summary:
    """Sorted names for the cell, arm and group axes, and five ledgers.

    | ledger | keyed by arm, group and | counts |
    | cohorts | cohort, slice | impressions, outcomes, the sum of their minutes, value, cost |
    | cells | period, cell | impressions, outcomes |
    | delays | period, kind of outcome and delay bin | outcomes, Σ place, Σ place² |
    | values | period, cell, octave | conversions, Σ size, Σ size² |
    | costs | period, cell | cost |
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
    costs: Ledger = field(default=Ledger.empty(LEDGER_WIDTHS["costs"]))
    fences: tuple[int, ...] = ()
    """Times across which no buckets merge."""
    sample: Sample | None = None

    @property
    def period_starts(self) -> Ints:
        return period_starts(self.now_ms, self.fences)

    @property
    def cohort_starts(self) -> Ints:
        return cohort_starts(self.now_ms, self.fences)

    def enclosing(self, span: Span) -> Span:
        """The shortest span around this one whose counts can be told from all others."""
        starts, periods = self.period_starts, self.cells[Axis.TIME]
        ends = np.append(starts[1:], starts[-1] + MINUTE_MS)

        def widened(time_ms: int, bounds: Ints) -> int:
            period = bucket_of(np.array(time_ms), starts)
            inside = starts[period] < time_ms < ends[period]
            return int(bounds[period]) if inside and period in periods else time_ms

        return Span(
            widened(span.from_ms // MINUTE_MS * MINUTE_MS, starts),
            widened(-(-span.until_ms // MINUTE_MS) * MINUTE_MS, ends),
        )

    def fenced(self, spans: Collection[Span]) -> "Summary":
        """From here on, these spans are kept as far apart from the rest as they still are."""
        fences = tuple(sorted({time_ms for span in spans for time_ms in self.enclosing(span)}))
        if fences == self.fences:
            return self
        return self._moved_to(replace(self, fences=fences), {})

    def relabelled(
        self, now_ms: int, names: Mapping[Axis, tuple[str, ...]], moves: Mapping[Axis, Ints]
    ) -> "Summary":
        """The same counts on the time buckets of `now_ms`, with each old name's index moved."""
        return self._moved_to(replace(self, now_ms=now_ms, names=names), moves)

    def _moved_to(self, frame: "Summary", moves: Mapping[Axis, Ints]) -> "Summary":
        periods = {Axis.TIME: bucket_of(self.period_starts, frame.period_starts)}
        cohorts = {Axis.TIME: bucket_of(self.cohort_starts, frame.cohort_starts)}
        without_cells = {axis: move for axis, move in moves.items() if axis is not Axis.CELL}
        return replace(
            frame,
            cohorts=self.cohorts.relabelled(cohorts | without_cells),
            cells=self.cells.relabelled({**periods, **moves}),
            delays=self.delays.relabelled(periods | without_cells),
            values=self.values.relabelled({**periods, **moves}),
            costs=self.costs.relabelled({**periods, **moves}),
        )

    def without_unused_names(self) -> "Summary":
        used = {axis: np.zeros(len(names), bool) for axis, names in self.names.items()}
        for axis, flags in used.items():
            by_cell = [self.cells, self.values, self.costs]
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
                *[
                    *row[:MINUTES],
                    (row[VALUE_HIGH] << LOW_BITS) + row[VALUE_LOW],
                    (row[COST_HIGH] << LOW_BITS) + row[COST_LOW],
                ]
            )
            for arm, row in zip(sums.keys.tolist(), sums.counts.tolist(), strict=True)
        }
