"""Logged decisions as Parquet."""

import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import orjson
import pyarrow as pa
import pyarrow.parquet as pq

from banditstream.values import as_category, as_number
from engine.offline.exploration import Logged
from policies.settings import ContextField

_GROUP_ROWS = 100_000
_GROUP_BYTES = 32 << 20
_TIME = pa.timestamp("ms", "UTC")

# The keys of a record, in the order of the file's columns.
_RECORD = pa.schema(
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
_Record = msgspec.defstruct(
    "Record",
    [(name, msgspec.Raw if name == "context" else Any) for name in _RECORD.names],
    gc=False,
)


def write_parquet(logged: Logged, path: Path) -> tuple[int, int]:
    """The number of rows, and of open ones. The file appears only once it is whole."""
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    rows = still_open = 0
    try:
        with pq.ParquetWriter(partial, _table(logged, []).schema, compression="zstd") as writer:
            for records in _groups(logged.records()):
                table = _table(logged, records)
                writer.write_table(table)
                rows, still_open = rows + len(table), still_open + table["open"].to_numpy().sum()
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    return rows, int(still_open)


def _groups(records: Iterator[bytes]) -> Iterator[list[bytes]]:
    group: list[bytes] = []
    size = 0
    while some := list(islice(records, 100)):
        group += some
        size += sum(map(len, some))
        if len(group) >= _GROUP_ROWS or size >= _GROUP_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group


def _table(logged: Logged, records: list[bytes]) -> pa.Table:
    decoded = map(msgspec.json.Decoder(_Record).decode, records)
    values = list(zip(*map(msgspec.structs.astuple, decoded), strict=True)) or [()] * len(_RECORD)
    cells: dict[str, Any] = dict(zip(_RECORD.names, values, strict=True))
    cells["context"] = list(map(bytes, cells["context"]))
    cells["candidates"] = [
        some and [it if type(it) is str else as_category(it) for it in some]
        for some in cells["candidates"]
    ]
    columns = {it.name: pa.array(cells[it.name], it.type) for it in _RECORD}

    click_open = np.array(cells["click_closes"]) >= logged.progress.clicks_ms
    # A late click lengthens the conversion window.
    conversion_open = click_open | (
        np.array(cells["conversion_closes"]) >= logged.progress.conversions_ms
    )
    converting = {name for name, it in logged.applied.items() if it.goal != "clicks"}
    waits = np.array([name in converting for name in cells["campaign"]], bool)
    columns |= {
        "open": np.where(waits, conversion_open, click_open),
        "click_open": click_open,
        "conversion_open": conversion_open,
    }
    contexts = columns["context"].dictionary_encode()
    objects = [orjson.loads(it) for it in contexts.dictionary.to_pylist()]
    for field in _fields(logged):
        read, type_ = (as_number, pa.float64()) if field.numeric else (as_category, pa.string())
        found = pa.array([read(it.get(field.name)) for it in objects], type_)
        columns[f"context_{field.name}"] = found.take(contexts.indices)
    return pa.table(columns)


def _fields(logged: Logged) -> tuple[ContextField, ...]:
    """Those of the one campaign that is meant, since another may give a name another type."""
    meant = [it for name, it in logged.applied.items() if logged.campaign in (None, name)]
    return meant[0].context if len(meant) == 1 else ()
