"""Whole tallies in a table, in pages that each fit a changelog record."""

import struct
from typing import Generic, TypeVar

import msgspec

from engine.experiments.measures import Measures
from policies.tallies import Tallies
from state.errors import StateError
from state.table import Table

PAGE_BYTES = 500_000

Sums = TypeVar("Sums", Tallies, Measures)


class Head(msgspec.Struct):
    size: int = 0
    through: int = 0  # the last journal entry that it includes


def pages_of(data: bytes) -> list[bytes]:
    return [data[start : start + PAGE_BYTES] for start in range(0, len(data), PAGE_BYTES)]


class Snapshots(Generic[Sums]):
    def __init__(self, table: Table, prefix: bytes, kind: type[Sums]) -> None:
        self._kind: type[Sums] = kind
        self._table = table
        self._prefix = prefix
        self.heads = {
            name.decode(): msgspec.json.decode(raw, type=Head)
            for name, raw in table.scan(prefix + b"h")
        }

    def load(self, name: str) -> Sums:
        pages = self._table.get_many(self._page_keys(name))
        try:
            return self._kind.from_bytes(b"".join(page or b"" for page in pages))
        except ValueError as error:
            raise StateError(f"the tallies of {name!r} cannot be read: {error}") from error

    def save(self, name: str, data: bytes, through: int = 0) -> None:
        for key in self._page_keys(name):
            self._table.delete(key)
        self.heads[name] = Head(len(data), through)
        self._table.put(self._prefix + b"h" + name.encode(), msgspec.json.encode(self.heads[name]))
        for key, page in zip(self._page_keys(name), pages_of(data), strict=True):
            self._table.put(key, page)

    def _page_keys(self, name: str) -> list[bytes]:
        count = -(-self.heads.get(name, Head()).size // PAGE_BYTES)
        return [self._prefix + struct.pack(">cI", b"p", n) + name.encode() for n in range(count)]
