"""Bulk operations on Arrow columns that Arrow lacks."""

from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Bytes = NDArray[np.uint8]

LABEL = pa.dictionary(pa.int32(), pa.string())


def parts(column: pa.Array) -> tuple[Ints, Bytes]:
    """The offsets and bytes of a text or binary column."""
    _, offsets, data = column.buffers()
    if not len(column):
        return np.zeros(1, np.int64), as_bytes(b"")
    bounds = np.frombuffer(offsets, np.int32, len(column) + 1, 4 * column.offset)
    return bounds.astype(np.int64), as_bytes(data or b"")


def as_bytes(buffer: Any) -> Bytes:
    """Always read-only, so that each kernel is compiled once."""
    view = np.frombuffer(buffer, np.uint8)
    view.flags.writeable = False
    return view


def from_parts(offsets: Ints, data: Any, type_: pa.DataType) -> pa.Array:
    buffers = [None, pa.py_buffer(offsets.astype(np.int32)), pa.py_buffer(data)]
    return pa.Array.from_buffers(type_, len(offsets) - 1, buffers)


def offsets_of(lengths: NDArray[Any]) -> Ints:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def labels(codes: NDArray[Any], texts: pa.Array | Sequence[str]) -> pa.DictionaryArray:
    dictionary = texts if isinstance(texts, pa.Array) else pa.array(texts, pa.string())
    indices = pa.array(codes.astype(np.int32, copy=False))
    return pa.DictionaryArray.from_arrays(indices, dictionary, safe=False)


def codes_of(column: pa.DictionaryArray) -> NDArray[Any]:
    return column.indices.to_numpy()


def trim(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Drops the dictionary entries that no row uses."""
    for place, column in enumerate(batch.columns):
        if isinstance(column, pa.DictionaryArray) and len(texts := column.dictionary) > 1:
            used, codes = _renumber(codes_of(column), len(texts))
            if len(used) < len(texts):
                batch = batch.set_column(place, batch.field(place), labels(codes, texts.take(used)))
    return batch


@numba.njit(cache=True, nogil=True)
def _renumber(codes: NDArray[np.int32], size: int) -> tuple[Ints, NDArray[np.int32]]:
    """The codes in use, and each row's place among them, if some are not in use."""
    places = np.zeros(size, np.int32)
    for code in codes:
        places[code] = 1
    used = np.flatnonzero(places)
    places[used] = np.arange(len(used))
    return used, places[codes[: len(codes) * (len(used) < size)]]


def concat(batches: Sequence[pa.RecordBatch], schema: pa.Schema) -> pa.RecordBatch:
    """One batch, in which equal labels have equal codes."""
    batches = [batch for batch in batches if batch.num_rows]
    if not batches:
        return pa.RecordBatch.from_arrays(
            [pa.nulls(0, type_) for type_ in schema.types], schema=schema
        )
    return batches[0] if len(batches) == 1 else pa.concat_batches(batches)


def split_by(keys: NDArray[Any]) -> list[tuple[int, Ints]]:
    """Each distinct key, with the places that hold it."""
    if not len(keys):
        return []
    order = np.argsort(keys, kind="stable")
    ordered = keys[order]
    cuts = np.flatnonzero(ordered[1:] != ordered[:-1]) + 1
    return [(int(keys[rows[0]]), rows) for rows in np.split(order, cuts)]


@numba.njit(cache=True, nogil=True)
def gather(source: Bytes, starts: Ints, lengths: Ints) -> tuple[Ints, Bytes]:
    """The offsets and bytes of these ranges, end to end."""
    offsets, target = np.zeros(len(starts) + 1, np.int64), np.empty(lengths.sum(), np.uint8)
    for row in range(len(starts)):
        offsets[row + 1] = offsets[row] + lengths[row]
        if lengths[row]:
            piece, room = source[starts[row] :], target[offsets[row] :]
            for byte in range(lengths[row]):
                room[byte] = piece[byte]
    return offsets, target


@numba.njit(cache=True, nogil=True)
def split_at_nul(joined: Bytes) -> tuple[Ints, Bytes]:
    """The offsets and bytes of the texts that lie between NULs."""
    count = 1
    for place in range(len(joined)):
        count += joined[place] == 0
    offsets, data = np.zeros(count + 1, np.int64), np.empty(len(joined) - count + 1, np.uint8)
    text = size = np.uint64(0)
    for place in range(len(joined)):
        if joined[place]:
            data[size] = joined[place]
            size += np.uint64(1)
        else:
            text += np.uint64(1)
            offsets[text] = size
    offsets[count] = size
    return offsets, data
