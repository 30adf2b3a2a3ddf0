"""Arrow batches stored row by row in pages, so that one row is read without its neighbours.

A row is a fixed header, with a field for each column, and then its texts. The field holds a
number's value, a text's length, or how far back a label's text is stored: once for the batch.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from state import columns
from state.columns import Bytes, Ints
from state.pages import PAGE_ENTRIES, Pages, lay_out


class Written(NamedTuple):
    label_pages: range
    row_pages: range
    locations: Ints


def _is_text(type_: pa.DataType) -> bool:
    return type_ in (pa.string(), pa.binary())


class Rows:
    def __init__(self, pages: Pages, schema: pa.Schema) -> None:
        self._pages = pages
        self._schema = schema
        self._labels = [field.name for field in schema if field.type == columns.LABEL]
        self._texts = [field.name for field in schema if _is_text(field.type)]
        indirect = {*self._labels, *self._texts}
        self._numbers = [name for name in schema.names if name not in indirect]
        self._header = np.dtype(
            [(f.name, "<u4" if f.name in indirect else f.type.to_pandas_dtype()) for f in schema]
        )

    def write(self, batch: pa.RecordBatch, first_page: int) -> Written:
        batch = columns.trim(batch)
        label_pages, label_locations = self._write_labels(batch, first_page)

        headers = np.empty(len(batch), self._header)
        sizes = np.full(len(batch), self._header.itemsize)
        pieces = []
        for name in self._texts:
            offsets, data = columns.parts(batch[name])
            headers[name] = lengths = np.diff(offsets)
            pieces.append((data, offsets[:-1], lengths))
            sizes += lengths
        locations = lay_out(sizes, label_pages.stop)
        for name in self._numbers:
            headers[name] = batch[name].to_numpy()
        for name in self._labels:
            headers[name] = locations - label_locations[columns.codes_of(batch[name])]
            label_locations = label_locations[len(batch[name].dictionary) :]

        widths = np.full(len(batch), self._header.itemsize)
        offsets = columns.offsets_of(sizes)
        packed, places = np.empty(offsets[-1], np.uint8), offsets[:-1].copy()
        header_piece = (columns.as_bytes(headers), columns.offsets_of(widths)[:-1], widths)
        for data, starts, lengths in [header_piece, *pieces]:
            columns.copy_ranges(data, starts, lengths, packed, places)
            places += lengths
        return Written(label_pages, self._pages.write(locations, offsets, packed), locations)

    def _write_labels(self, batch: pa.RecordBatch, first_page: int) -> tuple[range, Ints]:
        if not self._labels:
            return range(first_page, first_page), np.zeros(0, np.int64)
        texts = pa.concat_arrays([batch[name].dictionary for name in self._labels])
        offsets, data = columns.parts(texts)
        locations = lay_out(np.diff(offsets), first_page)
        return self._pages.write(locations, offsets, data), locations

    def read(self, locations: Ints, names: Sequence[str] | None = None) -> pa.RecordBatch:
        data, starts, _ = self._pages.read(locations)
        return self._unpack(locations, data, starts, names or self._schema.names)

    def read_all(
        self, pages: range, names: Sequence[str] | None = None
    ) -> tuple[Ints, pa.RecordBatch]:
        locations, (data, starts, _) = self._pages.read_all(pages)
        return locations, self._unpack(locations, data, starts, names or self._schema.names)

    def _unpack(
        self, locations: Ints, data: Bytes, starts: Ints, names: Sequence[str]
    ) -> pa.RecordBatch:
        widths = np.full(len(starts), self._header.itemsize)
        headers = columns.gather(data, starts, widths)[1].view(self._header)
        found = {name: pa.array(headers[name].copy()) for name in self._numbers if name in names}
        starts = starts + widths
        for name in self._texts:
            lengths = headers[name].astype(np.int64)
            if name in names:
                type_ = self._schema.field(name).type
                found[name] = columns.from_parts(*columns.gather(data, starts, lengths), type_)
            starts += lengths
        if wanted := [name for name in self._labels if name in names]:
            # One read for all labels, since they share pages.
            distinct = [
                np.unique(locations - headers[name], return_inverse=True) for name in wanted
            ]
            spans = self._pages.read(np.concatenate([places for places, _ in distinct]))
            texts = columns.from_parts(*columns.gather(*spans), pa.string())
            for name, (places, which) in zip(wanted, distinct, strict=True):
                encoded = texts[: len(places)].dictionary_encode()
                found[name] = columns.labels(columns.codes_of(encoded)[which], encoded.dictionary)
                texts = texts[len(places) :]
        return pa.record_batch({name: found[name] for name in names})


def page_of(locations: Ints) -> Ints:
    return locations // PAGE_ENTRIES
