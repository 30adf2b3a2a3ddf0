"""Rows of integers and texts, packed so that a field takes only the bytes in which it varies.

A pack is its number of rows; each field's least value and width; each field's bytes above that
least value, lowest first; and then each text column. Those columns' lengths are the first fields.
"""

from typing import NamedTuple

import numba
import numpy as np

from state.columns import Bytes, Ints

_COUNT_BYTES, _BASE_BYTES = 4, 8


class Cells(NamedTuple):
    fields: Ints  # fields × rows
    starts: Ints  # text columns × rows: where each text is in `data`
    data: Bytes

    @property
    def text_bytes(self) -> Ints:
        return self.fields[: len(self.starts)].sum(0)


@numba.njit(cache=True, inline="always")
def _put(out: Bytes, at: int, number: int, size: int) -> int:
    for byte in range(size):
        out[at + byte] = number >> 8 * byte & 0xFF
    return at + size


@numba.njit(cache=True, inline="always")
def _get(data: Bytes, at: int, size: int) -> int:
    number = 0
    for byte in range(size):
        number |= np.int64(data[at + byte]) << 8 * byte  # type: ignore[assignment]
    return number


@numba.njit(cache=True, nogil=True)
def pack(cells: Cells, cuts: Ints) -> tuple[Ints, Bytes]:
    """A pack of the rows between each two cuts: where each begins, and their bytes."""
    fields, starts, data = cells
    head = _COUNT_BYTES + (_BASE_BYTES + 1) * len(fields)
    out = np.empty(head * len(cuts) + 8 * fields.size + fields[: len(starts)].sum(), np.uint8)
    bounds = np.zeros(len(cuts), np.int64)
    for number in range(len(cuts) - 1):
        first, end = cuts[number], cuts[number + 1]
        layout = _put(out, bounds[number], end - first, _COUNT_BYTES)
        at = bounds[number] + head
        for field in range(len(fields)):
            values = fields[field, first:end]
            least = most = values[0]
            for row in range(len(values)):
                least, most = min(least, values[row]), max(most, values[row])
            width = 0
            while width < 8 and (most - least) >> 8 * width:
                plane = out[at : at + len(values)]
                for row in range(len(values)):
                    plane[row] = (values[row] - least) >> 8 * width & 0xFF
                width, at = width + 1, at + len(values)
            layout = _put(out, _put(out, layout, least, _BASE_BYTES), width, 1)
        for column in range(len(starts)):
            for row in range(first, end):
                length = fields[column, row]
                if length:
                    text, room = data[starts[column, row] :], out[at:]
                    for byte in range(length):
                        room[byte] = text[byte]
                    at += length
        bounds[number + 1] = at
    return bounds, out[: bounds[-1]]


@numba.njit(cache=True, nogil=True)
def row_counts(data: Bytes, packs: Ints) -> Ints:
    return np.array([_get(data, at, _COUNT_BYTES) for at in packs], np.int64)


@numba.njit(cache=True, nogil=True)
def unpack(
    data: Bytes, packs: Ints, firsts: Ints, counts: Ints, field_count: int, text_count: int
) -> Cells:
    """From each pack, so many rows from its `first` on."""
    fields = np.empty((field_count, counts.sum()), np.int64)
    starts = np.empty((text_count, counts.sum()), np.int64)
    before, totals = np.empty(text_count, np.int64), np.empty(text_count, np.int64)
    done = 0
    for number in range(len(packs)):
        first, count, layout = firsts[number], counts[number], packs[number] + _COUNT_BYTES
        rows = _get(data, packs[number], _COUNT_BYTES)
        at = layout + (_BASE_BYTES + 1) * field_count
        for field in range(field_count):
            least, width = _get(data, layout, _BASE_BYTES), data[layout + _BASE_BYTES]
            layout += _BASE_BYTES + 1
            values = fields[field, done : done + count]
            values[:] = least
            if field < text_count:
                before[field], totals[field] = least * first, least * rows
            for shift in range(0, 8 * np.int64(width), 8):
                plane = data[at + first :]
                for row in range(count):
                    values[row] += np.int64(plane[row]) << shift
                if field < text_count:
                    before[field] += np.int64(data[at : at + first].sum()) << shift
                    totals[field] += np.int64(data[at : at + rows].sum()) << shift
                at += rows
        for column in range(text_count):
            start = at + before[column]
            for row in range(done, done + count):
                starts[column, row] = start
                start += fields[column, row]
            at += totals[column]
        done += count
    return Cells(fields, starts, data)
