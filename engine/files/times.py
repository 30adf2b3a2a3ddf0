"""Reads a column of times, as people and spreadsheets write them."""

from contextlib import suppress
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from engine.errors import InputError
from engine.files import dates
from engine.files.columns import Converted, filled_texts, mask, matches, only, survey
from engine.files.spelling import MS_PER_UNIT
from engine.files.table import Rows, Table

# From 1973 to 5138: a number in another unit falls outside, rather than on a wrong date.
PLAUSIBLE_MS = (1e11, 1e14)

# A spreadsheet's 1.76723E+12 has lost its minutes, so an exponent needs all the digits.
_NUMBER = r"^(\d+([.,]\d*)?|\d[.,]\d{12,}[eE]\+?\d\d)$"
_DATE_AND_CLOCK = (
    r"(?i)^(?P<date>.{6,40}?)(?:(?:T|,? +(?:at )?|:)"
    r"(?P<hour>\d\d?):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d)(?:[.,](?P<fraction>\d+))?)?"
    r" *(?:(?P<half>[ap])\.?m\.?)? *(?P<utc>Z|UTC|GMT)? *"
    r"(?:(?P<sign>[+-])(?P<zone_hours>[01]?\d)(?::?(?P<zone_minutes>[0-5]\d))?)?)?$"
)


class Times:
    """`01/02/2024` follows `--date-order`, or else the column's other cells."""

    remedy = (
        "write a time such as 2026-01-31T09:30:00Z, or epoch milliseconds "
        "(for other units, use --time-unit)"
    )

    def __init__(self, table: Table, column: str) -> None:
        self._table = table
        self.column = column

    def convert(self, rows: Rows) -> Converted:
        """Epoch milliseconds. Raises InputError for a cell that can be read in two ways."""
        cells = rows.columns[self.column]
        if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
            values = self._from_timestamps(cells, rows)
        elif pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
            cells = only(cells, ~mask(pc.is_nan(cells)))
            values = self._from_numbers(cells)
        else:
            cells = filled_texts(cells)
            values = self._from_text(cells, rows)
        return Converted(values, mask(cells.is_valid()) & mask(values.is_null()))

    def _from_timestamps(self, cells: pa.Array, rows: Rows) -> pa.Array:
        zone = getattr(cells.type, "tz", None)
        moments = cells.cast(pa.timestamp("ms", zone), safe=False)
        if zone or self._table.spelling.timezone == "UTC":
            return moments.cast(pa.int64())
        zone = self._table.spelling.timezone
        early, late = (
            pc.assume_timezone(moments, zone, ambiguous=side, nonexistent=side)
            for side in ("earliest", "latest")
        )
        if (unclear := mask(pc.not_equal(early, late))).any():
            raise self._two_ways(
                rows,
                int(unclear.argmax()),
                f"which the clocks of {zone} skip or repeat; write its offset, such as +01:00",
            )
        return early.cast(pa.int64())

    def _from_numbers(self, numbers: pa.Array) -> pa.Array:
        scale = MS_PER_UNIT[self._table.spelling.time_unit]
        scaled = numbers.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False) * scale
        plausible = (scaled >= PLAUSIBLE_MS[0]) & (scaled < PLAUSIBLE_MS[1])
        # Rounded to microseconds first: 0.123 s is a hair under 123 ms as a double.
        milliseconds = np.floor(np.where(plausible, scaled, 0) + 5e-4).astype(np.int64)
        return pa.array(milliseconds, mask=~plausible)

    def _from_text(self, cells: pa.Array, rows: Rows) -> pa.Array:
        numeric = matches(cells, _NUMBER)
        numbers = pc.replace_substring(only(cells, numeric), ",", ".").cast(pa.float64())
        values = self._from_numbers(numbers)
        written = only(cells, mask(values.is_null()))
        if written.null_count == len(written):
            return values
        # Most files are ISO 8601 throughout, which Arrow reads far faster than any pattern.
        for zone in ("UTC", None):
            with suppress(pa.ArrowInvalid):
                moments = written.cast(pa.timestamp("us", zone))
                return pc.coalesce(values, self._from_timestamps(moments, rows))
        return pc.coalesce(values, self._from_spellings(written, rows))

    def _from_spellings(self, cells: pa.Array, rows: Rows) -> pa.Array:
        parts = _parts(cells)

        def number(text: pa.Array) -> NDArray[np.int64]:
            return pc.utf8_lpad(text, 1, "0").cast(pa.int64()).to_numpy()

        hour = number(parts["hour"])
        twelve_hour = matches(parts["half"], ".")
        on_the_clock = hour <= np.where(twelve_hour, 12, 23)
        hour = np.where(twelve_hour, hour % 12 + 12 * matches(parts["half"], "[pP]"), hour)
        offset = number(parts["zone_hours"]) * 60 + number(parts["zone_minutes"])
        offset = np.where(matches(parts["sign"], "-"), -offset, offset)
        seconds = (hour * 60 + number(parts["minute"]) - offset) * 60 + number(parts["second"])
        fraction = pc.utf8_rpad(pc.utf8_slice_codeunits(parts["fraction"], 0, 3), 3, "0")
        midnight = pc.multiply(self._days(parts["date"], rows), 86_400_000)
        values = only(pc.add(midnight, seconds * 1000 + number(fraction)), on_the_clock)
        zoned = matches(parts["utc"], ".") | matches(parts["sign"], ".")
        local = only(values, ~zoned).cast(pa.timestamp("ms"))
        return pc.coalesce(self._from_timestamps(local, rows), values)

    def _days(self, texts: pa.Array, rows: Rows) -> pa.Array:
        encoded = texts.dictionary_encode()
        days = []
        for text in encoded.dictionary.to_pylist():
            readings = dates.readings(text)
            if len(set(readings.values())) > 1 and self._order is None:
                raise self._two_ways(
                    rows,
                    pc.index(texts, text).as_py(),
                    "where the day or the month may come first; "
                    "say which with --date-order dmy or --date-order mdy",
                )
            # Even 25/02 follows the column, since a column in both orders has no safe reading.
            settled = len(readings) == 2 and len(set(readings.values())) == 1
            order = "dmy" if settled or not readings else self._order or next(iter(readings))
            days.append(readings.get(order))
        return pa.array(days, pa.int64()).take(encoded.indices)

    @cached_property
    def _order(self) -> str | None:
        if self._table.spelling.date_order:
            return self._table.spelling.date_order
        shown = survey(self._table, self.column, _orders_shown)
        return shown.pop() if len(shown) == 1 else None

    def _two_ways(self, rows: Rows, index: int, explanation: str) -> InputError:
        place = self._table.place(rows.lines[index])
        cell = rows.columns[self.column][index]
        return InputError(f"{place}: {self.column} is {cell}, {explanation}")


def _parts(cells: pa.Array) -> dict[str, pa.Array]:
    """Each group of the pattern, empty where a cell lacks it or does not match."""
    found = pc.extract_regex(cells, _DATE_AND_CLOCK)
    groups = zip(found.type, found.flatten(), strict=True)
    return {field.name: part.fill_null("") for field, part in groups}


def _orders_shown(cells: pa.Array) -> set[str]:
    each = map(dates.readings, _parts(cells)["date"].unique().to_pylist())
    return {order for readings in each if len(readings) == 1 for order in readings}
