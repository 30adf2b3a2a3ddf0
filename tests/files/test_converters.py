import csv
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from engine.errors import InputError
from engine.files.columns import texts
from engine.files.numbers import Numbers
from engine.files.spelling import Spelling
from engine.files.tables import open_table
from engine.files.times import Times

BAD = "unreadable"


def ms(*parts):
    return int(datetime(*parts, tzinfo=UTC).timestamp()) * 1000


MOMENT = ms(2024, 1, 25, 19, 30)


@pytest.fixture
def convert(tmp_path):
    """Converts a list of texts by way of CSV, and an Arrow array by way of Parquet."""

    def convert(converter, cells, delimiter=";", **spelling):
        path = tmp_path / "table"
        if isinstance(cells, list):
            with path.open("w", newline="", encoding="utf-8") as file:
                csv.writer(file, delimiter=delimiter).writerows([("n", "x"), *enumerate(cells)])
        else:
            pq.write_table(pa.table({"x": cells}), path)
        with open_table(path, Spelling(**spelling), ["x"]) as table:
            batches = map(converter(table, "x").convert, table.batches())
            return [
                BAD if bad else value
                for values, unreadable in batches
                for value, bad in zip(values.to_pylist(), unreadable, strict=True)
            ]

    return convert


NUMBERS = {
    **dict.fromkeys(["1234.5", "1,234.5", "1.234,5", "1 234,5", "1'234.5", "1.2345E+3"], 1234.5),
    **dict.fromkeys(["$12.50", "12,50\xa0€", "EUR 12.5", "+12.5", "1250%"], 12.5),
    **dict.fromkeys(["-3", "−3", "(3)", "3-", "-$3"], -3),
    **{"0,125": 0.125, ".5": 0.5, "1.234.567": 1234567, "12,34,567": 1234567, "\uff11\uff12": 12},
    **dict.fromkeys(["", "N/A", "null"]),
    **dict.fromkeys(["NaN", "inf", "1e999", "#DIV/0!", "about 3", "1,2,3", "1 2", "$"], BAD),
}
TIMES = {
    **dict.fromkeys(
        [
            *["2024-01-25T19:30:00Z", "2024-01-26 04:30:00+09:00", "2024-01-25 14:30 -0500"],
            *["2024-01-25 19:30", "2024/1/25 19:30:00 UTC", "25.01.2024 19:30", "25/1/24 19:30"],
            *["Jan 25, 2024 7:30 PM", "25th January 2024, 19:30", "2024年1月25日 19:30"],
            *["Thu, 25 Jan 2024 19:30:00 GMT", "25/Jan/2024:19:30:00 +0000", str(MOMENT)],
        ],
        MOMENT,
    ),
    **dict.fromkeys(["2024-01-25T19:30:00.123456789Z", "2024-01-25 19:30:00,123"], MOMENT + 123),
    **dict.fromkeys(["2024-01-25", "20240125", "25-Jan-24 12:00 am"], ms(2024, 1, 25)),
    **dict.fromkeys(["", "NaT"]),
    **dict.fromkeys(["1706211000", "1.70621E+12", "45316.8", "2024-02-30", "soon", "19:30"], BAD),
    **dict.fromkeys(["2024-01-25 25:00", "2024-01-25 19:30 EST", "2024-01-25 13:00 am"], BAD),
}


@pytest.mark.parametrize(("converter", "spellings"), [(Numbers, NUMBERS), (Times, TIMES)])
def test_each_spelling_reads_the_same_alone_and_among_others(convert, converter, spellings):
    assert {text: convert(converter, [text])[0] for text in spellings} == spellings
    assert dict(zip(spellings, convert(converter, list(spellings)), strict=True)) == spellings


@pytest.mark.parametrize(
    ("converter", "cells", "options", "message"),
    [
        (Numbers, ["7", "1.234"], {}, "line 3: x is 1.234.*--decimal"),
        (Numbers, ["1,234"], {"delimiter": ","}, "line 2: x is 1,234.*--decimal"),
        (Numbers, ["1.5", "1,5", "1.234"], {"delimiter": ","}, "line 4: x is 1.234.*--decimal"),
        (Times, ["01/01/2024", "01/02/2024"], {}, "line 3: x is 01/02/2024.*--date-order"),
        (Times, ["13/01/2024", "01/13/2024", "01/02/2024"], {}, "line 4.*--date-order"),
        (Times, ["2024-10-27 02:30"], {"timezone": "Europe/Berlin"}, "line 2.*its offset"),
    ],
)
def test_what_reads_two_ways_is_refused(convert, converter, cells, options, message):
    with pytest.raises(InputError, match=message):
        convert(converter, cells, **options)


@pytest.mark.parametrize(
    ("converter", "cell", "options", "expected"),
    [
        (Numbers, "1.234", {"decimal": "comma"}, 1234),
        (Numbers, "1.234", {"decimal": "point"}, 1.234),
        (Numbers, "1.234", {"delimiter": ","}, 1.234),
        (Numbers, "12,5", {"decimal": "point"}, BAD),
        (Times, "01/02/2024", {"date_order": "dmy"}, ms(2024, 2, 1)),
        (Times, "01/02/2024", {"date_order": "mdy"}, ms(2024, 1, 2)),
        (Times, "25/01/2024", {"date_order": "mdy"}, BAD),
        (Times, "1706211000.123", {"time_unit": "s"}, MOMENT + 123),
        (Times, "1706211000123000000", {"time_unit": "ns"}, MOMENT + 123),
        (Times, "2024-01-26 04:30", {"timezone": "Asia/Tokyo"}, MOMENT),
        (Times, "26.1.2024 4:30", {"timezone": "Asia/Tokyo"}, MOMENT),
        (Times, "25.1.2024 19:30 Z", {"timezone": "Asia/Tokyo"}, MOMENT),
    ],
)
def test_flags_settle_it(convert, converter, cell, options, expected):
    assert convert(converter, [cell], **options) == [expected]


def test_a_cell_in_a_later_batch_settles_it(convert, monkeypatch):
    monkeypatch.setattr("engine.files.delimited.BLOCK_BYTES", 256)
    assert convert(Numbers, ["1.234"] * 200 + ["0,5"]) == [1234] * 200 + [0.5]
    assert convert(Times, ["01/02/2024"] * 200 + ["01/13/2024"])[0] == ms(2024, 1, 2)


@pytest.mark.parametrize(
    ("converter", "cells", "expected"),
    [
        (Times, pa.array([MOMENT * 10**6 + 1], pa.timestamp("ns", "Asia/Tokyo")), [MOMENT]),
        (Times, pa.array([date(2024, 1, 25), None]), [ms(2024, 1, 25), None]),
        (Times, pa.array([MOMENT, MOMENT // 1000, None]), [MOMENT, BAD, None]),
        (Times, pa.array([MOMENT, float("nan")], pa.float64()), [MOMENT, None]),
        (Numbers, pa.array([Decimal("1.234"), None]), [1.234, None]),
        (Numbers, pa.array([1.5, float("nan"), float("inf")]), [1.5, None, BAD]),
        (Numbers, pa.array([True, False]), [1, 0]),
        (Numbers, pa.nulls(1), [None]),
    ],
)
def test_typed_columns(convert, converter, cells, expected):
    assert convert(converter, cells) == expected


def test_a_whole_number_is_its_digits():
    assert texts(pa.array([3.0, 1e15, 0.5, float("nan")])).to_pylist() == [
        "3",
        "1000000000000000",
        "0.5",
        None,
    ]
