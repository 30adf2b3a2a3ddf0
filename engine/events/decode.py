"""Bytes to checked columns. Each value is parsed alone, so its fate never depends on its batch."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import accumulate, compress
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from engine.events import schema

_DECODERS = {kind: msgspec.json.Decoder(type_) for kind, type_ in schema.EVENT_TYPES.items()}
_EPOCH = datetime.fromtimestamp(0, UTC)
_MILLISECOND = timedelta(milliseconds=1)
_STRINGS_AND_SCALARS = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[^\[\]{}"]++', re.DOTALL)

Refuse = Callable[[NDArray[np.bool_], Callable[[Any], str]], None]


class Reject(NamedTuple):
    position: int
    reason: str


@dataclass(frozen=True)
class Decoded:
    """The good events, as objects and as columns in the same order, and the bad ones."""

    events: list[Any] = field(default_factory=list)
    columns: dict[str, pa.Array] = field(default_factory=dict)
    rejects: list[Reject] = field(default_factory=list)


def decode(kind: str, values: Sequence[bytes | None], now_ms: int) -> Decoded:
    events, positions, rejects = _parse(kind, values)
    if not events:
        return Decoded(rejects=rejects)
    good = np.ones(len(events), bool)

    def refuse(bad: NDArray[np.bool_], explain: Callable[[Any], str]) -> None:
        for row in np.flatnonzero(bad & good).tolist():
            rejects.append(Reject(positions[row], explain(events[row])))
            good[row] = False

    columns = {
        "id": _names("id", [event.id for event in events], refuse),
        "ts": _times([event.ts for event in events], now_ms, refuse),
    }
    if kind == "impressions":
        columns["campaign"] = _names("campaign", [event.campaign for event in events], refuse)
        columns["arm"] = _names("arm", [event.arm for event in events], refuse)
        columns["group"] = _names("group", [event.group for event in events], refuse, 0)
        columns["context"] = _contexts([event.context for event in events], refuse)
    elif kind == "conversions":
        ids = [event.conversion_id for event in events]
        columns["conversion_id"] = _names("conversion_id", ids, refuse, 0)
    if not good.all():
        events = list(compress(events, good.tolist()))
        columns = {name: column.filter(good) for name, column in columns.items()}
    return Decoded(events, columns, sorted(rejects))


def name_text(name: schema.Name | None) -> str | None:
    """A name as text: "" when it is absent, and None for a number that is not exactly whole."""
    if isinstance(name, float):
        return str(int(name)) if name.is_integer() and abs(name) < 2**53 else None
    return "" if name is None else str(name)


def _parse(
    kind: str, values: Sequence[bytes | None]
) -> tuple[list[Any], Sequence[int], list[Reject]]:
    parse: Callable[[Any], Any] = _DECODERS[kind].decode
    sizes: Any = map(len, values)  # type: ignore[arg-type]
    try:
        if max(sizes, default=0) > 2 * schema.MAX_DEPTH:
            values = list(map(_within_limits, values))
        return list(map(parse, values)), range(len(values)), []
    except (ValueError, TypeError, RecursionError):
        pass
    events, positions, rejects = [], [], []
    for position, value in enumerate(values):
        try:
            events.append(parse(_within_limits(value)))
            positions.append(position)
        except ValueError as error:
            rejects.append(Reject(position, str(error)[:300]))
    return events, positions, rejects


def _within_limits(value: bytes | None) -> bytes:
    if not value:
        raise ValueError("the record is empty" if value == b"" else "the record is a tombstone")
    if len(value) > 2 * schema.MAX_DEPTH:
        if len(value) > schema.MAX_EVENT_BYTES:
            raise ValueError(f"{len(value):,} bytes; the limit is {schema.MAX_EVENT_BYTES:,}")
        if value.count(b"[") + value.count(b"{") > schema.MAX_DEPTH:
            steps = (1 if byte in b"[{" else -1 for byte in _STRINGS_AND_SCALARS.sub(b"", value))
            if max(accumulate(steps), default=0) > schema.MAX_DEPTH:
                raise ValueError(f"nested deeper than {schema.MAX_DEPTH} levels")
    return value


def _names(key: str, names: list[Any], refuse: Refuse, shortest: int = 1) -> pa.Array:
    try:
        column = pa.array(names, pa.string()).fill_null("")
    except pa.ArrowTypeError:
        column = pa.array(list(map(name_text, names)), pa.string())
        refuse(
            column.is_null().to_numpy(zero_copy_only=False),
            lambda event: f"{key} is {getattr(event, key)}; use text or a whole number",
        )
        column = column.fill_null("")
    sizes = pc.binary_length(column).to_numpy()
    refuse(sizes < shortest, lambda _: f"{key} is empty")
    refuse(sizes > schema.MAX_NAME_BYTES, lambda _: f"{key} is over {schema.MAX_NAME_BYTES} bytes")
    return column


def _milliseconds(ts: schema.Time) -> float:
    if isinstance(ts, datetime):
        return (ts - _EPOCH) // _MILLISECOND
    return min(max(ts, -1), 2**62)


def _times(times: list[Any], now_ms: int, refuse: Refuse) -> pa.Array:
    try:
        ts = np.array(times, np.int64)
    except (TypeError, OverflowError):
        ts = np.array(list(map(_milliseconds, times)), np.int64)
    refuse(
        ts < schema.MIN_TS,
        lambda event: f"ts is {event.ts!s:.40}, before 1973; use epoch milliseconds, not seconds",
    )
    refuse(
        ts > now_ms + schema.MAX_FUTURE_MS,
        lambda event: f"ts is {event.ts!s:.40}, over an hour in the future; use epoch milliseconds",
    )
    return pa.array(ts)


def _contexts(contexts: list[msgspec.Raw], refuse: Refuse) -> pa.Array:
    offsets = np.zeros(len(contexts) + 1, np.int32)
    np.cumsum(np.fromiter(map(len, contexts), np.int32, len(contexts)), out=offsets[1:])
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(contexts))]
    column = pa.Array.from_buffers(pa.binary(), len(contexts), buffers).dictionary_encode()
    objects = pc.or_(pc.starts_with(column.dictionary, "{"), pc.equal(column.dictionary, b"null"))
    codes = column.indices.to_numpy()
    refuse(
        ~objects.to_numpy(zero_copy_only=False)[codes],
        lambda _: 'context is not an object; write it as {"device": "ios"}',
    )
    try:
        column.dictionary.cast(pa.string())
    except pa.ArrowInvalid:
        distinct = column.dictionary.to_pylist()
        broken = np.array([raw.decode(errors="ignore").encode() != raw for raw in distinct])
        refuse(broken[codes], lambda _: "context is not valid UTF-8")
    return column
