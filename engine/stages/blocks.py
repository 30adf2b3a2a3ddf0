"""What one stage sends the next: a small header, then many rows in Arrow's stream format."""

import struct
from collections.abc import Iterator
from typing import Generic, NamedTuple, TypeVar

import msgspec
import pyarrow as pa

from state import columns
from state.errors import refuse_newer
from state.hashing import lanes_of
from streams.stage import Outbox
from streams.topics import MAX_RECORD_BYTES, Record

BLOCK_FORMAT = 1

Header = TypeVar("Header")
_PREAMBLE = struct.Struct("<II")  # the format, and the header's length


class Block(NamedTuple, Generic[Header]):
    header: Header | None
    rows: pa.RecordBatch | None


def pack(header: object, rows: pa.RecordBatch | None, codec: str | None = None) -> list[Record]:
    """As many blocks as the rows need. The header goes with the last, so it follows them all."""
    bodies = list(_bodies(rows, codec)) if rows else [b""]
    headers = [None] * (len(bodies) - 1) + [header]
    return [(None, _frame(*parts)) for parts in zip(headers, bodies, strict=True)]


def unpack(block: bytes, header_type: type[Header]) -> Block[Header]:
    found, length = _PREAMBLE.unpack_from(block)
    refuse_newer("a block from another worker", found, BLOCK_FORMAT)
    end = _PREAMBLE.size + length
    header = msgspec.json.decode(block[_PREAMBLE.size : end], type=header_type | None)
    if end == len(block):
        return Block(header, None)
    options = pa.ipc.IpcReadOptions(use_threads=False)
    return Block(
        header, pa.ipc.open_stream(pa.py_buffer(block)[end:], options=options).read_next_batch()
    )


def spread(
    out: Outbox,
    topic: str,
    key: str,
    rows: pa.RecordBatch | None,
    header: object = None,
    codec: str | None = None,
) -> None:
    """Sends each row to the partition of its key, and the header to every one."""
    for lane, share in enumerate(by_lane(rows, key, out.partitions[topic])):
        if share or header:
            out.send(topic, lane, pack(header, share, codec))


def by_lane(rows: pa.RecordBatch | None, key: str, lanes: int) -> list[pa.RecordBatch | None]:
    """Splits rows by a stable hash of one column."""
    if not rows or lanes == 1:
        return [rows] + [None] * (lanes - 1)
    column = rows[key]
    if isinstance(column, pa.DictionaryArray):
        lane_of = lanes_of(column.dictionary, lanes)[columns.codes_of(column)]
    else:
        lane_of = lanes_of(column, lanes)
    shares = {lane: rows.take(places) for lane, places in columns.split_by(lane_of)}
    return [shares.get(lane) for lane in range(lanes)]


def _bodies(rows: pa.RecordBatch, codec: str | None) -> Iterator[pa.Buffer]:
    rows = columns.trim(rows)
    room = MAX_RECORD_BYTES - 10_000
    size = rows.nbytes
    if codec or size <= room:
        sink = pa.BufferOutputStream()
        options = pa.ipc.IpcWriteOptions(compression=codec, use_threads=False)
        with pa.ipc.new_stream(sink, rows.schema, options=options) as writer:
            writer.write_batch(rows)
        body = sink.getvalue()
        if body.size <= room or len(rows) == 1:
            yield body
            return
        size = body.size
    step = max(-(-len(rows) // (size // room + 1)), 1)
    for start in range(0, len(rows), step):
        yield from _bodies(rows.slice(start, step), codec)


def _frame(header: object, body: bytes | pa.Buffer) -> bytes:
    text = msgspec.json.encode(header)
    text += b" " * (-len(text) % 8)  # keeps the columns aligned
    return b"".join([_PREAMBLE.pack(BLOCK_FORMAT, len(text)), text, body])
