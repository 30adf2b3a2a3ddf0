"""Reads Parquet."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from engine.files.spelling import Spelling
from engine.files.stored import BLOCK_BYTES, Stored
from engine.files.table import Rows, Table

MAX_BATCH_ROWS = 65_536
MAX_BATCH_CELLS = 1_000_000


class ParquetTable(Table):
    row_word = "row"

    def __init__(self, stored: Stored, spelling: Spelling) -> None:
        super().__init__(stored.name, spelling)
        self._stored = stored
        with stored.explaining_faults():
            self.columns = pq.read_schema(stored.path).names

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[Rows]:
        names = list(dict.fromkeys(self.columns if columns is None else columns))
        size = max(1, min(MAX_BATCH_ROWS, MAX_BATCH_CELLS // max(len(names), 1)))
        done = 0
        with (
            self._stored.explaining_faults(),
            pq.ParquetFile(self._stored.path, buffer_size=BLOCK_BYTES, pre_buffer=False) as file,
        ):
            for batch in file.iter_batches(size, columns=names):
                numbers = np.arange(done, done + batch.num_rows) + 1
                done += batch.num_rows
                cells = {name: _decoded(batch.column(name)) for name in names}
                yield Rows(cells, numbers, (), done / file.metadata.num_rows)


def _decoded(cells: pa.Array) -> pa.Array:
    return cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells
