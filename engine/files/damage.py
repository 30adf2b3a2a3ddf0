"""Refuses columns that would be valid as events, and yet be counted wrongly."""

import pyarrow.compute as pc

from engine.errors import InputError
from engine.files.columns import is_text, matches
from engine.files.numbers import CURRENCY
from engine.files.table import Rows, Table

_SIGNS = {"€": "EUR", "£": "GBP", "$": "USD", "¥": "JPY"}


def refuse_rounded_ids(table: Table, column: str, rows: Rows) -> None:
    """Ids that a spreadsheet has rounded join nothing, and pass for copies of each other."""
    cells = rows.columns[column]
    if is_text(cells) and (rounded := matches(cells, r"^\d([.,]\d+)?E\+\d\d$")).any():
        first = int(rounded.argmax())
        raise InputError(
            f"{table.place(rows.lines[first])}: {column} is {cells[first]}, a long number that a "
            "spreadsheet has rounded; export it again with that column as text"
        )


class OneCurrency:
    """Signs are dropped from amounts, so a column may have only one."""

    def __init__(self, table: Table, column: str) -> None:
        self._table = table
        self._column = column
        self._first: str | None = None

    def check(self, rows: Rows) -> None:
        cells = rows.columns[self._column]
        if not is_text(cells):
            return
        signs = pc.struct_field(pc.extract_regex(cells, f"(?P<sign>{CURRENCY})"), "sign")
        for sign in pc.unique(signs.drop_null()).to_pylist():
            self._first = self._first or sign
            if _SIGNS.get(sign, sign) != _SIGNS.get(self._first, self._first):
                place = self._table.place(rows.lines[pc.index(signs, sign).as_py()])
                raise InputError(
                    f"{place}: {self._column} is in {sign}, and earlier in {self._first}; "
                    "convert the amounts, or give conversions a `currency` column"
                )
