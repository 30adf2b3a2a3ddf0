"""A sparse table of integer counts, keyed by several small indexes packed in one integer."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum

import numpy as np
from numba import njit

from policies.arrays import Flags, Ints


class Axis(Enum):
    """A part of the key, as its lowest bit and its number of bits."""

    TIME = (47, 10)
    CELL = (31, 16)
    ARM = (17, 14)
    GROUP = (10, 7)
    DETAIL = (0, 10)

    def pack(self, index: Ints) -> Ints:
        return index.astype(np.int64, copy=False) << self.value[0]

    def unpack(self, keys: Ints) -> Ints:
        return (keys >> self.value[0]) & ((1 << self.value[1]) - 1)


@dataclass(frozen=True, eq=False)
class Ledger:
    """Rising distinct keys, each with a row of counts that are not all zero."""

    keys: Ints
    counts: Ints

    @classmethod
    def empty(cls, width: int) -> "Ledger":
        return cls(np.zeros(0, np.int64), np.zeros((0, width), np.int64))

    @classmethod
    def of(cls, keys: Ints, *columns: Ints) -> "Ledger":
        """Sums rows that come in any order."""
        distinct, counts = _sum_by_hash(keys, np.stack(columns, axis=1, dtype=np.int64))
        return cls(*_sum_runs(distinct, counts, np.argsort(distinct)))

    def __add__(self, other: "Ledger") -> "Ledger":
        """The narrower of the two adds to the first columns."""
        if not len(other.keys) and other.counts.shape[1] <= self.counts.shape[1]:
            return self
        return Ledger(*_merge(self.keys, self.counts, other.keys, other.counts))

    def __getitem__(self, axis: Axis) -> Ints:
        return axis.unpack(self.keys)

    def where(self, rows: Flags) -> "Ledger":
        return Ledger(self.keys[rows], self.counts[rows])

    def without_zeros(self) -> "Ledger":
        return self.where(np.count_nonzero(self.counts, axis=1) > 0)

    def relabelled(self, new_indexes: Mapping[Axis, Ints]) -> "Ledger":
        """Moves each index of these axes to its new one, and sums the rows that meet."""
        keys = self.keys
        for axis, new in new_indexes.items():
            moves = new - np.arange(len(new))
            if moves.any():
                keys = keys + axis.pack(moves)[axis.unpack(keys)]
        if keys is self.keys:
            return self
        # The keys are still in long rising runs, which the stable sort merely merges.
        return Ledger(*_sum_runs(keys, self.counts, np.argsort(keys, kind="stable")))


@njit(cache=True, nogil=True)
def _sum_by_hash(keys: Ints, rows: Ints) -> tuple[Ints, Ints]:
    bits = 4
    while 1 << bits < 2 * len(keys):
        bits += 1
    slots = np.full(1 << bits, -1, np.int32)
    mask = len(slots) - 1
    distinct, sums, size = np.empty_like(keys), np.zeros_like(rows), 0
    for row, key in enumerate(keys):
        slot = ((key ^ (key >> 29)) * 0x2545F4914F6CDD1D >> (64 - bits)) & mask
        while slots[slot] >= 0 and distinct[slots[slot]] != key:
            slot = (slot + 1) & mask
        if slots[slot] < 0:
            slots[slot], distinct[size] = size, key
            size += 1
        for column in range(rows.shape[1]):
            sums[slots[slot], column] += rows[row, column]
    return distinct[:size], sums[:size]


@njit(cache=True, nogil=True)
def _sum_runs(keys: Ints, rows: Ints, order: Ints) -> tuple[Ints, Ints]:
    distinct, sums, size = np.empty_like(keys), np.zeros_like(rows), 0
    for place, row in enumerate(order):
        used = 0
        for column in range(rows.shape[1]):
            sums[size, column] += rows[row, column]
            used |= sums[size, column]
        if used and (place + 1 == len(order) or keys[order[place + 1]] != keys[row]):
            distinct[size] = keys[row]
            size += 1
    return distinct[:size], sums[:size]


@njit(cache=True, nogil=True)
def _merge(keys: Ints, rows: Ints, more_keys: Ints, more_rows: Ints) -> tuple[Ints, Ints]:
    merged = np.empty(len(keys) + len(more_keys), np.int64)
    sums = np.empty((len(merged), max(rows.shape[1], more_rows.shape[1])), np.int64)
    left = right = size = 0
    while left < len(keys) or right < len(more_keys):
        take_left = right == len(more_keys) or (left < len(keys) and keys[left] <= more_keys[right])
        merged[size] = keys[left] if take_left else more_keys[right]
        take_right = right < len(more_keys) and more_keys[right] == merged[size]
        used = 0
        for column in range(sums.shape[1]):
            total = rows[left, column] if take_left and column < rows.shape[1] else 0
            if take_right and column < more_rows.shape[1]:
                total += more_rows[right, column]
            sums[size, column] = total
            used |= total
        left += take_left
        right += take_right
        size += used != 0
    return merged[:size], sums[:size]
