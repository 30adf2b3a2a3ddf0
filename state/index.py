"""Where each id's row is, in 13 to 17 bytes of memory a row.

An open-addressing table of 32-bit tags. Ids share tags, so the caller confirms every match.
"""

from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from state.columns import Ints

Tags = NDArray[np.uint32]
Slots = NDArray[Any]

# A tag and a 48-bit location. Tag 0 marks an empty slot.
_SLOT = np.dtype([("tag", "<u4"), ("low", "<u4"), ("high", "<u2")])
_MIN_SLOTS = 1024
_FULLEST, _AFTER_RESIZE, _EMPTIEST = 0.8, 0.6, 0.2
_RESIZE_PIECE = 1 << 18


def tags_of(hashes: NDArray[np.uint64]) -> Tags:
    return np.maximum(hashes >> np.uint64(32), np.uint64(1)).astype(np.uint32)


@numba.njit(cache=True, inline="always")
def _home(slots: Slots, tag: int) -> int:
    return np.int64((np.uint64(tag) * np.uint64(len(slots))) >> np.uint64(32))  # type: ignore[return-value]


@numba.njit(cache=True, inline="always")
def _after(slots: Slots, slot: int) -> int:
    return slot + 1 if slot + 1 < len(slots) else 0


@numba.njit(cache=True, inline="always")
def _location(slots: Slots, slot: int) -> int:
    return np.int64(slots[slot]["low"]) | np.int64(slots[slot]["high"]) << 32  # type: ignore[return-value]


@numba.njit(cache=True, nogil=True)
def _find(slots: Slots, tags: Tags) -> tuple[Ints, Ints]:
    # A loop with no branch lets the processor overlap its cache misses.
    at_home = np.empty(len(tags), np.uint32)
    for row in range(len(tags)):
        at_home[row] = slots[_home(slots, tags[row])]["tag"]
    rows, locations = [], []
    for row in range(len(tags)):
        slot = _home(slots, tags[row])
        while at_home[row] and slots[slot]["tag"]:
            if slots[slot]["tag"] == tags[row]:
                rows.append(row)
                locations.append(_location(slots, slot))
            slot = _after(slots, slot)
    return np.array(rows, np.int64), np.array(locations, np.int64)


@numba.njit(cache=True, nogil=True)
def _insert(slots: Slots, tags: Tags, locations: Ints) -> None:
    for row in range(len(tags)):
        slot = _home(slots, tags[row])
        while slots[slot]["tag"]:
            slot = _after(slots, slot)
        slots[slot]["tag"] = tags[row]
        slots[slot]["low"] = locations[row] & 0xFFFFFFFF
        slots[slot]["high"] = locations[row] >> 32


@numba.njit(cache=True, nogil=True)
def _remove(slots: Slots, tags: Tags, locations: Ints) -> NDArray[np.bool_]:
    removed = np.zeros(len(tags), np.bool_)
    for row in range(len(tags)):
        hole = _home(slots, tags[row])
        while slots[hole]["tag"] and _location(slots, hole) != locations[row]:
            hole = _after(slots, hole)
        if not slots[hole]["tag"]:
            continue
        removed[row] = True
        # Pull later entries back over the hole, so that no tombstones build up.
        slot = _after(slots, hole)
        while slots[slot]["tag"]:
            home = _home(slots, slots[slot]["tag"])
            stays = hole < home <= slot if hole < slot else home > hole or home <= slot
            if not stays:
                slots[hole] = slots[slot]
                hole = slot
            slot = _after(slots, slot)
        slots[hole]["tag"] = 0
    return removed


class HashIndex:
    def __init__(self) -> None:
        self._slots = np.zeros(_MIN_SLOTS, _SLOT)
        self._count = 0

    def __len__(self) -> int:
        return self._count

    @property
    def nbytes(self) -> int:
        return self._slots.nbytes

    def find(self, tags: Tags) -> tuple[Ints, Ints]:
        """Every match, as a place in `tags` and a location."""
        return _find(self._slots, tags)

    def insert(self, tags: Tags, locations: Ints) -> None:
        self.reserve(len(tags))
        _insert(self._slots, tags, locations)
        self._count += len(tags)

    def remove(self, tags: Tags, locations: Ints) -> NDArray[np.bool_]:
        """Returns which of the entries were there."""
        removed = _remove(self._slots, tags, locations)
        self._count -= int(removed.sum())
        return removed

    def reserve(self, more: int) -> None:
        if self._count + more > _FULLEST * len(self._slots):
            self._resize(self._count + more)

    def shrink(self) -> None:
        if len(self._slots) > _MIN_SLOTS and self._count < _EMPTIEST * len(self._slots):
            self._resize(self._count)

    def _resize(self, count: int) -> None:
        old, self._slots = self._slots, np.zeros(max(int(count / _AFTER_RESIZE), _MIN_SLOTS), _SLOT)
        # Both tables are in tag order, and zeroed pages cost nothing until they are written.
        # So the old one is freed as the new one fills, and memory never holds both.
        while len(old):
            start = max(len(old) - _RESIZE_PIECE, 0)
            piece = old[start:][old["tag"][start:] != 0]
            locations = piece["low"].astype(np.int64) | piece["high"].astype(np.int64) << 32
            _insert(self._slots, np.ascontiguousarray(piece["tag"]), locations)
            old.resize(start, refcheck=False)
