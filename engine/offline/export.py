"""Logged decisions as Parquet."""

import os
from pathlib import Path

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from banditstream.values import as_category, as_number
from engine.offline.exploration import Logged
from engine.offline.records import as_columns
from policies.settings import ContextField


def write_parquet(logged: Logged, path: Path) -> tuple[int, int]:
    """The number of rows, and of open ones. The file appears only once it is whole."""
    partial = path.with_name(f".{path.name:.40}.{os.getpid()}")
    rows = still_open = 0
    try:
        schema = _table(logged, as_columns([])).schema
        with pq.ParquetWriter(partial, schema, compression="zstd") as writer:
            for records in logged.batches():
                table = _table(logged, records)
                writer.write_table(table)
                rows, still_open = rows + len(table), still_open + table["open"].to_numpy().sum()
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    return rows, int(still_open)


def _table(logged: Logged, records: pa.RecordBatch) -> pa.Table:
    def closes(outcome: str) -> np.ndarray:
        return records[f"{outcome}_closes"].cast(pa.int64()).to_numpy()

    click_open = closes("click") >= logged.progress.clicks_ms
    # A late click lengthens the conversion window.
    conversion_open = click_open | (closes("conversion") >= logged.progress.conversions_ms)
    converting = [name for name, it in logged.applied.items() if it.goal != "clicks"]
    waits = pc.is_in(records["campaign"], pa.array(converting, pa.string()))
    columns = dict(zip(records.column_names, records.columns, strict=True))
    columns |= {
        "open": pc.if_else(waits, conversion_open, click_open),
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
