"""Turns the fields of events, from any format, into columns, a piece at a time."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
import pyarrow as pa

from engine.events import schema
from engine.events.kinds import SLICES
from engine.events.parse import Reject
from state import columns

UNPARSED = ("context", "candidates")

_EPOCH = datetime.fromtimestamp(0, UTC)
_MILLISECOND = timedelta(milliseconds=1)
_SLICE_CODES = {name or None: code for code, name in enumerate(SLICES)}
# The other fields are names.
_TYPES = {
    **dict.fromkeys(("propensity", "cost", "value"), pa.float64()),
    **dict.fromkeys(("version", "revision"), pa.int64()),
    "retracted": pa.bool_(),
}


class Gathered:
    def __init__(self) -> None:
        self.rejects: list[Reject] = []
        self._positions: list[np.ndarray] = []
        self._pieces: dict[str, list[Any]] = defaultdict(list)

    def add(
        self, fields: Mapping[str, list[Any]], positions: Sequence[int], rejects: Iterable[Reject]
    ) -> None:
        """Each list holds values of the type that the schema gives its field."""
        self.rejects += rejects
        if not positions:
            return
        whole = isinstance(positions, range)
        self._positions.append(
            np.arange(positions[0], positions[-1] + 1) if whole else np.array(positions)
        )
        for name, values in fields.items():
            self._pieces[name].append(self._piece(name, values, positions))

    def positions(self) -> np.ndarray:
        return np.concatenate([np.zeros(0, np.int64), *self._positions])

    def columns(self) -> dict[str, pa.Array]:
        return {
            name: _texts(pieces) if name in UNPARSED else pa.concat_arrays(pieces)
            for name, pieces in self._pieces.items()
        }

    def _piece(self, name: str, values: list[Any], positions: Sequence[int]) -> Any:
        if name == "ts":
            return _times(values)
        if name in UNPARSED:
            return b"\0".join(values)
        if name == "slice":
            return pa.array(np.frombuffer(bytes(map(_SLICE_CODES.__getitem__, values)), np.int8))
        type_ = _TYPES.get(name, pa.string())
        if values[0] is values[-1] is None and values.count(None) == len(values):
            return pa.nulls(len(values), type_)
        if name in _TYPES:
            return pa.array(values, type_)
        try:
            return _names(values)
        except pa.ArrowTypeError:
            texts = list(map(name_text, values))
        self.rejects += [
            Reject(position, f"{name} is {value}; use text or a whole number")
            for position, value, text in zip(positions, values, texts, strict=True)
            if text is None
        ]
        return pa.array(texts, type_)


def name_text(name: schema.Name | None) -> str | None:
    """A name as text: "" when it is absent, and None for a number that is not exactly whole."""
    if isinstance(name, float):
        return str(int(name)) if name.is_integer() and abs(name) < 2**53 else None
    return "" if name is None else str(name)


def _names(names: list[Any]) -> pa.Array:
    """Where all are plain text, joining is quicker than Arrow's conversion, most for short ones."""
    with suppress(TypeError):
        offsets, data = columns.split_at_nul(columns.as_bytes("\0".join(names).encode()))
        if len(offsets) == len(names) + 1:
            return columns.from_parts(offsets, data, pa.string())
    return pa.array(names, pa.string())


def _texts(pieces: list[bytes]) -> pa.DictionaryArray:
    """JSON holds no NUL, so that can stand between the texts."""
    offsets, data = columns.split_at_nul(columns.as_bytes(b"\0".join(pieces)))
    return columns.from_parts(offsets, data, pa.binary()).dictionary_encode()


def _times(times: list[Any]) -> pa.Array:
    try:
        return pa.array(np.array(times, np.int64))
    except (TypeError, OverflowError):
        pass
    if set(map(type, times)) != {datetime}:
        return pa.array(np.array(list(map(_milliseconds, times)), np.int64))
    # Half a microsecond outweighs the float's error, so this equals the exact sum below.
    seconds = np.array(list(map(datetime.timestamp, times)))
    return pa.array(np.floor(seconds * 1000 + 5e-4).astype(np.int64))


def _milliseconds(ts: schema.Time) -> float:
    if isinstance(ts, datetime):
        return (ts - _EPOCH) // _MILLISECOND
    return min(max(ts, -(2**63)), 2**63 - 1)
