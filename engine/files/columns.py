"""What the column converters share, and the simplest of them: text."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from engine.files.table import Table

Mask = NDArray[np.bool_]

# In a column of numbers or times, these mean that there is none. In text they are text.
_NOTHING = pa.array(["", "-", "na", "n/a", "#n/a", "null", "none", "nat", "\\n"])


class Converted(NamedTuple):
    """`values` is null where a cell is empty, and where it is `unreadable`."""

    values: pa.Array
    unreadable: Mask


def is_text(cells: pa.Array) -> bool:
    return cells.type in (pa.string(), pa.large_string(), pa.string_view())


def mask(flags: pa.Array) -> Mask:
    return flags.fill_null(False).to_numpy(zero_copy_only=False)


def matches(cells: pa.Array, pattern: str) -> Mask:
    return mask(pc.match_substring_regex(cells, pattern))


def only(cells: pa.Array, keep: Mask) -> pa.Array:
    """Null wherever `keep` is false."""
    return cells if keep.all() else pc.if_else(keep, cells, None)


def texts(cells: pa.Array) -> pa.Array:
    """Ids, arms and categories as text. A whole number is its digits, even if stored as 3.0."""
    if pa.types.is_floating(cells.type):
        cells = cells.cast(pa.float64())
        whole = mask(pc.equal(pc.floor(cells), cells)) & mask(pc.less_equal(pc.abs(cells), 2.0**53))
        digits = only(cells, whole).cast(pa.int64()).cast(pa.string())
        return pc.coalesce(digits, only(cells, ~mask(pc.is_nan(cells))).cast(pa.string()))
    if is_text(cells) or pa.types.is_integer(cells.type) or pa.types.is_boolean(cells.type):
        return cells.cast(pa.string())
    return pa.array(map(_text, cells.to_pylist()), pa.string())


def _text(value: object) -> str | None:
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return None if value is None else str(value)


def filled_texts(cells: pa.Array) -> pa.Array:
    """Trimmed text, null where a cell says that there is no number or time."""
    cells = pc.utf8_trim_whitespace(texts(cells))
    if pc.string_is_ascii(cells).false_count:
        cells = pc.utf8_normalize(cells, "NFKC")  # full-width digits, and no-break spaces
    return only(cells, ~mask(pc.is_in(pc.ascii_lower(cells), _NOTHING)))


def survey(table: Table, column: str, witnessed: Callable[[pa.Array], set[str]]) -> set[str]:
    """Reads a column until some cells show how it is spelled, and returns what they show."""
    for rows in table.batches([column]):
        if conventions := witnessed(filled_texts(rows.columns[column])):
            return conventions
    return set()
