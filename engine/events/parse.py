"""Parses each record alone, so that its fate never depends on its batch."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from engine.events import schema

MAX_REASON = 300
# A piece's objects are made, read and freed within the processor's cache.
PIECE = 2_000

_STRINGS_AND_SCALARS = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[^\[\]{}"]++', re.DOTALL)
# Captures only the surrogates that lack their other half.
_ESCAPES = re.compile(rb"\\(?:ud[89ab]..\\ud[c-f]..|(ud[89a-f])|.)", re.IGNORECASE)


class Reject(NamedTuple):
    position: int
    reason: str


class Parsed(NamedTuple):
    records: list[Any]
    positions: Sequence[int]  # of each, among the values
    rejects: list[Reject]


def parse_json(parse: Callable[[Any], Any], values: Sequence[bytes | None]) -> Iterator[Parsed]:
    def careful(value: bytes | None) -> Any:
        return parse(_shallow(value))

    for start in range(0, len(values), PIECE):
        piece = values[start : start + PIECE]
        parsed = _parse_piece(parse if _plainly_within_limits(piece) else careful, piece, start)
        yield parsed._replace(
            rejects=[_clarified(it, piece[it.position - start]) for it in parsed.rejects]
        )


def parse_each(parse: Callable[[Any], Any], values: Sequence[bytes | None]) -> Iterator[Parsed]:
    """`parse` refuses a value by raising ValueError."""
    for start in range(0, len(values), PIECE):
        yield _parse_piece(parse, values[start : start + PIECE], start)


def _parse_piece(parse: Callable[[Any], Any], values: Sequence[bytes | None], start: int) -> Parsed:
    records: list[Any] = []
    rejects: list[Reject] = []
    parsing = map(parse, values)
    while (done := len(records) + len(rejects)) < len(values):
        try:
            records.extend(parsing)
        except ValueError as error:
            done = len(records) + len(rejects)
            rejects.append(Reject(start + done, str(error)[:MAX_REASON]))
    positions: Sequence[int] = range(start, start + done)
    if rejects:
        positions = sorted(set(positions).difference(position for position, _ in rejects))
    return Parsed(records, positions, rejects)


def _clarified(reject: Reject, value: bytes | None) -> Reject:
    """The parser's own words for half an emoji speak of truncated input."""
    if value and b"\\u" in value and any(_ESCAPES.findall(value)):
        return reject._replace(reason="a text has half of a surrogate pair; was an emoji cut?")
    return reject


def within_size(value: bytes | None) -> bytes:
    if not value:
        raise ValueError("the record is empty" if value == b"" else "the record is a tombstone")
    if len(value) > schema.MAX_EVENT_BYTES:
        raise ValueError(f"{len(value):,} bytes; the limit is {schema.MAX_EVENT_BYTES:,}")
    return value


def _plainly_within_limits(values: Any) -> bool:
    if not all(values):
        return False
    longest = max(map(len, values))
    if longest <= 2 * schema.MAX_DEPTH or longest > schema.MAX_EVENT_BYTES:
        return longest <= schema.MAX_EVENT_BYTES
    # `[` and `{` differ in one bit.
    opening = np.flatnonzero(np.frombuffer(b"".join(values), np.uint8) | 0x20 == ord("{"))
    ends = np.cumsum([0, *map(len, values)])
    return np.diff(np.searchsorted(opening, ends)).max() <= schema.MAX_DEPTH


def _shallow(value: bytes | None) -> bytes:
    value = within_size(value)
    if value.count(b"[") + value.count(b"{") > schema.MAX_DEPTH:
        steps = (1 if byte in b"[{" else -1 for byte in _STRINGS_AND_SCALARS.sub(b"", value))
        if max(accumulate(steps), default=0) > schema.MAX_DEPTH:
            raise ValueError(f"nested deeper than {schema.MAX_DEPTH} levels")
    return value
