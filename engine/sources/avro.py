"""Avro records, as dicts."""

from collections.abc import Callable
from io import BytesIO
from typing import Any

import fastavro
import orjson

from engine.sources.registry import Schema


def reader(schemas: dict[str, Schema]) -> Callable[[bytes], Any]:
    named: dict[str, Any] = {}
    for schema in schemas.values():
        writer = fastavro.parse_schema(orjson.loads(schema.schema), named)

    def read(body: bytes) -> Any:
        stream = BytesIO(body)
        try:
            record = fastavro.schemaless_reader(stream, writer, None)
        except Exception as error:  # a misread length or index can raise anything
            raise ValueError(f"it does not fit its Avro schema: {error!r}") from None
        if stream.tell() < len(body):
            raise ValueError("it does not fit its Avro schema: bytes are left over")
        return record

    return read
