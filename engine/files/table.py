"""What a table is, whatever its format."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from engine.errors import InputError
from engine.files.spelling import Spelling


class BrokenRow(NamedTuple):
    """A row that could not be cut into the table's columns."""

    line: int
    raw: bytes
    reason: str


@dataclass(frozen=True)
class Rows:
    """One batch. Text files give text, with null for an empty cell; others keep their types."""

    columns: dict[str, pa.Array]
    lines: NDArray[np.int64]  # where each row starts, from 1
    broken: Sequence[BrokenRow]
    progress: float  # the share of the file read so far


def fold(name: str) -> str:
    """`Conversion ID` and `conversion_id` name the same column."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


class Table(ABC):
    """A file of rows. It can be read any number of times, also by two readers at once."""

    columns: Sequence[str]
    row_word = "line"
    # Whether the file comes from a place where a point may group thousands.
    may_use_decimal_comma = False

    def __init__(self, name: str, spelling: Spelling) -> None:
        self.name = name
        self.spelling = spelling

    @abstractmethod
    def batches(self, columns: Sequence[str] | None = None) -> Iterator[Rows]:
        """The rows that are not empty, with these columns or all, in bounded memory."""

    def find(self, name: str) -> str | None:
        """The column of that name, whatever its letter case and spacing."""
        matches = [column for column in self.columns if column == name] or [
            column for column in self.columns if fold(column) == fold(name)
        ]
        if len(matches) > 1:
            raise InputError(f"{self.name}: {len(matches)} columns are named {name}; rename one")
        return matches[0] if matches else None

    def require(self, name: str, field: str | None = None) -> str:
        """`find`, for a column that must be there to fill `field`."""
        if (column := self.find(name)) is None:
            found = ", ".join(f"{column:.40}" for column in self.columns[:30]) or "none"
            raise InputError(
                f"{self.name}: no column {name!r} (its columns: {found}); "
                f"name the right one with --columns {field or name}=COLUMN"
            )
        return column

    def place(self, line: int) -> str:
        return f"{self.name}, {self.row_word} {line}"
