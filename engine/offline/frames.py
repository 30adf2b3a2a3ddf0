"""A dataframe as a table, so that it is read by the same rules as a file."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from engine.errors import InputError
from engine.files.parquet import MAX_BATCH_ROWS
from engine.files.spelling import Spelling
from engine.files.table import Rows, Table


class FrameTable(Table):
    """Takes pandas, Polars, Arrow and DuckDB frames, and mappings of columns."""

    row_word = "row"

    def __init__(self, frame: Any, name: str = "the dataframe") -> None:
        super().__init__(name, Spelling())
        # These convert a column at a time, so that an odd column that is not used does no harm.
        by_column = isinstance(frame, Mapping) or hasattr(frame, "iloc")
        try:
            source = dict(frame.items()) if by_column else _columns(pa.table(frame))
        except (pa.ArrowException, TypeError, ValueError) as error:
            raise InputError(f"{name}: expected a dataframe or a mapping of columns") from error
        self._source = {str(key): column for key, column in source.items()}
        self.columns = list(self._source)

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[Rows]:
        names = self.columns if columns is None else columns
        try:
            table = pa.table({name: self._source[name] for name in names})
        except (pa.ArrowException, TypeError) as error:
            raise InputError(f"{self.name}, columns {', '.join(names)}: {error}") from None
        done = 0
        for batch in filter(len, table.to_batches(MAX_BATCH_ROWS)):
            cells = {
                name: it.dictionary_decode() if pa.types.is_dictionary(it.type) else it
                for name, it in _columns(batch).items()
            }
            done += len(batch)
            yield Rows(cells, np.arange(done - len(batch), done) + 1, (), done / len(table))


def _columns(table: pa.Table | pa.RecordBatch) -> dict[str, Any]:
    return dict(zip(table.column_names, table.columns, strict=True))
