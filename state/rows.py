"""Arrow batches stored in pages, so that one row is read without its neighbours.

A label's text is stored once for the batch, in pages of its own, and a row holds its location.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from state import columns
from state.columns import Ints
from state.flat import Selection, shape_of, texts_of
from state.packing import Cells
from state.pages import PAGE_ENTRIES, Pages


class Written(NamedTuple):
    label_pages: range
    row_pages: range
    locations: Ints


class Rows:
    def __init__(self, pages: Pages, schema: pa.Schema) -> None:
        self._pages = pages
        self._shape = shape_of(schema)
        self._size = self._shape.fields, len(self._shape.texts)

    def write(self, selection: Selection, first_page: int) -> Written:
        label_pages, label_locations = self._pages.write(selection.labels, first_page)
        numbers = selection.rows.fields[self._shape.label_fields]
        numbers[:] = label_locations.take(numbers)
        return Written(label_pages, *self._pages.write(selection.rows, label_pages.stop))

    def read(self, locations: Ints, names: Sequence[str] = ()) -> pa.RecordBatch:
        return self._batch(self._pages.read(locations, *self._size), names)

    def read_all(self, pages: range, names: Sequence[str] = ()) -> tuple[Ints, pa.RecordBatch]:
        locations, cells = self._pages.read_all(pages, *self._size)
        return locations, self._batch(cells, names)

    def _batch(self, cells: Cells, names: Sequence[str]) -> pa.RecordBatch:
        shape = self._shape
        wanted = [len(shape.texts) + shape.labels.index(it) for it in names if it in shape.labels]
        fields = wanted if names else shape.label_fields
        # One read for all labels, since they share pages.
        locations = cells.fields[fields]
        distinct, which = np.unique(locations, return_inverse=True)
        cells.fields[fields] = which.reshape(locations.shape)
        texts = texts_of(self._pages.read(distinct, 1, 1)) if len(distinct) else None

        def labeller(numbers: Ints) -> pa.DictionaryArray:
            assert texts is not None
            used, codes = np.unique(numbers, return_inverse=True)
            encoded = texts.take(used).dictionary_encode()
            return columns.labels(columns.codes_of(encoded)[codes], encoded.dictionary)

        return shape.batch(cells, labeller, names)


def page_of(locations: Ints) -> Ints:
    return locations // PAGE_ENTRIES
