"""The same events as other companies' topics would hold them, with the mapping that reads them."""

import base64
import threading
from functools import cache
from http.server import BaseHTTPRequestHandler, HTTPServer
from io import BytesIO
from typing import Any

import fastavro
import orjson
import pyarrow as pa
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from benchmarks.throughput.events import as_json

_OUTCOME = {"id": "req", "ts": "at"}
MAPPINGS = {
    "impressions": {
        **_OUTCOME,
        **{name: f"ad.{name}" for name in ("campaign", "arm")},
        **{name: f"ext.{name}" for name in ("propensity", "slice", "version", "candidates")},
        "context": {"device": "env.device", "site": "env.site"},
    },
    "clicks": _OUTCOME,
    "conversions": {**_OUTCOME, "value": "value", "conversion_id": "conversion_id"},
}

_GROUPS = {"ad": ("campaign", "arm"), "ext": ("propensity", "slice", "version", "candidates")}
_AVRO_TYPES = {pa.string(): "string", pa.int64(): "long", pa.float64(): "double"}
_PROTOBUF_TYPES = {
    pa.string(): "TYPE_STRING",
    pa.int64(): "TYPE_INT64",
    pa.float64(): "TYPE_DOUBLE",
}
_SCHEMAS: list[dict[str, str]] = []


def sources(format_: str) -> dict[str, Any]:
    config = {"sources": {f"PREFIX.{k}": {"format": format_, k: v} for k, v in MAPPINGS.items()}}
    return config if format_ == "json" else config | {"registry": "REGISTRY"}


def _nested(table: pa.Table) -> pa.Table:
    table = table.combine_chunks().rename_columns({"id": "req", "ts": "at"})
    if "context" not in table.column_names:
        return table
    for group, names in _GROUPS.items():
        table = table.append_column(group, table.select(names).to_struct_array()).drop(list(names))
    return table.rename_columns({"context": "env"})


def as_nested_json(kind: str, table: pa.Table) -> list[bytes]:
    return as_json(kind, _nested(table))


def as_avro(kind: str, table: pa.Table) -> list[bytes]:
    table = _nested(table)
    frame, schema = _avro(kind, pa.struct(table.schema))
    values = []
    for record in table.to_pylist():
        fastavro.schemaless_writer(stream := BytesIO(), schema, record)
        values.append(frame + stream.getvalue())
    return values


def as_protobuf(kind: str, table: pa.Table) -> list[bytes]:
    table = _nested(table)
    frame, message = _protobuf(kind, pa.struct(table.schema))
    return [frame + b"\0" + message(**it).SerializeToString() for it in table.to_pylist()]


@cache
def _avro(kind: str, type_: pa.DataType) -> tuple[bytes, Any]:
    def describe(name: str, it: pa.DataType) -> Any:
        if pa.types.is_struct(it):
            fields = [{"name": f.name, "type": describe(f.name, f.type)} for f in it]
            return {"type": "record", "name": name, "fields": fields}
        return _AVRO_TYPES.get(it, ["null", {"type": "array", "items": "string"}])

    schema = describe(kind, type_)
    return _register("AVRO", orjson.dumps(schema)), fastavro.parse_schema(schema)


@cache
def _protobuf(kind: str, type_: pa.DataType) -> tuple[bytes, Any]:
    file = descriptor_pb2.FileDescriptorProto(name=kind, syntax="proto3")

    def describe(name: str, it: pa.DataType) -> None:
        message = file.message_type.add(name=name.title())
        for number, field in enumerate(it, 1):
            if pa.types.is_struct(field.type):
                describe(field.name, field.type)
                shape = {"type_name": field.name.title()}
            elif pa.types.is_list(field.type):
                shape = {"type": "TYPE_STRING", "label": "LABEL_REPEATED"}
            else:
                shape = {"type": _PROTOBUF_TYPES[field.type]}
            message.field.add(name=field.name, number=number, **shape)

    describe(kind, type_)
    (pool := descriptor_pool.DescriptorPool()).Add(file)
    frame = _register("PROTOBUF", base64.b64encode(file.SerializeToString()))
    return frame, message_factory.GetMessageClass(pool.FindMessageTypeByName(kind.title()))


def _register(type_: str, schema: bytes) -> bytes:
    _SCHEMAS.append({"schemaType": type_, "schema": schema.decode()})
    return (len(_SCHEMAS) - 1).to_bytes(5)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(200)
        self.end_headers()
        self.wfile.write(orjson.dumps(_SCHEMAS[int(self.path.split("?")[0].split("/")[-1])]))

    def log_message(self, *_: Any) -> None:
        pass


@cache
def registry_url() -> str:
    """A stand-in that only hands out these schemas: each is fetched once, so it is never timed."""
    server = HTTPServer(("127.0.0.1", 0), _Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"
