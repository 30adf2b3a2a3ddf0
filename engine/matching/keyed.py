"""Small objects by key, which expire."""

from collections.abc import Mapping, Sequence
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from engine.attribution.shelving import Shelving
from engine.matching.keys import key_column
from engine.matching.notes import KEYED_SCHEMA, keyed_rows, read_keyed
from state.columns import Ints
from state.segments import Segment, SegmentStore
from state.table import Table

T = TypeVar("T")


class Stay(NamedTuple):
    from_ts: int
    lifetime_ms: int
    waiting: bool = False


class Keyed(Generic[T]):
    def __init__(self, table: Table, prefix: bytes, type_: type[T], min_stay_ms: int) -> None:
        self.shelving = Shelving(SegmentStore(table, KEYED_SCHEMA, prefix), min_stay_ms)
        self._store = self.shelving.store
        self._type = type_

    def get(self, keys: Ints | Sequence[int]) -> dict[int, T]:
        """The keys must be distinct."""
        return dict(read_keyed(self._store.find(key_column(keys)).rows, self._type))

    def put(self, entries: Mapping[int, tuple[T, Stay]], now_ms: int) -> None:
        if not entries:
            return
        rows = keyed_rows((key, value) for key, (value, _) in entries.items())
        older = self._store.find(rows["id"], ["id"])
        not_before = np.zeros(len(rows), np.int64)
        not_before[older.places] = self._store.deadlines(older.locations)
        self._store.forget(older.rows["id"], older.locations)
        starts, lifetimes, waiting = np.array([stay for _, stay in entries.values()]).T
        self.shelving.put(rows, starts, lifetimes, now_ms, not_before=not_before, waiting=waiting)

    def drop(self, segment: Segment) -> dict[int, T]:
        return dict(read_keyed(self._store.drop(segment), self._type))
