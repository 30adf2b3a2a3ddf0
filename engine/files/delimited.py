"""Reads CSV and TSV. Every cell stays text, so `007` and `no` survive."""

from collections import deque
from collections.abc import Collection, Iterator, Sequence
from functools import reduce
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from engine.errors import InputError
from engine.files.header import find_header
from engine.files.spelling import Spelling
from engine.files.stored import BLOCK_BYTES, Stored
from engine.files.table import BrokenRow, Rows, Table


class DelimitedTable(Table):
    def __init__(
        self, stored: Stored, spelling: Spelling, head: str, expect: Collection[str]
    ) -> None:
        super().__init__(stored.name, spelling)
        self._stored = stored
        header = find_header(head, expect)
        if header is None:
            raise InputError(f"{self.name}: found no header; the first row should name the columns")
        self._header = header
        self._has_rows = len(head.encode().splitlines()) > header.last_line
        self.columns = [name for name in header.names if name]
        self.may_use_decimal_comma = header.delimiter != ","

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[Rows]:
        if not self._has_rows:
            return
        names = self.columns if columns is None else columns
        misfits: deque[pyarrow.csv.InvalidRow] = deque()
        counter = _LineCounter(self._header.last_line)
        with self._stored.read(self.spelling.encoding) as reading:
            reader = self._reader(reading.stream, misfits)
            # The empty batch collects the misfits that follow the last whole row.
            for batch in chain(reader, [pa.RecordBatch.from_pylist([], reader.schema)]):
                lines, misfit_lines = counter.advance(batch, misfits)
                broken = [
                    self._broken(misfit, line)
                    for misfit, line in misfit_lines
                    if misfit.text.strip(f' \t"{self._header.delimiter}')
                ]
                self._refuse_swallowed_rows(batch, lines)
                cells = [_trimmed(column) for column in batch.columns]
                filled = reduce(pc.or_, (column.is_valid() for column in cells))
                wanted = {name: cells[self._header.names.index(name)] for name in names}
                if filled.false_count:
                    wanted = {name: column.filter(filled) for name, column in wanted.items()}
                    lines = lines[filled.to_numpy(zero_copy_only=False)]
                if len(lines) or broken:
                    yield Rows(wanted, lines, broken, reading.progress())

    def _reader(
        self, stream: pa.NativeFile, misfits: deque[pyarrow.csv.InvalidRow]
    ) -> pyarrow.csv.CSVStreamingReader:
        def set_aside(row: pyarrow.csv.InvalidRow) -> str:
            misfits.append(row)
            return "skip"

        positions = [str(position) for position in range(len(self._header.names))]
        return pyarrow.csv.open_csv(
            stream,
            pyarrow.csv.ReadOptions(
                column_names=positions,
                skip_rows=self._header.last_line,
                block_size=BLOCK_BYTES,
                use_threads=False,  # with threads, Arrow does not number the misfits
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self._header.delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,  # they count towards line numbers
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(positions, pa.string())),
        )

    def _broken(self, misfit: pyarrow.csv.InvalidRow, line: int) -> BrokenRow:
        if "\n" in misfit.text.rstrip():
            raise self._open_quote(line)
        reason = f"{misfit.actual_columns} cells, where the header has {misfit.expected_columns}"
        return BrokenRow(line, misfit.text.encode(), reason)

    def _refuse_swallowed_rows(self, batch: pa.RecordBatch, lines: NDArray[np.int64]) -> None:
        """A quote left open can make a valid cell out of the rows after it.

        Such a cell holds just the rest of its own row, and then a line that fits the table too.
        """
        delimiter = f"\\x{ord(self._header.delimiter):02x}"

        def cells(count: int) -> str:
            return delimiter.join([f"[^{delimiter}\\n]*"] * count)

        width = batch.num_columns
        for position, column in enumerate(batch.columns):
            if _has_line_break(column):
                next_row = f"({cells(width)}(\\n|$)|{cells(position + 1)}$)"
                pattern = f"^{cells(width - position)}\\n[\\r\\n]*{next_row}"
                first = pc.index(pc.match_substring_regex(column, pattern), True).as_py()
                if first >= 0 and width > 1:
                    raise self._open_quote(lines[first])

    def _open_quote(self, line: int) -> InputError:
        return InputError(
            f"{self.place(line)}: a quote is left open, and takes in the lines after it; "
            'close it, or write it as ""'
        )


class _LineCounter:
    """Arrow counts rows, and leaves misfits out of its batches; people count lines."""

    def __init__(self, header_line: int) -> None:
        self._last_row = header_line
        self._line_breaks = 0  # inside the cells so far

    def advance(
        self, batch: pa.RecordBatch, misfits: deque[pyarrow.csv.InvalidRow]
    ) -> tuple[NDArray[np.int64], list[tuple[pyarrow.csv.InvalidRow, int]]]:
        """The lines of the batch's rows, and of the misfits among them, which it takes."""
        taken: list[pyarrow.csv.InvalidRow] = []
        while misfits and misfits[0].number <= self._last_row + batch.num_rows + len(taken) + 1:
            taken.append(misfits.popleft())
        fits = np.ones(batch.num_rows + len(taken), bool)
        fits[[misfit.number - self._last_row - 1 for misfit in taken]] = False
        breaks = np.zeros(len(fits), np.int64)
        for column in filter(_has_line_break, batch.columns):
            breaks[fits] += pc.count_substring(column, "\n").to_numpy()
        first = self._last_row + self._line_breaks + 1
        lines = first + np.arange(len(fits)) + np.cumsum(breaks) - breaks
        self._last_row += len(fits)
        self._line_breaks += int(breaks.sum())
        return lines[fits], list(zip(taken, lines[~fits].tolist(), strict=True))


def _has_line_break(cells: pa.Array) -> bool:
    text = cells.buffers()[2]
    return text is not None and b"\n" in text.to_pybytes()


def _trimmed(cells: pa.Array) -> pa.Array:
    cells = pc.utf8_trim_whitespace(cells)
    empty = pc.equal(cells, "")
    return pc.if_else(empty, None, cells) if empty.true_count else cells
