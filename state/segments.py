"""Rows by id that expire, stored in segments: rows written together and dropped together.

Segments never change. A row is updated by writing it again in a later segment, and the index
points to its newest copy. That segment always outlives those with the older copies, so an old
copy can never come back when the index is rebuilt.
"""

import struct
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from state import columns
from state.columns import Ints
from state.flat import Flat, Selection
from state.hashing import hash_texts
from state.index import HashIndex, Tags, tags_of
from state.pages import Pages
from state.rows import Rows, page_of
from state.table import Table

# Segments of one size class and shelf are merged once there are this many.
MERGE_COUNT = 16
SIZE_CLASSES = (64, 1024)


class Shelf(NamedTuple):
    """Rows that may share a segment: their kind, and a time by which all of them are due."""

    kind: int
    deadline_ms: int


class Segment(msgspec.Struct, array_like=True):
    shelf: Shelf
    first_page: int
    first_row_page: int
    end_page: int
    rows: int
    newest_ms: int
    stored_ms: int

    @property
    def row_pages(self) -> range:
        return range(self.first_row_page, self.end_page)

    @property
    def size_class(self) -> int:
        return bisect_right(SIZE_CLASSES, self.rows)


class Share(NamedTuple):
    """Those of some rows that go on one shelf."""

    places: Ints
    shelf: Shelf
    newest_ms: int


class Found(NamedTuple):
    places: Ints  # among the ids asked for
    rows: pa.RecordBatch
    locations: Ints


_number = struct.Struct(">Q").pack


class SegmentStore:
    """The schema has a text or binary column `id`. Unless it is `unique`, rows are only added."""

    def __init__(
        self, table: Table, schema: pa.Schema, prefix: bytes = b"", *, unique: bool = True
    ) -> None:
        self._table = table
        self._prefix = prefix + b"s"
        self._unique = unique
        self._schema = schema
        self._pages = Pages(table, prefix)
        self._rows = Rows(self._pages, schema)
        self._index = HashIndex()
        self._first_pages: list[int] = []
        self._segments: dict[int, Segment] = {}
        self._shelves: dict[Shelf, dict[int, Segment]] = defaultdict(dict)
        self._live: dict[int, int] = {}
        self.live_by_kind: Counter[int] = Counter()
        self._next_page = 0
        self._stored_ms = 0

    def restore(self) -> None:
        segments = [
            msgspec.msgpack.decode(raw, type=Segment) for _, raw in self._table.scan(self._prefix)
        ]
        self._index.reserve(sum(segment.rows for segment in segments) * 3 // 4)
        for segment in segments:
            locations, rows = self._rows.read_all(segment.row_pages, ["id"])
            if self._unique:
                older = self.find(rows["id"], ["id"])
                self.forget(older.rows["id"], older.locations)
            self._register(segment, tags_of(hash_texts(rows["id"])), locations)

    def __len__(self) -> int:
        return len(self._index)

    def find(self, ids: pa.Array, names: Sequence[str] = ()) -> Found:
        places, locations = self._index.find(tags_of(hash_texts(ids)))
        if not len(places):
            return Found(places, columns.concat([], self._schema), locations)
        rows = self._rows.read(locations, names)
        same = pc.equal(rows["id"], ids.take(places)).to_numpy(zero_copy_only=False)
        return Found(places[same], rows.filter(same), locations[same])

    def count_at_most(self, ids: pa.Array) -> Ints:
        """How many rows each id has, or rarely more, without reading any."""
        return np.bincount(self._index.find(tags_of(hash_texts(ids)))[0], minlength=len(ids))

    def deadlines(self, locations: Ints) -> Ints:
        """When the segments of these rows are due. A row's next copy must not be due sooner."""
        segments = (self._segments[page] for page in self._segments_of(locations))
        return np.fromiter((segment.shelf.deadline_ms for segment in segments), np.int64)

    def forget(self, ids: pa.Array, locations: Ints) -> None:
        """Call this for rows that `add` is about to replace."""
        self._index.remove(tags_of(hash_texts(ids)), locations)
        for page in self._segments_of(locations):
            self._live[page] -= 1
            self.live_by_kind[self._segments[page].shelf.kind] -= 1

    def add(self, rows: pa.RecordBatch, shares: Iterable[Share], now_ms: int) -> None:
        flat, tags = Flat(rows), tags_of(hash_texts(rows["id"]))
        for share in shares:
            self._add(flat.select(share.places), tags[share.places], share, now_ms)

    def _add(self, rows: Selection, tags: Tags, share: Share, now_ms: int) -> None:
        written, (_, shelf, newest_ms) = self._rows.write(rows, self._next_page), share
        pages = (written.label_pages.start, written.row_pages.start, written.row_pages.stop)
        segment = Segment(shelf, *pages, len(tags), newest_ms, max(now_ms, self._stored_ms))
        self._table.put(self._prefix + _number(segment.first_page), msgspec.msgpack.encode(segment))
        self._register(segment, tags, written.locations)
        if segment.size_class < len(SIZE_CLASSES):
            peers = [s for s in self._shelves[shelf].values() if s.size_class == segment.size_class]
            if len(peers) >= MERGE_COUNT:
                merged = columns.concat([self.drop(peer) for peer in peers], self._schema)
                newest_ms = max(peer.newest_ms for peer in peers)
                self.add(merged, [Share(np.arange(len(merged)), shelf, newest_ms)], now_ms)

    def oldest_first(self, before_ms: int | None = None) -> Iterator[Segment]:
        """Segments in the only order in which they are safe to drop."""
        due = [s for s in self._shelves if before_ms is None or s.deadline_ms < before_ms]
        by_deadline: dict[int, list[Segment]] = defaultdict(list)
        for shelf in due:
            by_deadline[shelf.deadline_ms] += self._shelves[shelf].values()
        for deadline in sorted(by_deadline):
            yield from sorted(by_deadline[deadline], key=lambda segment: segment.first_page)

    def live_rows(self, segment: Segment) -> int:
        return self._live[segment.first_page]

    def drop(self, segment: Segment, names: Sequence[str] = ()) -> pa.RecordBatch:
        """Returns the rows that had no newer copy."""
        locations, rows = self._rows.read_all(segment.row_pages, names)
        live = self._index.remove(tags_of(hash_texts(rows["id"])), locations)
        self._index.shrink()
        page = segment.first_page
        self._pages.delete(range(page, segment.end_page))
        self._table.delete(self._prefix + _number(page))
        del self._first_pages[bisect_right(self._first_pages, page) - 1]
        self.live_by_kind[segment.shelf.kind] -= self._live.pop(page)
        del self._segments[page], self._shelves[segment.shelf][page]
        if not self._shelves[segment.shelf]:
            del self._shelves[segment.shelf]
        return rows.filter(live)

    def _register(self, segment: Segment, tags: Tags, locations: Ints) -> None:
        self._index.insert(tags, locations)
        page = segment.first_page
        self._first_pages.append(page)
        self._segments[page] = self._shelves[segment.shelf][page] = segment
        self._live[page] = segment.rows
        self.live_by_kind[segment.shelf.kind] += segment.rows
        self._next_page = segment.end_page
        self._stored_ms = segment.stored_ms

    def _segments_of(self, locations: Ints) -> list[int]:
        firsts = self._first_pages
        return [firsts[bisect_right(firsts, page) - 1] for page in page_of(locations).tolist()]
