"""Turns a table's rows into events, without judging them: that is the decoder's job."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from engine.errors import InputError
from engine.events.schema import OPTIONAL, REQUIRED
from engine.files.columns import is_text, matches, only, texts
from engine.files.damage import OneCurrency, refuse_rounded_ids
from engine.files.flags import Flags
from engine.files.json_lines import JsonLinesTable, parse_object
from engine.files.json_text import dumped, joined, json_objects, json_values, members
from engine.files.numbers import Numbers
from engine.files.table import Rows, Table, fold
from engine.files.times import Times

_CONVERTERS: dict[str, type[Times | Numbers | Flags]] = {
    "ts": Times,
    "retracted": Flags,
    **dict.fromkeys(("propensity", "version", "value", "cost", "revision"), Numbers),
}
_CONTEXT = "context."
_IDS = ("id", "user", "conversion_id")


@dataclass(frozen=True)
class Events:
    values: list[bytes]
    lines: NDArray[np.int64]
    # By position: what is wrong with a row, in the file's terms rather than the event's.
    hints: dict[int, str]
    progress: float


def likely_columns(kind: str, sources: Mapping[str, str]) -> list[str]:
    """The names to look for in a header. Refuses a `--columns` field that the kind lacks."""
    fields = REQUIRED[kind] + OPTIONAL[kind]
    for field in sources:
        if field not in fields and not ("context" in fields and field.startswith(_CONTEXT)):
            known = ", ".join(fields) + (", context.NAME" if "context" in fields else "")
            raise InputError(f"--columns names {field!r}, but the fields of {kind} are {known}")
    return [*fields, *sources.values()]


def read_events(table: Table, kind: str, sources: Mapping[str, str]) -> Iterator[Events]:
    """`sources` gives the column of each field that has another name in this table."""
    if isinstance(table, JsonLinesTable):
        keys = {field: table.require(key, field) for field, key in sources.items() if table.columns}
        for values, lines, progress in table.lines():
            yield Events(
                [_renamed(v, keys) for v in values] if keys else values, lines, {}, progress
            )
    else:
        writer = _EventWriter(table, kind, sources)
        yield from map(writer.write, table.batches(writer.columns))


def unused_columns(table: Table, kind: str, sources: Mapping[str, str]) -> list[str]:
    if isinstance(table, JsonLinesTable):
        known = {*REQUIRED[kind], *OPTIONAL[kind], *sources.values()}
        return [key for key in table.columns if key not in known]
    used = _EventWriter(table, kind, sources).columns
    return [column for column in table.columns if column not in used]


def _renamed(value: bytes, keys: Mapping[str, str]) -> bytes:
    written = parse_object(value)
    if written is None:
        return value
    event = {k: v for k, v in written.items() if k not in keys and k not in keys.values()}
    for field, key in keys.items():
        if key in written and not field.startswith(_CONTEXT):
            event[field] = written[key]
    for field, key in keys.items():
        if key in written and field.startswith(_CONTEXT):
            context = event["context"] = event.get("context") or {}
            if isinstance(context, dict):
                context[field.removeprefix(_CONTEXT)] = written[key]
    try:
        return orjson.dumps(event)
    except orjson.JSONEncodeError:  # nested too deeply, which the decoder will say
        return value


class _EventWriter:
    def __init__(self, table: Table, kind: str, sources: Mapping[str, str]) -> None:
        self._table = table
        self._fields = {field: table.require(name, field) for field, name in sources.items()}
        for field in REQUIRED[kind]:
            if field not in self._fields:
                self._fields[field] = table.require(field)
        for field in OPTIONAL[kind]:
            if field not in sources and (column := table.find(field)):
                self._fields[field] = column
        if not self._fields.keys() & _IDS:
            table.require("id")
        self._context = _context_columns(table, self._fields) if kind == "impressions" else {}
        self._fields = {
            f: self._fields[f] for f in REQUIRED[kind] + OPTIONAL[kind] if f in self._fields
        }
        self._converters = {
            field: converter(table, self._fields[field])
            for field, converter in _CONVERTERS.items()
            if field in self._fields
        }
        self._amounts = [
            OneCurrency(table, self._fields[field])
            for field in ("value", "cost")
            if field in self._fields and "currency" not in self._fields
        ]
        self._context_numbers = {
            column: Numbers(table, column) for column in self._context.values()
        }
        self._may_use_decimal_comma = (
            table.may_use_decimal_comma or table.spelling.decimal == "comma"
        )
        self.columns = [*self._fields.values(), *self._context.values()]

    def write(self, rows: Rows) -> Events:
        for field in filter(self._fields.__contains__, _IDS):
            refuse_rounded_ids(self._table, self._fields[field], rows)
        for amounts in self._amounts:
            amounts.check(rows)
        hints: dict[int, str] = {}
        fields = {
            field: self._field(field, rows, hints) for field in self._fields if field != "context"
        }
        if self._context or "context" in self._fields:
            fields["context"] = self._contexts(rows)
        values = json_objects(members(fields)).cast(pa.binary()).to_pylist()
        hints |= {len(values) + i: broken.reason for i, broken in enumerate(rows.broken)}
        values += [broken.raw for broken in rows.broken]
        lines = np.append(rows.lines, np.array([row.line for row in rows.broken], np.int64))
        return Events(values, lines, hints, rows.progress)

    def _field(self, field: str, rows: Rows, hints: dict[int, str]) -> pa.Array:
        cells = rows.columns[self._fields[field]]
        if field == "candidates" and is_text(cells):
            parsed, positions = _parsed(cells)
            return dumped(parsed).take(positions)
        if field not in self._converters:
            return json_values(cells)
        converter = self._converters[field]
        values, unreadable = converter.convert(rows)
        if not unreadable.any():
            return json_values(values)
        # An unreadable cell goes as it was written, for its dead letter to show.
        written = texts(only(cells, unreadable))
        for index in np.flatnonzero(unreadable).tolist():
            cell = written[index].as_py()
            hints.setdefault(index, f"{converter.column} is {cell!r:.60}; {converter.remedy}")
        return pc.coalesce(json_values(values), json_values(written))

    def _contexts(self, rows: Rows) -> pa.Array:
        fields = {name: self._context_cells(rows, column) for name, column in self._context.items()}
        if "context" not in self._fields:
            return json_objects(members(fields))
        cells = rows.columns[self._fields["context"]]
        if pa.types.is_struct(cells.type):
            for field, child in zip(cells.type, cells.flatten(), strict=True):
                own = json_values(child)
                fields[field.name] = pc.coalesce(own, fields.get(field.name, own))
            return json_objects(members(fields))
        parsed, positions = _parsed(cells if is_text(cells) else json_values(cells))
        objects = [value if isinstance(value, dict) else {} for value in parsed]
        for name in fields.keys() & {key for each in objects for key in each}:
            has_own = pa.array([name in each for each in objects]).take(positions).fill_null(False)
            fields[name] = pc.if_else(has_own, None, fields[name])
        inside = pc.utf8_slice_codeunits(dumped([each or None for each in objects]), 1, -1)
        merged = json_objects([joined(inside, ",").take(positions), *members(fields)])
        # What is no object stays so, and its event is refused.
        strays = dumped([None if isinstance(value, dict) else value for value in parsed])
        return pc.coalesce(strays.take(positions), merged)

    def _context_cells(self, rows: Rows, column: str) -> pa.Array:
        cells = rows.columns[column]
        if self._may_use_decimal_comma and is_text(cells):
            # The engine would read 1,5 as no number at all.
            with_comma = matches(cells, r"^-?\d+,\d+$")
            if with_comma.any() and self._context_numbers[column].decimal_mark == "comma":
                cells = pc.if_else(with_comma, pc.replace_substring(cells, ",", "."), cells)
        return json_values(cells)


def _context_columns(table: Table, fields: Mapping[str, str]) -> dict[str, str]:
    """The column of each context field: those named by `--columns`, and all that are left over."""
    named = {f.removeprefix(_CONTEXT): c for f, c in fields.items() if f.startswith(_CONTEXT)}
    spare = {
        column[len(_CONTEXT) :] if column.lower().startswith(_CONTEXT) else column: column
        for column in table.columns
        if column not in fields.values() and not column.startswith("__index_level_")
    }
    # Only the campaign knows whether `Device` is declared so or as `device`, so both are sent.
    return {fold(name): column for name, column in spare.items()} | spare | named


def _parsed(cells: pa.Array) -> tuple[list[Any], pa.Array]:
    """The distinct JSON values, and each cell's position among them. Other text stays text."""
    encoded = cells.dictionary_encode()
    return [_loaded(text) for text in encoded.dictionary.to_pylist()], encoded.indices


def _loaded(text: str) -> Any:
    try:
        value = orjson.loads(text)
        orjson.dumps(value)  # it loads deeper nesting than it can write
    except (orjson.JSONDecodeError, orjson.JSONEncodeError):
        return text
    return value
