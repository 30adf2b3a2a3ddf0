"""Parses each record alone, so that its fate never depends on its batch."""

import re
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from engine.events import schema

MAX_REASON = 300

_STRINGS_AND_SCALARS = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[^\[\]{}"]++', re.DOTALL)


class Reject(NamedTuple):
    position: int
    reason: str


class Parsed(NamedTuple):
    records: list[Any]
    positions: Sequence[int]  # of each, among the values
    rejects: list[Reject]


def parse_json(parse: Callable[[Any], Any], values: Sequence[bytes | None]) -> Parsed:
    sizes: Any = map(len, values)  # type: ignore[arg-type]
    try:
        if max(sizes, default=0) > 2 * schema.MAX_DEPTH:
            values = list(map(_shallow, values))
        return Parsed(list(map(parse, values)), range(len(values)), [])
    except (ValueError, TypeError, RecursionError):
        return parse_each(lambda value: parse(_shallow(value)), values)


def parse_each(parse: Callable[[Any], Any], values: Sequence[bytes | None]) -> Parsed:
    """`parse` refuses a value by raising ValueError."""
    records, positions, rejects = [], [], []
    for position, value in enumerate(values):
        try:
            records.append(parse(value))
            positions.append(position)
        except ValueError as error:
            rejects.append(Reject(position, str(error)[:MAX_REASON]))
    return Parsed(records, positions, rejects)


def within_size(value: bytes | None) -> bytes:
    if not value:
        raise ValueError("the record is empty" if value == b"" else "the record is a tombstone")
    if len(value) > schema.MAX_EVENT_BYTES:
        raise ValueError(f"{len(value):,} bytes; the limit is {schema.MAX_EVENT_BYTES:,}")
    return value


def _shallow(value: bytes | None) -> bytes:
    value = within_size(value)
    long = len(value) > 2 * schema.MAX_DEPTH
    if long and value.count(b"[") + value.count(b"{") > schema.MAX_DEPTH:
        steps = (1 if byte in b"[{" else -1 for byte in _STRINGS_AND_SCALARS.sub(b"", value))
        if max(accumulate(steps), default=0) > schema.MAX_DEPTH:
            raise ValueError(f"nested deeper than {schema.MAX_DEPTH} levels")
    return value
