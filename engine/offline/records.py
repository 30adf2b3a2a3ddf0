"""The JSON records of the exploration topic and the archive, as columns."""

import json
import math
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

import msgspec
import orjson
import pyarrow as pa

_TIME = pa.timestamp("ms", "UTC")

# The keys of a record, in the order of an export's columns.
RECORD_SCHEMA = pa.schema(
    {
        "id": pa.string(),
        "ts": _TIME,
        **dict.fromkeys(("campaign", "arm", "group", "slice"), pa.string()),
        "propensity": pa.float64(),
        "version": pa.int64(),
        "candidates": pa.list_(pa.string()),
        **dict.fromkeys(("context", "user"), pa.string()),
        "clicked": pa.bool_(),
        "click_ts": _TIME,
        "converted": pa.bool_(),
        "conversion_ts": _TIME,
        **dict.fromkeys(("value", "cost"), pa.float64()),
        **dict.fromkeys(("click_closes", "conversion_closes"), _TIME),
    }
)


def _context(text: bytes) -> str:
    return _plain(text).decode()


# These repeat often, so each distinct one is read once.
_UNPARSED: dict[str, Callable[[bytes], object]] = {"context": _context, "candidates": orjson.loads}
_Record = msgspec.defstruct(
    "Record",
    [(it, msgspec.Raw if it in _UNPARSED else Any) for it in RECORD_SCHEMA.names],
    gc=False,
)
_decode = msgspec.json.Decoder(_Record).decode


def as_columns(records: Sequence[bytes]) -> pa.RecordBatch:
    flat = list(chain.from_iterable(map(msgspec.structs.astuple, map(_decode, records))))
    width = len(RECORD_SCHEMA)
    columns = [_column(field, flat[place::width]) for place, field in enumerate(RECORD_SCHEMA)]
    return pa.record_batch(columns, RECORD_SCHEMA)


def _column(field: pa.Field, cells: list[Any]) -> pa.Array:
    if field.name not in _UNPARSED:
        return pa.array(cells, field.type)
    texts = pa.array(list(map(bytes, cells)), pa.binary()).dictionary_encode()
    read = map(_UNPARSED[field.name], texts.dictionary.to_pylist())
    return pa.array(list(read), field.type).take(texts.indices)


def _plain(text: bytes) -> bytes:
    """JSON that any parser reads, which a producer's own may not be."""
    try:
        orjson.loads(text)
    except orjson.JSONDecodeError:
        readable = text.decode(errors="replace")
        return orjson.dumps(json.loads(readable, parse_float=_number, parse_int=_number))
    return text


def _number(text: str) -> float | None:
    value = float(text)
    whole = text.lstrip("-").isdigit() and abs(value) < 2**63
    return int(text) if whole else value if math.isfinite(value) else None
