"""Turns the fields of events, from any format, into columns, and refuses what cannot count."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from engine.events import schema
from engine.events.kinds import SLICES
from engine.events.parse import MAX_REASON, Reject

Flags = NDArray[np.bool_]

_EPOCH = datetime.fromtimestamp(0, UTC)
_MILLISECOND = timedelta(milliseconds=1)
_SLICE_CODES = {name or None: code for code, name in enumerate(SLICES)}
_CANDIDATES = msgspec.json.Decoder(list[schema.Name] | None).decode


@dataclass(frozen=True)
class Decoded:
    """The good events as columns, with their places in the input, and the bad ones."""

    columns: dict[str, pa.Array] = field(default_factory=dict)
    positions: Sequence[int] = ()
    rejects: list[Reject] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.positions)

    def refusing(self, rejects: Iterable[Reject]) -> "Decoded":
        """Adds these to the bad ones. An event keeps the first reason that it was given."""
        reasons = dict([*rejects][::-1]) | dict(self.rejects)
        if len(reasons) == len(self.rejects):
            return self
        positions = np.asarray(self.positions, np.int64)
        good = ~np.isin(positions, list(reasons))
        return Decoded(
            {name: column.filter(good) for name, column in self.columns.items()},
            positions[good].tolist(),
            sorted(map(Reject._make, reasons.items())),
        )


def check(
    kind: str,
    fields: Mapping[str, list[Any]],
    positions: Sequence[int],
    now_ms: int,
    refused: Iterable[Reject] = (),
) -> Decoded:
    """Each list holds values of the type that the schema gives its field."""
    if not positions:
        return Decoded()
    read = _Reader(fields, positions)
    columns = {"id": read.names("id", required=kind != "conversions"), "ts": read.times(now_ms)}
    if kind == "impressions":
        columns |= _impression_columns(read)
    elif kind == "conversions":
        columns |= _conversion_columns(read, columns["id"])
    return Decoded(columns, positions).refusing([*refused, *read.rejects])


def name_text(name: schema.Name | None) -> str | None:
    """A name as text: "" when it is absent, and None for a number that is not exactly whole."""
    if isinstance(name, float):
        return str(int(name)) if name.is_integer() and abs(name) < 2**53 else None
    return "" if name is None else str(name)


def filled(column: pa.Array) -> Flags:
    return pc.binary_length(column).to_numpy() > 0


class _Reader:
    def __init__(self, fields: Mapping[str, list[Any]], positions: Sequence[int]) -> None:
        self.fields = fields
        self.rejects: list[Reject] = []
        self._positions = positions

    def refuse(self, bad: Flags, explain: Callable[[int], str]) -> None:
        rows = np.flatnonzero(bad).tolist()
        self.rejects += [Reject(self._positions[row], explain(row)[:MAX_REASON]) for row in rows]

    def plain(self, key: str, type_: pa.DataType) -> pa.Array:
        values = self.fields[key]
        return pa.nulls(len(values), type_) if _all(values, None) else pa.array(values, type_)

    def names(self, key: str, *, required: bool = False) -> pa.Array:
        values = self.fields[key]
        try:
            column = self.plain(key, pa.string()).fill_null("")
        except pa.ArrowTypeError:
            column = pa.array(list(map(name_text, values)), pa.string())
            self.refuse(
                column.is_null().to_numpy(zero_copy_only=False),
                lambda row: f"{key} is {values[row]}; use text or a whole number",
            )
            column = column.fill_null("")
        sizes, limit = pc.binary_length(column).to_numpy(), schema.MAX_NAME_BYTES
        self.refuse(sizes < required, lambda _: f"{key} is empty")
        self.refuse(sizes > limit, lambda _: f"{key} is over {limit} bytes")
        return column

    def times(self, now_ms: int) -> pa.Array:
        times = self.fields["ts"]
        try:
            ts = np.array(times, np.int64)
        except (TypeError, OverflowError):
            ts = _mixed_times(times)
        remedy = "use epoch milliseconds"
        self.refuse(
            ts < schema.MIN_TS,
            lambda row: f"ts is {times[row]!s:.40}, before 1973; {remedy}, not seconds",
        )
        self.refuse(
            ts > now_ms + schema.MAX_FUTURE_MS,
            lambda row: f"ts is {times[row]!s:.40}, over an hour in the future; {remedy}",
        )
        return pa.array(ts)

    def texts(self, key: str) -> pa.DictionaryArray:
        """Unparsed JSON."""
        raws = self.fields[key]
        if _all(raws, schema.NULL):
            return pa.DictionaryArray.from_arrays(np.zeros(len(raws), np.int32), [b"null"])
        offsets = np.zeros(len(raws) + 1, np.int32)
        np.cumsum(np.fromiter(map(len, raws), np.int32, len(raws)), out=offsets[1:])
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(raws))]
        return pa.Array.from_buffers(pa.binary(), len(raws), buffers).dictionary_encode()


def _all(values: list[Any], default: object) -> bool:
    return values[0] is default and values[-1] is default and values.count(default) == len(values)


def _mixed_times(times: list[Any]) -> NDArray[np.int64]:
    if set(map(type, times)) != {datetime}:
        return np.array(list(map(_milliseconds, times)), np.int64)
    # Half a microsecond outweighs the float's error, so this equals the exact sum below.
    seconds = np.array(list(map(datetime.timestamp, times)))
    return np.floor(seconds * 1000 + 5e-4).astype(np.int64)


def _milliseconds(ts: schema.Time) -> float:
    if isinstance(ts, datetime):
        return (ts - _EPOCH) // _MILLISECOND
    return min(max(ts, -1), 2**62)


def _impression_columns(read: _Reader) -> dict[str, pa.Array]:
    slices = bytes(map(_SLICE_CODES.__getitem__, read.fields["slice"]))
    return {
        "campaign": read.names("campaign", required=True),
        "arm": read.names("arm", required=True),
        "group": read.names("group"),
        "user": read.names("user"),
        "context": _contexts(read),
        "candidates": _candidates(read),
        "slice": pa.array(np.frombuffer(slices, np.int8)),
        "propensity": read.plain("propensity", pa.float64()),
        "version": read.plain("version", pa.int64()),
        "cost": read.plain("cost", pa.float64()).fill_null(0),
    }


def _contexts(read: _Reader) -> pa.DictionaryArray:
    column = read.texts("context")
    objects = pc.or_(pc.starts_with(column.dictionary, "{"), pc.equal(column.dictionary, b"null"))
    codes = column.indices.to_numpy()
    read.refuse(
        ~objects.to_numpy(zero_copy_only=False)[codes],
        lambda _: 'context is not an object; write it as {"device": "ios"}',
    )
    try:
        column.dictionary.cast(pa.string())
    except pa.ArrowInvalid:
        distinct = column.dictionary.to_pylist()
        broken = np.array([raw.decode(errors="ignore").encode() != raw for raw in distinct])
        read.refuse(broken[codes], lambda _: "context is not valid UTF-8")
    return column


def _candidates(read: _Reader) -> pa.DictionaryArray:
    """Each list as compact JSON, with every name as text."""
    column = read.texts("candidates")
    codes = column.indices.to_numpy()
    offers = pa.array(list(map(_offer, column.dictionary.to_pylist())), pa.string())
    read.refuse(
        ~filled(offers)[codes], lambda _: 'candidates is not a list of arms; write ["red", "blue"]'
    )
    offers = offers.dictionary_encode()
    return pa.DictionaryArray.from_arrays(offers.indices.take(codes), offers.dictionary, safe=False)


def _offer(raw: bytes) -> bytes:
    try:
        names = _CANDIDATES(raw)
    except ValueError:
        return b""
    if names and not set(map(type, names)) <= {str}:
        names = [name_text(it) or str(it) for it in names]
    return msgspec.json.encode(names)


def _conversion_columns(read: _Reader, ids: pa.Array) -> dict[str, pa.Array]:
    columns = {key: read.names(key) for key in ("conversion_id", "type", "user", "advertiser")}
    columns |= {
        "value": read.plain("value", pa.float64()).fill_null(0),
        "currency": pc.ascii_upper(read.names("currency")),
        "revision": read.plain("revision", pa.int64()).fill_null(0),
        "retracted": read.plain("retracted", pa.bool_()).fill_null(False),
    }
    retracted = columns["retracted"].to_numpy(zero_copy_only=False)
    restates = retracted | (columns["revision"].to_numpy() > 0)
    read.refuse(
        restates & ~filled(columns["conversion_id"]),
        lambda _: "conversion_id is missing; a revision or a retraction must name its conversion",
    )
    read.refuse(
        ~(filled(ids) | filled(columns["user"]) | restates),
        lambda _: "`id` is missing or empty; give the impression's id, or else the user",
    )
    return columns
