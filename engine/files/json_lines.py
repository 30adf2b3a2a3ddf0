"""Reads JSON Lines, as the lines themselves or as columns."""

import codecs
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import orjson
import pyarrow as pa
from numpy.typing import NDArray

from engine.errors import InputError
from engine.files.spelling import Spelling
from engine.files.stored import BLOCK_BYTES, Stored
from engine.files.table import BrokenRow, Rows, Table


class Lines(NamedTuple):
    values: list[bytes]
    numbers: NDArray[np.int64]
    progress: float


class JsonLinesTable(Table):
    """`columns` has the keys of the first few megabytes; `batches` takes any key.

    A column's type may differ from batch to batch. Objects and lists come as JSON text.
    """

    def __init__(self, stored: Stored, spelling: Spelling) -> None:
        super().__init__(stored.name, spelling)
        self._stored = stored

    @cached_property
    def columns(self) -> Sequence[str]:  # type: ignore[override]
        first = next(self.lines(), None)
        objects = map(parse_object, first.values if first else ())
        return list(dict.fromkeys(key for fields in objects for key in fields or ()))

    def lines(self) -> Iterator[Lines]:
        """The lines that are not blank, byte for byte, without their endings."""
        done, rest = 0, b""
        with self._stored.read(self.spelling.encoding) as reading:
            block = reading.stream.read(BLOCK_BYTES)
            while block:
                text, block = rest + block, reading.stream.read(BLOCK_BYTES)
                # A block may end inside a line, or between the two bytes of a line's ending.
                end = max(text.rfind(b"\n"), text.rfind(b"\r", 0, -1)) + 1 if block else len(text)
                text, rest = text[:end], text[end:]
                values = (text if done else text.removeprefix(codecs.BOM_UTF8)).splitlines()
                filled = [i for i, value in enumerate(values) if value and not value.isspace()]
                numbers = np.array(filled, np.int64) + done + 1
                done += len(values)
                if len(rest) > BLOCK_BYTES:
                    raise InputError(
                        f"{self.place(done + 1)} is over {BLOCK_BYTES >> 20} MB long; "
                        "write one object on each line"
                    )
                if filled:
                    yield Lines([values[i] for i in filled], numbers, reading.progress())

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[Rows]:
        names = self.columns if columns is None else columns
        for values, numbers, progress in self.lines():
            parsed = [parse_object(value) for value in values]
            objects = [fields for fields in parsed if fields is not None]
            whole = np.array([fields is not None for fields in parsed])
            broken = [
                BrokenRow(int(numbers[i]), values[i], "not a JSON object")
                for i in np.flatnonzero(~whole)
            ]
            cells = {name: _column([fields.get(name) for fields in objects]) for name in names}
            yield Rows(cells, numbers[whole], broken, progress)


def parse_object(value: bytes) -> dict[str, Any] | None:
    try:
        parsed = orjson.loads(value)
    except orjson.JSONDecodeError:
        return None
    return parsed if isinstance(parsed, dict) else None


def _column(values: list[Any]) -> pa.Array:
    kinds = set(map(type, values)) - {type(None)}
    if kinds in ({str}, {bool}) or (
        kinds and kinds <= {int, float} and all(abs(v) <= 2**53 for v in values if v is not None)
    ):
        return pa.array(values)
    texts = [v if v is None or isinstance(v, str) else orjson.dumps(v).decode() for v in values]
    return pa.array(texts, pa.string())
