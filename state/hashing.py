"""Hashes of whole columns. Routing and stored keys rest on `hash_texts`: it must never change."""

import numba
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from state.columns import Bytes, Ints, parts

Hashes = NDArray[np.uint64]


@numba.njit(cache=True, inline="always")
def _mix(state: np.uint64) -> np.uint64:
    # SplitMix64's finaliser: every bit of the result depends on every bit of the state.
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


@numba.njit(cache=True, nogil=True)
def _hash_each(offsets: Ints, data: Bytes) -> Hashes:
    """Mixes in the length, each eight bytes as a little-endian word, and then the rest."""
    hashes = np.empty(len(offsets) - 1, np.uint64)
    for row in range(len(hashes)):
        at, end = np.uint64(offsets[row]), np.uint64(offsets[row + 1])
        state = (end - at + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
        while at + np.uint64(8) <= end:
            state, at = _mix(state ^ _word(data, at, 8)), at + np.uint64(8)
        hashes[row] = _mix(state ^ _word(data, at, np.int64(end - at)))
    return hashes


@numba.njit(cache=True, inline="always")
def _word(data: Bytes, at: np.uint64, size: int) -> np.uint64:
    word = np.uint64(0)
    for byte in range(size):
        word |= np.uint64(data[at + np.uint64(byte)]) << np.uint64(8 * byte)
    return word


def hash_texts(column: pa.Array) -> Hashes:
    return _hash_each(*parts(column))


def lanes_of(column: pa.Array, lanes: int) -> NDArray[np.uint16]:
    """Spreads texts over lanes by the low half of their hash; the index uses the high half."""
    return (hash_texts(column).astype(np.uint32) % np.uint32(lanes)).astype(np.uint16)


@numba.njit(cache=True, nogil=True)
def group_by_key(keys: Ints) -> tuple[Ints, Ints]:
    """Groups the equal columns of `keys`: each group's first place, and each place's group."""
    fields, count = keys.shape
    hashes = np.zeros(count, np.uint64)
    for field in range(fields):
        for row in range(count):
            hashes[row] = hashes[row] * np.uint64(0x9E3779B97F4A7C15) + np.uint64(keys[field, row])
    size = 2
    while size < 2 * count:
        size *= 2
    slots = np.full(size, -1, np.int32)
    firsts = np.empty(count, np.int64)
    group_of = np.empty(count, np.int64)
    groups = 0
    for row in range(count):
        slot = np.int64(_mix(hashes[row]) >> np.uint64(32)) & (size - 1)
        while slots[slot] >= 0:
            first = firsts[slots[slot]]
            same = hashes[first] == hashes[row]
            for field in range(fields if same else 0):
                same &= keys[field, first] == keys[field, row]
            if same:
                break
            slot = (slot + 1) & (size - 1)
        if slots[slot] < 0:
            slots[slot] = groups
            firsts[groups] = row
            groups += 1
        group_of[row] = slots[slot]
    return firsts[:groups], group_of
