"""Byte strings packed into small table values, so that reading one costs a few microseconds.

A page holds up to 128 entries: their count, the offset of each and of the end, then their bytes.
An entry's location is its page's number times 128, plus its place in the page.
"""

import struct
from collections.abc import Iterable

import numba
import numpy as np

from state.columns import Bytes, Ints, as_bytes, offsets_of
from state.errors import StateError
from state.table import Table

PAGE_ENTRIES = 128
# A page closes once it is this large, so it exceeds this by one entry at most.
PAGE_BYTES = 1 << 16

_number = struct.Struct(">Q").pack


@numba.njit(cache=True, nogil=True)
def lay_out(lengths: Ints, first_page: int) -> Ints:
    """The location of each entry, in new pages from `first_page` on."""
    locations = np.empty(len(lengths), np.int64)
    page, place, size = first_page, 0, 0
    for entry in range(len(lengths)):
        if place == PAGE_ENTRIES or size >= PAGE_BYTES:
            page, place, size = page + 1, 0, 0
        locations[entry] = page * PAGE_ENTRIES + place
        place += 1
        size += lengths[entry]
    return locations


@numba.njit(cache=True, inline="always")
def _word(data: Bytes, at: int) -> int:
    word = 0
    for byte in range(4):
        word |= np.int64(data[at + byte]) << 8 * byte  # type: ignore[assignment]
    return word


@numba.njit(cache=True, nogil=True)
def _spans(data: Bytes, page_starts: Ints, places: Ints) -> tuple[Ints, Ints]:
    starts, lengths = np.empty_like(places), np.empty_like(places)
    for entry in range(len(places)):
        page = page_starts[entry]
        offset = page + 4 + 4 * places[entry]
        starts[entry] = page + 4 * (_word(data, page) + 2) + _word(data, offset)
        lengths[entry] = _word(data, offset + 4) - _word(data, offset)
    return starts, lengths


class Pages:
    def __init__(self, table: Table, prefix: bytes = b"") -> None:
        self._table = table
        self._prefix = prefix + b"p"

    def write(self, locations: Ints, offsets: Ints, data: Bytes) -> range:
        """Stores entries where `lay_out` placed them, and returns their pages."""
        firsts = np.flatnonzero(locations % PAGE_ENTRIES == 0)
        counts = np.diff(firsts, append=len(locations))
        words = np.empty((len(firsts), PAGE_ENTRIES + 2), "<u4")
        words[:, 0] = counts
        entries = np.minimum(firsts[:, None] + np.arange(PAGE_ENTRIES + 1), len(locations))
        words[:, 1:] = offsets[entries] - offsets[firsts, None]
        first_page = int(locations[0]) // PAGE_ENTRIES
        pages = range(first_page, first_page + len(firsts))
        bounds = [*offsets[firsts].tolist(), int(offsets[-1])]
        body = data.data
        for place, count in enumerate(counts.tolist()):
            page = (words[place, : count + 2].data, body[bounds[place] : bounds[place + 1]])
            self._table.put(self._prefix + _number(pages[place]), b"".join(page))
        return pages

    def read(self, locations: Ints) -> tuple[Bytes, Ints, Ints]:
        """Bytes that hold the entries, with the start and length of each."""
        pages, which = np.unique(locations // PAGE_ENTRIES, return_inverse=True)
        data, starts = self._load(pages.tolist())
        starts, lengths = _spans(data, starts[which], locations % PAGE_ENTRIES)
        return data, starts, lengths

    def read_all(self, pages: range) -> tuple[Ints, tuple[Bytes, Ints, Ints]]:
        """The location of every entry in the pages, and what `read` gives for them."""
        data, starts = self._load(pages)
        counts = data[starts].astype(np.int64)
        places = np.arange(counts.sum()) - np.repeat(offsets_of(counts)[:-1], counts)
        locations = np.repeat(np.array(pages) * PAGE_ENTRIES, counts) + places
        starts, lengths = _spans(data, np.repeat(starts, counts), places)
        return locations, (data, starts, lengths)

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
