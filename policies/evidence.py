"""The tallies of a campaign's applied arms, by period, context and arm."""

from dataclasses import dataclass

import numpy as np
from numba import njit

from policies.arrays import Floats, Ints
from policies.contexts import Contexts, find_contexts
from policies.settings import Goal, ModelSettings
from policies.tallies.ledger import Axis, Ledger
from policies.tallies.summary import (
    CLICK_CONVERSIONS,
    CLICKS,
    IMPRESSIONS,
    VIEW_CONVERSIONS,
    Summary,
)


def outcome_kinds(goal: Goal) -> tuple[int, ...]:
    return (CLICKS,) if goal == "clicks" else (CLICK_CONVERSIONS, VIEW_CONVERSIONS)


@dataclass(frozen=True)
class Amounts:
    """A sparse periods × contexts × arms table, whose entries may repeat."""

    shape: tuple[int, int, int]
    period_arm: Ints
    context_arm: Ints
    amounts: Floats

    def by_context(self, weights: Floats) -> Floats:
        """Contexts × arms, with each period and arm weighted."""
        return self._sum(self.context_arm, self.shape[1], self.period_arm, self.shape[0], weights)

    def by_period(self, weights: Floats | float = 1.0) -> Floats:
        """Periods × arms, with each context and arm weighted."""
        return self._sum(self.period_arm, self.shape[0], self.context_arm, self.shape[1], weights)

    def _sum(self, to: Ints, rows: int, by: Ints, by_rows: int, weights: Floats | float) -> Floats:
        arms = self.shape[2]
        spread = np.empty((by_rows, arms))
        spread[:] = weights
        return _weighted_sums(to, by, self.amounts, spread.ravel(), rows * arms).reshape(rows, arms)


class Evidence:
    def __init__(self, summary: Summary, settings: ModelSettings) -> None:
        self.summary = summary
        self.arms = len(settings.arms)
        place = {name: index for index, name in enumerate(settings.arms)}
        self.arm_of = np.array([place.get(name, -1) for name in summary.names[Axis.ARM]], np.int64)
        """The index of each tallied arm among the applied ones, or -1."""
        self.period_starts = summary.period_starts

        cells, kinds = summary.names[Axis.CELL], outcome_kinds(settings.goal)
        by_cell = np.arange(len(cells))
        shape = (len(self.period_starts), len(cells), self.arms)
        # Only bins that have to be found, and too many contexts, need the counts by cell.
        ones = np.ones((shape[0], self.arms))
        impressions = self._counts(summary.cells, (IMPRESSIONS,), by_cell, shape)
        outcomes = self._counts(summary.cells, kinds, by_cell, shape)
        self.contexts: Contexts = find_contexts(
            cells, settings.context, impressions.by_context(ones), outcomes.by_context(ones)
        )
        self.shape = (shape[0], len(self.contexts), self.arms)
        moved = (self.contexts.of_cell[:, None] * self.arms + np.arange(self.arms)).ravel()
        moved = moved.astype(np.int32)
        self.impressions, self.outcomes = (
            Amounts(self.shape, it.period_arm, moved[it.context_arm], it.amounts)
            for it in (impressions, outcomes)
        )

    def clicks(self) -> Amounts:
        return self._counts(self.summary.cells, (CLICKS,), self.contexts.of_cell, self.shape)

    def place(self, ledger: Ledger, amounts: Floats) -> Amounts:
        """One amount for each row of a ledger that is keyed by period, cell and arm."""
        return self._place(ledger.keys, amounts, self.contexts.of_cell, self.shape)

    def _counts(
        self, ledger: Ledger, columns: tuple[int, ...], of_cell: Ints, shape: tuple[int, int, int]
    ) -> Amounts:
        amounts = ledger.counts[:, columns[0]].astype(np.float64)
        for column in columns[1:]:
            amounts += ledger.counts[:, column]
        return self._place(ledger.keys, amounts, of_cell, shape)

    def _place(
        self, keys: Ints, amounts: Floats, of_cell: Ints, shape: tuple[int, int, int]
    ) -> Amounts:
        axes = (Axis.TIME.value, Axis.CELL.value, Axis.ARM.value)
        return Amounts(shape, *_locate(keys, amounts, of_cell, self.arm_of, self.arms, axes))


@njit(cache=True, nogil=True)
def _locate(
    keys: Ints,
    amounts: Floats,
    of_cell: Ints,
    arm_of: Ints,
    arms: int,
    axes: tuple[tuple[int, int], ...],
) -> tuple[Ints, Ints, Floats]:
    """Unpacks the keys in one pass, and leaves out zeros and arms that are not applied."""
    (time_at, _), (cell_at, cell_bits), (arm_at, arm_bits) = axes
    period_arm, context_arm = np.empty(len(keys), np.int32), np.empty(len(keys), np.int32)
    kept, size = np.empty(len(keys)), 0
    for row, key in enumerate(keys):
        arm = arm_of[(key >> arm_at) & ((1 << arm_bits) - 1)]
        period_arm[size] = (key >> time_at) * arms + arm
        context_arm[size] = of_cell[(key >> cell_at) & ((1 << cell_bits) - 1)] * arms + arm
        kept[size] = amounts[row]
        size += (arm >= 0) & (amounts[row] != 0)
    return period_arm[:size], context_arm[:size], kept[:size]


@njit(cache=True, nogil=True)
def _weighted_sums(to: Ints, by: Ints, amounts: Floats, weights: Floats, size: int) -> Floats:
    sums = np.zeros(size)
    for row in range(len(to)):
        sums[to[row]] += amounts[row] * weights[by[row]]
    return sums
