"""Reads a column of numbers, as people and spreadsheets write them."""

from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from engine.errors import InputError
from engine.files.columns import Converted, Mask, filled_texts, mask, matches, only, survey
from engine.files.table import Rows, Table


def _pattern(mark: str, group: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}([{group}]\d{{3}})+|[1-9]\d?([{group}]\d\d)+[{group}]\d{{3}}"
    return rf"^[+-]?((\d+|{grouped})([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?$"


_WITH_POINT = _pattern(".", ",")
_WITH_COMMA = _pattern(",", ".")
CURRENCY = r"\p{Sc}|^(?:USD|EUR|GBP|JPY|CHF)|(?:USD|EUR|GBP|JPY|CHF)$"
_REWRITES = [
    (r"[\x{2212}\x{2013}]", "-"),
    (rf" *({CURRENCY}|%$) *", ""),
    (r"[ '\x{2019}](\d{3})", r"\1"),  # 1 234 and 1'234
    (r"^\((.*)\)$", r"-\1"),  # accountants' negatives
    (r"^(.*\d)-$", r"-\1"),
]


class Numbers:
    """`1.234` and `1,234` follow `--decimal`, or else the column's other cells."""

    remedy = "write a number such as 12.5"

    def __init__(self, table: Table, column: str) -> None:
        self._table = table
        self.column = column

    def convert(self, rows: Rows) -> Converted:
        """Finite doubles. Raises InputError for a cell that can be read in two ways."""
        cells = rows.columns[self.column]
        if pa.types.is_floating(cells.type):
            cells = only(cells, ~mask(pc.is_nan(cells)))  # a dataframe's empty cell
        if pa.types.is_primitive(cells.type) and not pa.types.is_temporal(cells.type):
            values = cells.cast(pa.float64(), safe=False)
        else:
            cells = filled_texts(cells)
            values = self._read(cells, rows)
        finite = mask(pc.is_finite(values))
        return Converted(only(values, finite), mask(cells.is_valid()) & ~finite)

    @cached_property
    def decimal_mark(self) -> str | None:
        """`point`, `comma` or `mixed`; None if no cell shows it."""
        if self._table.spelling.decimal:
            return self._table.spelling.decimal
        shown = survey(self._table, self.column, _marks_shown)
        return shown.pop() if len(shown) == 1 else "mixed" if shown else None

    def _read(self, cells: pa.Array, rows: Rows) -> pa.Array:
        bare = _bare(cells)
        point, comma = matches(bare, _WITH_POINT), matches(bare, _WITH_COMMA)
        two_ways = point & comma & matches(bare, "[.,]")
        mark = self._table.spelling.decimal
        if mark:
            point, comma = point & (mark == "point"), comma & (mark == "comma")
        elif two_ways.any() and self._settle(bare, two_ways, rows) == "comma":
            point &= ~two_ways
        plain = pc.replace_substring(only(bare, point), ",", "")
        if (comma & ~point).any():
            ungrouped = pc.replace_substring(only(bare, comma), ".", "")
            plain = pc.coalesce(plain, pc.replace_substring(ungrouped, ",", "."))
        values = plain.cast(pa.float64())
        return pc.if_else(pc.ends_with(cells, "%"), pc.divide(values, 100.0), values)

    def _settle(self, bare: pa.Array, two_ways: Mask, rows: Rows) -> str:
        if self.decimal_mark in ("point", "comma"):
            return self.decimal_mark
        if self.decimal_mark is None and not self._table.may_use_decimal_comma:
            two_ways = two_ways & matches(bare, ",")
            if not two_ways.any():
                return "point"
        first = int(two_ways.argmax())
        text = bare[first].as_py()
        raise InputError(
            f"{self._table.place(rows.lines[first])}: {self.column} is {text}, which could be "
            f"{text.replace(',', '.')} with decimals, or {text.replace(',', '').replace('.', '')}; "
            "give the file's decimal mark with --decimal point or --decimal comma"
        )


def _bare(cells: pa.Array) -> pa.Array:
    if matches(cells, r"[^\d.,]").any():
        for pattern, replacement in _REWRITES:
            cells = pc.replace_substring_regex(cells, pattern, replacement)
    return cells


def _marks_shown(cells: pa.Array) -> set[str]:
    bare = _bare(cells)
    point, comma = matches(bare, _WITH_POINT), matches(bare, _WITH_COMMA)
    return {m for m, alone in [("point", point & ~comma), ("comma", comma & ~point)] if alone.any()}
