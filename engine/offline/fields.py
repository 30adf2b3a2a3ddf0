"""Finds a log's fields among a table's columns, and reads each one strictly."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from banditstream.values import as_category, as_number
from engine.errors import InputError
from engine.files.columns import is_text, mask, texts
from engine.files.json_lines import parse_object
from engine.files.numbers import Numbers
from engine.files.table import Rows, Table
from engine.files.times import Times
from evaluation.batch import CONTEXT
from policies.arrays import Flags, Floats

FIELDS = (
    *("arm", "reward", "propensity", "candidates", "context", "ts", "reward_ts"),
    *("campaign", "slice", "group", "user", "open", "click_open", "conversion_open", "maturity"),
    *("clicked", "click_ts", "click_closes"),
    *("converted", "conversion_ts", "conversion_closes", "value", "cost"),
    "weight",
)
_AFTER_THE_CHOICE = ("arm", "reward", "clicked", "converted")
# These too, in a log that has the engine's outcomes in place of a reward.
_OUTCOME_DETAILS = ("value", "cost", "click_ts", "conversion_ts")
_TRUTHS = {"true": "1", "yes": "1", "t": "1", "false": "0", "no": "0", "f": "0"}


class Fields:
    def __init__(self, table: Table, sources: Mapping[str, str]) -> None:
        """`sources` gives the column of each field that has another name in this table."""
        for field in sources:
            if field not in FIELDS and not field.startswith(CONTEXT):
                known = ", ".join(FIELDS)
                raise InputError(f"--columns names {field!r}; use context.NAME or one of {known}")
        self.table = table
        self.columns = {field: table.require(name, field) for field, name in sources.items()}
        # A column that happens to be called weight is more likely a product's than a sample's.
        for field in set(FIELDS) - {"weight", *sources}:
            if (column := table.find(field)) and column not in self.columns.values():
                self.columns[field] = column
        self._numbers: dict[str, Numbers] = {}
        self._times: dict[str, Times] = {}

    def __contains__(self, field: str) -> bool:
        return field in self.columns

    def require(self, field: str) -> None:
        if field not in self:
            self.columns[field] = self.table.require(field)

    def require_context(self, name: str) -> None:
        """A context field is a key of the `context` column, or a column of its own."""
        field = CONTEXT + name
        if field in self:
            return
        column = self.table.find(field) or self.table.find(name)
        # A model that is shown the answer predicts it, and every estimate becomes the log's mean.
        unknown = _AFTER_THE_CHOICE + (() if "reward" in self else _OUTCOME_DETAILS)
        later = next((it for it in unknown if self.columns.get(it, "") == column), None)
        if column and not later:
            self.columns[field] = column
        elif "context" not in self:
            self.table.require(name, field)
            raise InputError(
                f"{self.table.name}: the column {column} is the log's `{later}`, so it cannot be "
                "context; use fields that were known before the choice"
            )

    def batches(self, fields: Iterable[str]) -> Iterator[Rows]:
        columns = dict.fromkeys(self.columns[field] for field in fields if field in self)
        for rows in self.table.batches(list(columns)):
            for broken in rows.broken:
                raise InputError(f"{self.table.place(broken.line)}: {broken.reason}")
            if len(rows.lines):
                yield rows

    def check(self, rows: Rows, field: str, wrong: Flags, remedy: str) -> None:
        if wrong.any():
            self._refuse(rows, field, int(wrong.argmax()), remedy)

    def text(self, rows: Rows, field: str) -> pa.Array:
        return texts(rows.columns[self.columns[field]])

    def names(self, rows: Rows, field: str) -> pa.Array:
        """Text that no row may lack."""
        names = self.text(rows, field)
        self.check(rows, field, ~mask(pc.not_equal(names, "")), "every row needs one")
        return names

    def equals(self, rows: Rows, field: str, text: str) -> Flags:
        return mask(pc.equal(self.text(rows, field), text))

    def numbers(self, rows: Rows, field: str, empty: float | None = None) -> Floats:
        """True and false are 1 and 0. An empty cell is refused, unless `empty` says what it is."""
        column = self.columns[field]
        converter = self._numbers.setdefault(column, Numbers(self.table, column))
        cells, like, distinct = rows.columns[column], slice(None), rows
        if is_text(cells):  # few spellings, and reading one is slow
            encoded = cells.dictionary_encode(null_encoding="encode")
            like, words = encoded.indices.to_numpy(), encoded.dictionary.cast(pa.string())
            truths = pc.index_in(pc.ascii_lower(words), pa.array(list(_TRUTHS)))
            words = pc.coalesce(pa.array(list(_TRUTHS.values())).take(truths), words)
            lines = rows.lines[np.unique(like, return_index=True)[1]]
            distinct = replace(rows, columns={column: words}, lines=lines)
        values, unreadable = converter.convert(distinct)
        numbers = values.fill_null(np.nan if empty is None else empty).to_numpy()[like]
        self.check(rows, field, unreadable[like] | np.isnan(numbers), converter.remedy)
        return numbers

    def times(self, rows: Rows, field: str, *, required: bool = False) -> pa.Array:
        column = self.columns[field]
        converter = self._times.setdefault(column, Times(self.table, column))
        values, unreadable = converter.convert(rows)
        self.check(rows, field, mask(values.is_null()) if required else unreadable, Times.remedy)
        return values

    def candidates(self, rows: Rows) -> pa.Array:
        """Sorted JSON lists, or null. They come as lists, JSON, or names parted by | , or ;."""
        cells = rows.columns[self.columns["candidates"]]
        if pa.types.is_nested(cells.type) and hasattr(cells.type, "value_type"):
            names = cells.cast(pa.list_(pa.string()))
            cells, separator = pc.binary_join(names, "\0"), "\0"
        else:
            cells, separator = texts(cells), None
        encoded = cells.dictionary_encode()
        offers = []
        for code, text in enumerate(encoded.dictionary.to_pylist()):
            if (offer := _offer(text, separator)) is None:
                row = pc.index(encoded.indices, code).as_py()
                self._refuse(rows, "candidates", row, 'write a list such as ["red","blue"]')
            offers.append(orjson.dumps(offer).decode() if offer else None)
        return pa.array(offers, pa.string()).take(encoded.indices)

    def context(self, rows: Rows, names: Sequence[str]) -> dict[str, pa.Array]:
        nested = self._nested(rows, names) if names and "context" in self else {}
        columns = {}
        for name in names:
            own = [self.text(rows, CONTEXT + name)] if CONTEXT + name in self else []
            found = [nested[name]] if name in nested else []
            columns[CONTEXT + name] = pc.coalesce(*found, *own, pa.nulls(len(rows.lines), "string"))
        return columns

    def _nested(self, rows: Rows, names: Sequence[str]) -> dict[str, pa.Array]:
        cells = rows.columns[self.columns["context"]]
        if pa.types.is_struct(cells.type):
            present = (name for name in names if cells.type.get_field_index(name) >= 0)
            return {name: texts(pc.struct_field(cells, [name])) for name in present}
        if pa.types.is_map(cells.type):
            return {name: texts(pc.map_lookup(cells, name, "first")) for name in names}
        encoded = texts(cells).dictionary_encode()
        objects = [parse_object(it.encode() or b"{}") for it in encoded.dictionary.to_pylist()]
        if None in objects:
            row = pc.index(encoded.indices, objects.index(None)).as_py()
            self._refuse(rows, "context", row, 'write an object such as {"device":"ios"}')
        values = {name: [_as_text((it or {}).get(name)) for it in objects] for name in names}
        return {
            name: pa.array(it, pa.string()).take(encoded.indices) for name, it in values.items()
        }

    def _refuse(self, rows: Rows, field: str, row: int, remedy: str) -> NoReturn:
        column = self.columns[field]
        cell = rows.columns[column][row].as_py()
        written = "empty" if cell is None else f"{cell!r:.60}"
        raise InputError(f"{self.table.place(rows.lines[row])}: {column} is {written}; {remedy}")


def only_rows(rows: Rows, keep: Flags) -> Rows:
    if keep.all():
        return rows
    columns = {name: cells.filter(keep) for name, cells in rows.columns.items()}
    return replace(rows, columns=columns, lines=rows.lines[keep])


def _offer(text: str, separator: str | None) -> list[str] | None:
    names: Any
    if separator is None and text.startswith("["):
        names = (parse_object(f'{{"names":{text}}}'.encode()) or {}).get("names")
    else:
        separator = separator or next((it for it in "|;" if it in text), ",")
        names = [it if separator == "\0" else it.strip() for it in text.split(separator) if it]
    if names is None or None in (listed := set(map(as_category, names))):
        return None
    return sorted(filter(None, listed))


def _as_text(value: object) -> str | None:
    if (category := as_category(value)) is not None:
        return category
    return None if (number := as_number(value)) is None else repr(number)
