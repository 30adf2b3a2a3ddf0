"""A column of yes or no."""

import pyarrow as pa
import pyarrow.compute as pc

from engine.files.columns import Converted, filled_texts, mask, only
from engine.files.table import Rows, Table

_YES, _NO = pa.array(["true", "t", "yes", "y", "1"]), pa.array(["false", "f", "no", "n", "0"])


class Flags:
    remedy = "write true or false"

    def __init__(self, table: Table, column: str) -> None:
        self.column = column

    def convert(self, rows: Rows) -> Converted:
        words = pc.utf8_lower(filled_texts(rows.columns[self.column]))
        yes = pc.is_in(words, _YES)
        known = mask(yes) | mask(pc.is_in(words, _NO))
        return Converted(only(yes, known), mask(words.is_valid()) & ~known)
