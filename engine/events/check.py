"""Refuses the events that cannot count."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from engine.events import schema
from engine.events.gather import Gathered, name_text
from engine.events.parse import Reject

Flags = NDArray[np.bool_]

_CANDIDATES = msgspec.json.Decoder(list[schema.Name] | None).decode


@dataclass(frozen=True)
class Decoded:
    """The good events as columns, with their places in the input, and the bad ones."""

    columns: dict[str, pa.Array] = field(default_factory=dict)
    positions: NDArray[np.int64] = field(default_factory=lambda: np.zeros(0, np.int64))
    rejects: list[Reject] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.positions)

    def refusing(self, rejects: Iterable[Reject]) -> "Decoded":
        """Adds these to the bad ones. An event keeps the first reason that it was given."""
        reasons = dict([*rejects][::-1]) | dict(self.rejects)
        if len(reasons) == len(self.rejects):
            return self
        good = ~np.isin(self.positions, list(reasons))
        return Decoded(
            {name: column.filter(good) for name, column in self.columns.items()},
            self.positions[good],
            sorted(map(Reject._make, reasons.items())),
        )


def check(kind: str, gathered: Gathered, now_ms: int) -> Decoded:
    read = _Reader(gathered)
    if not read.columns:
        return Decoded().refusing(read.rejects)
    columns = {"id": read.names("id", required=kind != "conversions"), "ts": read.times(now_ms)}
    if kind == "impressions":
        columns |= _impression_columns(read)
    elif kind == "conversions":
        columns |= _conversion_columns(read, columns["id"])
    return Decoded(columns, read.positions).refusing(read.rejects)


def filled(column: pa.Array) -> Flags:
    return pc.binary_length(column).to_numpy() > 0


class _Reader:
    def __init__(self, gathered: Gathered) -> None:
        self.columns, self.positions = gathered.columns(), gathered.positions()
        self.rejects = gathered.rejects

    def refuse(self, bad: Flags, explain: Callable[[int], str]) -> None:
        if bad.any():
            reasons = map(explain, np.flatnonzero(bad).tolist())
            self.rejects += map(Reject, self.positions[bad].tolist(), reasons)

    def names(self, key: str, *, required: bool = False) -> pa.Array:
        column = self.columns[key]
        if column.null_count:
            # Arrow's builders leave a null no bytes, so it reads as "" once it is unmarked.
            column = pa.Array.from_buffers(column.type, len(column), [None, *column.buffers()[1:]])
        sizes, limit = pc.binary_length(column).to_numpy(), schema.MAX_NAME_BYTES
        self.refuse(sizes < required, lambda _: f"{key} is empty")
        self.refuse(sizes > limit, lambda _: f"{key} is over {limit} bytes")
        return column

    def numbers(self, key: str) -> pa.Array:
        """0 where it is absent."""
        column = self.columns[key]
        if column.null_count == len(column):
            return pa.array(np.zeros(len(column), column.type.to_pandas_dtype()))
        return column.fill_null(pa.scalar(0).cast(column.type))

    def times(self, now_ms: int) -> pa.Array:
        ts, remedy = self.columns["ts"].to_numpy(), "use epoch milliseconds"
        self.refuse(
            ts < schema.MIN_TS, lambda row: f"ts is {ts[row]}, before 1973; {remedy}, not seconds"
        )
        self.refuse(
            ts > now_ms + schema.MAX_FUTURE_MS,
            lambda row: f"ts is {ts[row]}, over an hour in the future; {remedy}",
        )
        return self.columns["ts"]


def _impression_columns(read: _Reader) -> dict[str, pa.Array]:
    return {
        "campaign": read.names("campaign", required=True),
        "arm": read.names("arm", required=True),
        "group": read.names("group"),
        "user": read.names("user"),
        "context": _contexts(read),
        "candidates": _candidates(read),
        "cost": read.numbers("cost"),
        **{name: read.columns[name] for name in ("slice", "propensity", "version")},
    }


def _contexts(read: _Reader) -> pa.DictionaryArray:
    column = read.columns["context"]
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
    column = read.columns["candidates"]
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
        "value": read.numbers("value"),
        "currency": pc.ascii_upper(read.names("currency")),
        "revision": read.numbers("revision"),
        "retracted": read.numbers("retracted"),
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
