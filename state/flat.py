"""An Arrow batch as the cells that `state.packing` takes, and back. No column may hold a null."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numba
import numpy as np
import pyarrow as pa

from state import columns
from state.columns import Ints
from state.packing import Cells

# Makes a label column from the numbers of its labels.
Labeller = Callable[[Ints], pa.DictionaryArray]


class Selection(NamedTuple):
    rows: Cells
    labels: Cells  # of one text column: those that the rows use, which they give by number


class Shape:
    """The fields of a schema: its texts' lengths, its labels' numbers, and then its numbers."""

    def __init__(self, schema: pa.Schema) -> None:
        self.schema = schema
        self.texts = [it.name for it in schema if it.type in (pa.string(), pa.binary())]
        self.labels = [it.name for it in schema if it.type == columns.LABEL]
        self.label_fields = slice(len(self.texts), len(self.texts) + len(self.labels))
        self.numbers: dict[str, tuple[slice, np.dtype[Any]]] = {}
        self.fields = self.label_fields.stop
        for it in schema:
            if it.name not in self.texts + self.labels:
                listed = pa.types.is_fixed_size_list(it.type)
                size, type_ = (it.type.list_size, it.type.value_type) if listed else (1, it.type)
                place = slice(self.fields, self.fields + size)
                self.numbers[it.name], self.fields = (place, _dtype(type_)), place.stop

    def batch(self, cells: Cells, labeller: Labeller, names: Sequence[str] = ()) -> pa.RecordBatch:
        schema = pa.schema(map(self.schema.field, names)) if names else self.schema
        found = []
        for name, type_ in zip(schema.names, schema.types, strict=True):
            if name in self.texts:
                found.append(texts_of(cells, self.texts.index(name), type_))
            elif name in self.labels:
                found.append(labeller(cells.fields[len(self.texts) + self.labels.index(name)]))
            else:
                place, dtype = self.numbers[name]
                bits = cells.fields[place].T.astype(f"i{dtype.itemsize}", "C", copy=False)
                numbers = pa.array(bits.ravel().view(dtype))
                listed = pa.types.is_fixed_size_list(type_)
                found.append(
                    pa.FixedSizeListArray.from_arrays(numbers, type=type_) if listed else numbers
                )
        return pa.RecordBatch.from_arrays(found, schema=schema)


shape_of = cache(Shape)


class Flat:
    def __init__(self, batch: pa.RecordBatch) -> None:
        self.shape = shape = shape_of(batch.schema)
        fields = np.empty((shape.fields, len(batch)), np.int64)
        starts = np.empty((len(shape.texts), len(batch)), np.int64)
        pieces, size = [np.zeros(0, np.uint8)], 0
        for field, name in enumerate(shape.texts):
            offsets, data = columns.parts(batch[name])
            np.subtract(offsets[1:], offsets[:-1], out=fields[field])
            np.add(offsets[:-1], size - offsets[0], out=starts[field])
            pieces.append(data[offsets[0] : offsets[-1]])
            size += len(pieces[-1])
        labels, size = [_NO_LABELS], 0
        for field, name in enumerate(shape.labels, len(shape.texts)):
            np.add(columns.codes_of(column := batch[name]), size, out=fields[field])
            labels.append(column.dictionary)
            size += len(labels[-1])
        for name, (place, dtype) in shape.numbers.items():
            column = batch[name]
            numbers = column.flatten() if isinstance(column, pa.FixedSizeListArray) else column
            fields[place] = numbers.to_numpy().view(f"i{dtype.itemsize}").reshape(len(batch), -1).T
        self._cells = Cells(fields, starts, columns.as_bytes(np.concatenate(pieces)))
        self._labels = columns.parts(pa.concat_arrays(labels))

    def select(self, places: Ints) -> Selection:
        span = self.shape.label_fields
        return Selection(*_select(self._cells, places, span.start, span.stop, *self._labels))


def texts_of(cells: Cells, column: int = 0, type_: pa.DataType | None = None) -> pa.Array:
    offsets, data = columns.gather(cells.data, cells.starts[column], cells.fields[column])
    return columns.from_parts(offsets, data, type_ or pa.string())


_NO_LABELS = pa.array([], pa.string())


def _dtype(type_: pa.DataType) -> np.dtype[Any]:
    return pa.array([], type_).to_numpy().dtype


@numba.njit(cache=True, nogil=True)
def _take(table: Ints, places: Ints) -> Ints:
    taken = np.empty((len(table), len(places)), np.int64)
    for line in range(len(table)):
        source, target = table[line], taken[line]
        for row in range(len(places)):
            target[row] = source[np.uint64(places[row])]
    return taken


@numba.njit(cache=True, nogil=True)
def _select(
    cells: Cells, places: Ints, first_label: int, end_label: int, offsets: Ints, data: columns.Bytes
) -> tuple[Cells, Cells]:
    fields = _take(cells.fields, places)
    codes, numbers = fields[first_label:end_label].ravel(), np.zeros(len(offsets) - 1, np.int64)
    for cell in range(len(codes)):
        numbers[np.uint64(codes[cell])] = 1
    used = np.flatnonzero(numbers)
    numbers[used] = np.arange(len(used))
    for cell in range(len(codes)):
        codes[cell] = numbers[np.uint64(codes[cell])]
    starts = offsets[used].reshape(1, len(used))
    labels = Cells(offsets[used + 1].reshape(1, len(used)) - starts, starts, data)
    return Cells(fields, _take(cells.starts, places), cells.data), labels
