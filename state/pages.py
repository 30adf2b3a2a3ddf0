"""Rows in small table values, so that reading one costs a few microseconds.

A page is a pack of up to 128 rows. A row's location is its page's number times 128, plus its place.
"""

import struct
from collections.abc import Iterable
from itertools import pairwise

import numba
import numpy as np

from state.columns import Bytes, Ints, as_bytes, offsets_of
from state.errors import StateError
from state.packing import Cells, pack, row_counts, unpack
from state.table import Table

PAGE_ENTRIES = 128
# A page closes once its texts are this large, so they exceed this by one row at most.
PAGE_BYTES = 1 << 16

_number = struct.Struct(">Q").pack


@numba.njit(cache=True, nogil=True)
def _lay_out(lengths: Ints, first_page: int) -> tuple[Ints, Ints]:
    """The location of each row, in new pages from `first_page` on, and the cuts between pages."""
    locations, cuts = np.empty(len(lengths), np.int64), []
    page, place, size = first_page - 1, PAGE_ENTRIES, 0
    for row in range(len(lengths)):
        if place == PAGE_ENTRIES or size >= PAGE_BYTES:
            page, place, size = page + 1, 0, 0
            cuts.append(row)
        locations[row] = page * PAGE_ENTRIES + place
        place += 1
        size += lengths[row]
    cuts.append(len(lengths))
    return locations, np.array(cuts)


class Pages:
    def __init__(self, table: Table, prefix: bytes = b"") -> None:
        self._table = table
        self._prefix = prefix + b"p"

    def write(self, cells: Cells, first_page: int) -> tuple[range, Ints]:
        """The pages that it took, and each row's location."""
        locations, cuts = _lay_out(cells.text_bytes, first_page)
        bounds, packed = pack(cells, cuts)
        data = packed.data
        for page, (start, end) in enumerate(pairwise(bounds.tolist()), first_page):
            self._table.put(self._prefix + _number(page), bytes(data[start:end]))
        return range(first_page, first_page + len(cuts) - 1), locations

    def read(self, locations: Ints, fields: int, texts: int) -> Cells:
        pages, which = np.unique(locations // PAGE_ENTRIES, return_inverse=True)
        data, starts = self._load(pages.tolist())
        places = locations % PAGE_ENTRIES
        return unpack(data, starts[which], places, np.ones_like(places), fields, texts)

    def read_all(self, pages: range, fields: int, texts: int) -> tuple[Ints, Cells]:
        """The location of every row in the pages, and the rows."""
        data, starts = self._load(pages)
        counts = row_counts(data, starts)
        shifts = np.array(pages) * PAGE_ENTRIES - offsets_of(counts)[:-1]
        locations = np.arange(counts.sum()) + np.repeat(shifts, counts)
        return locations, unpack(data, starts, np.zeros_like(counts), counts, fields, texts)

    def delete(self, pages: range) -> None:
        for page in pages:
            self._table.delete(self._prefix + _number(page))

    def _load(self, pages: Iterable[int]) -> tuple[Bytes, Ints]:
        values = self._table.get_many([self._prefix + _number(page) for page in pages])
        found = [value for value in values if value is not None]
        if len(found) < len(values):
            raise StateError(
                f"{self._table.path} lacks a page of pending decisions, so its changelog has lost "
                "records. Counts would be wrong: see 'A changelog is missing' in docs/failures.md."
            )
        return as_bytes(b"".join(found)), offsets_of(np.array(list(map(len, found))))[:-1]
