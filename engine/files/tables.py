"""Opens a user's file as a table: JSON Lines, CSV, TSV or Parquet, gzipped or not.

with open_table(path, spelling, expect=["ts", "value"]) as table:
    times = Times(table, table.require("ts"))
    for rows in table.batches():
        milliseconds, unreadable = times.convert(rows)
"""

import shutil
import sys
import tempfile
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

from engine.errors import InputError
from engine.files.delimited import DelimitedTable
from engine.files.json_lines import JsonLinesTable
from engine.files.parquet import ParquetTable
from engine.files.spelling import Spelling
from engine.files.stored import Stored
from engine.files.table import Table

HEAD_BYTES = 2**18
_NOT_TABLES = {
    b"PK\x03\x04": "a workbook or a zip archive",
    b"\xd0\xcf\x11\xe0": "a workbook",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
    b"\xfd7zXZ": "compressed with xz",
}


@contextmanager
def open_table(
    path: str | Path, spelling: Spelling | None = None, expect: Collection[str] = ()
) -> Iterator[Table]:
    """`-` is standard input. `expect` names likely columns, to find a header under a title."""
    name = "standard input" if str(path) == "-" else str(path)
    spelling = spelling or Spelling()
    with ExitStack() as copies:

        def copy_of(stream: BinaryIO) -> Path:
            copy = copies.enter_context(tempfile.NamedTemporaryFile(prefix="banditstream-"))
            shutil.copyfileobj(stream, copy)
            copy.flush()
            return Path(copy.name)

        try:
            file = sys.stdin.buffer if str(path) == "-" else copies.enter_context(open(path, "rb"))
        except OSError as error:
            raise InputError(f"{name}: {error.strerror}") from None
        # A pipe can be read only once.
        on_disk = Path(path) if str(path) != "-" and Path(path).is_file() else copy_of(file)
        with on_disk.open("rb") as start:
            stored = Stored(name, on_disk, gzipped=start.read(2) == b"\x1f\x8b")
        with stored.read() as reading:
            signature = reading.stream.read(8)
        if signature.startswith(b"PAR1"):
            if stored.gzipped:  # Parquet is read from its end
                with stored.read() as reading:
                    stored = Stored(name, copy_of(reading.stream), gzipped=False)
            yield ParquetTable(stored, spelling)
            return
        for mark, kind in _NOT_TABLES.items():
            if signature.startswith(mark):
                raise InputError(f"{name} is {kind}; use CSV, JSON Lines or Parquet, or gzip")
        yield _text_table(stored, spelling, expect)


def _text_table(stored: Stored, spelling: Spelling, expect: Collection[str]) -> Table:
    with stored.read(spelling.encoding) as reading:
        # Only for a look at the layout; each reader deals with bad bytes in its own rows.
        head = reading.stream.read(HEAD_BYTES).decode("utf-8-sig", errors="replace")
    if "\0" in head[:100]:
        raise InputError(
            f"{stored.name}: not {spelling.encoding} text; if it is text, try --encoding utf-16"
        )
    start = "".join(head[:1000].split())
    if start.startswith(("[{", "[]")):
        raise InputError(
            f"{stored.name} is one JSON array; write an object on each line, as `jq -c '.[]'` does"
        )
    suffix = Path(stored.name.lower().removesuffix(".gz")).suffix
    if not start or start.startswith("{") or suffix in (".jsonl", ".ndjson", ".json"):
        return JsonLinesTable(stored, spelling)
    return DelimitedTable(stored, spelling, head, expect)
