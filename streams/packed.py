"""Many small values, kept in a few blocks of bytes until they are read.

A batch's values as objects would outgrow the processor's cache, and each would be fetched from
memory again to be measured, parsed and freed.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import chain
from operator import sub
from typing import overload

import msgspec

Value = bytes | None


class Packed(Sequence[Value]):
    def __init__(self) -> None:
        self.nbytes = 0
        self._blocks: list[bytes] = []
        self._starts = [0]
        self._opened: tuple[int, list[Value]] = -1, []

    def add(self, values: Sequence[Value]) -> None:
        if isinstance(values, Packed):
            for block, count in values.blocks():
                self._add_block(block, count)
        elif values:
            self._add_block(msgspec.msgpack.encode(values), len(values))

    def blocks(self) -> Iterator[tuple[bytes, int]]:
        """Each is a MessagePack array, of so many values."""
        return zip(self._blocks, map(sub, self._starts[1:], self._starts), strict=True)

    def _add_block(self, block: bytes, count: int) -> None:
        self._blocks.append(block)
        self._starts.append(len(self) + count)
        self.nbytes += len(block)

    def __len__(self) -> int:
        return self._starts[-1]

    def __iter__(self) -> Iterator[Value]:
        return chain.from_iterable(map(msgspec.msgpack.decode, self._blocks))

    @overload
    def __getitem__(self, place: int) -> Value: ...
    @overload
    def __getitem__(self, place: slice) -> list[Value]: ...
    def __getitem__(self, place: int | slice) -> Value | list[Value]:
        if not isinstance(place, slice):
            first, values = self._open(range(len(self))[place])
            return values[place % len(self) - first]
        wanted = range(len(self))[place]
        if wanted.step != 1:
            return list(self)[place]
        found: list[Value] = []
        while (start := wanted.start + len(found)) < wanted.stop:
            first, values = self._open(start)
            found += values[start - first : wanted.stop - first]
        return found

    def _open(self, place: int) -> tuple[int, list[Value]]:
        """The block that holds a place: where it starts, and its values."""
        first, values = self._opened
        if not first <= place < first + len(values):
            block = bisect_right(self._starts, place) - 1
            self._opened = self._starts[block], msgspec.msgpack.decode(self._blocks[block])
        return self._opened
