"""Finds the delimiter and the header of a CSV file, which may sit under a title."""

import csv
import io
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from engine.files.table import fold

DELIMITERS = ",;\t|"
ROWS_SEARCHED = 50


class Header(NamedTuple):
    names: list[str]
    delimiter: str
    last_line: int


def find_header(head: str, expect: Collection[str]) -> Header | None:
    """The row with most of the expected names; failing that, the first that spans the table."""
    expected = set(map(fold, expect))
    scored = []
    for delimiter in DELIMITERS:
        rows = list(islice(_filled_rows(head, delimiter), ROWS_SEARCHED))
        widths = Counter(len(row.names) for row in rows)
        usual = max(widths, key=lambda width: (widths[width], width), default=0)
        for row in rows:
            matches = len(expected.intersection(map(fold, row.names)))
            spans = len(row.names) == usual and sum(map(bool, row.names)) > max(1, usual // 2)
            scored.append(((matches, spans, -row.last_line, len(row.names)), row))
    return max(scored, key=lambda pair: pair[0])[1] if scored else None


def _filled_rows(head: str, delimiter: str) -> Iterator[Header]:
    reader = csv.reader(io.StringIO(head, newline=""), delimiter=delimiter, skipinitialspace=True)
    with suppress(csv.Error):  # the wrong delimiter can make one huge cell of the rest
        for cells in reader:
            names = [cell.strip() for cell in cells]
            if any(names):
                yield Header(names, delimiter, reader.line_num)
