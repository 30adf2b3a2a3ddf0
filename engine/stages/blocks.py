"""What one stage sends the next: a small header, an Arrow schema, and packs of labels and rows."""

import struct
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Generic, NamedTuple, TypeVar

import msgspec
import numpy as np
import pyarrow as pa

from state import columns, packing
from state.columns import Ints
from state.errors import refuse_newer
from state.flat import Flat, Shape, shape_of, texts_of
from state.hashing import lanes_of
from streams.stage import Outbox
from streams.topics import MAX_RECORD_BYTES, Record

BLOCK_FORMAT = 1

Header = TypeVar("Header")
_PREAMBLE = struct.Struct("<IIII")  # the format, and the lengths of the header, schema and labels
_ROOM = MAX_RECORD_BYTES - 10_000
_Body = tuple[bytes, memoryview, memoryview]
_NO_BODY = (b"", memoryview(b""), memoryview(b""))


class Block(NamedTuple, Generic[Header]):
    header: Header | None
    rows: pa.RecordBatch | None


def pack(header: object, rows: pa.RecordBatch | None) -> list[Record]:
    """As many blocks as the rows need. The header goes with the last, so it follows them all."""
    return _frames(header, list(_bodies(Flat(rows), np.arange(len(rows)))) if rows else [])


def unpack(block: bytes, header_type: type[Header]) -> Block[Header]:
    found, *lengths = _PREAMBLE.unpack_from(block)
    refuse_newer("a block from another worker", found, BLOCK_FORMAT)
    schema_at = _PREAMBLE.size + lengths[0]
    labels_at, rows_at = schema_at + lengths[1], schema_at + lengths[1] + lengths[2]
    header = msgspec.json.decode(block[_PREAMBLE.size : schema_at], type=header_type | None)
    if schema_at == len(block):
        return Block(header, None)
    shape = _read_schema(block[schema_at:labels_at])
    texts = texts_of(_whole(block, labels_at, 1, 1)) if shape.labels else None

    def labeller(numbers: Ints) -> pa.DictionaryArray:
        assert texts is not None
        first = int(numbers.min())  # each column's labels lie together
        return columns.labels(numbers - first, texts[first : int(numbers.max()) + 1])

    rows = _whole(block, rows_at, shape.fields, len(shape.texts))
    return Block(header, shape.batch(rows, labeller))


def spread(
    out: Outbox, topic: str, key: str, rows: pa.RecordBatch | None, header: object = None
) -> None:
    """Sends each row to the partition of a stable hash of its key, and the header to every one."""
    lanes, bodies = out.partitions[topic], dict[int, list[_Body]]()
    if rows:
        flat = Flat(rows)
        for lane, places in columns.split_by(_lanes(rows[key], lanes)):
            bodies[lane] = list(_bodies(flat, places))
    for lane in range(lanes) if header else bodies:
        out.send(topic, lane, _frames(header, bodies.get(lane, [])))


def _lanes(column: pa.Array, lanes: int) -> np.ndarray:
    if isinstance(column, pa.DictionaryArray):
        return lanes_of(column.dictionary, lanes)[columns.codes_of(column)]
    return lanes_of(column, lanes)


def _bodies(flat: Flat, places: Ints) -> Iterator[_Body]:
    labels, rows = (
        packing.pack(cells, np.unique([0, cells.fields.shape[1]]))[1].data
        for cells in reversed(flat.select(places))
    )
    size = len(labels) + len(rows)
    if size <= _ROOM or len(places) == 1:
        yield _write_schema(flat.shape), labels, rows
        return
    for share in np.array_split(places, min(size // _ROOM + 1, len(places))):
        yield from _bodies(flat, share)


def _frames(header: object, bodies: list[_Body]) -> list[Record]:
    def frame(header: object, body: _Body) -> bytes:
        text = msgspec.json.encode(header)
        return b"".join([_PREAMBLE.pack(BLOCK_FORMAT, *map(len, (text, *body[:2]))), text, *body])

    *earlier, last = bodies or [_NO_BODY]
    return [*((None, frame(None, it)) for it in earlier), (None, frame(header, last))]


def _whole(block: bytes, at: int, fields: int, texts: int) -> packing.Cells:
    data, start = columns.as_bytes(block), np.array([at])
    counts = packing.row_counts(data, start)
    return packing.unpack(data, start, 0 * start, counts, fields, texts)


@cache
def _write_schema(shape: Shape) -> bytes:
    return shape.schema.serialize().to_pybytes()


@lru_cache(maxsize=64)
def _read_schema(written: bytes) -> Shape:
    return shape_of(pa.ipc.read_schema(pa.py_buffer(written)))
