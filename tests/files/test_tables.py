import csv
import gzip
import io
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from engine.errors import InputError
from engine.files.spelling import Spelling
from engine.files.tables import open_table

PLAIN = "id,arm\n007,no\n8,grün\n"


@pytest.fixture
def read(tmp_path):
    """A file's rows as (line, id, arm), and its broken rows."""

    def read(content, expect=("id", "arm"), **spelling):
        path = tmp_path / "table"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        rows, broken = [], []
        with open_table(path, Spelling(**spelling), expect) as table:
            for batch in table.batches([table.require("id"), table.require("arm")]):
                cells = (column.to_pylist() for column in batch.columns.values())
                rows += zip(batch.lines.tolist(), *cells, strict=True)
                broken += [(row.line, row.raw) for row in batch.broken]
        return rows, broken

    return read


@pytest.fixture
def small_blocks(monkeypatch):
    for module in ("delimited", "json_lines"):
        monkeypatch.setattr(f"engine.files.{module}.BLOCK_BYTES", 257)


def parquet():
    sink = io.BytesIO()
    arms = pa.array(["no", "grün"]).dictionary_encode()
    pq.write_table(pa.table({"id": ["007", "8"], "arm": arms}), sink)
    return sink.getvalue()


@pytest.mark.parametrize("expect", [("id", "arm"), ()])
@pytest.mark.parametrize(
    ("content", "lines"),
    [
        (PLAIN, (2, 3)),
        ("\ufeff" + PLAIN.replace("\n", "\r\n"), (2, 3)),
        (PLAIN.replace("\n", "\r").strip(), (2, 3)),
        ("sep=;\n" + PLAIN.replace(",", ";"), (3, 4)),
        (PLAIN.replace(",", "\t"), (2, 3)),
        (PLAIN.replace("id,arm", " ID , Arm").replace("7,", "7 , "), (2, 3)),
        ("Spring report\n\n" + PLAIN, (4, 5)),
        ("Spring report,\n,\n" + PLAIN, (4, 5)),
        ("id,arm\n\n007,no\n,\n  \n8,grün\n\n", (3, 6)),
        (",id,arm\n0,007,no\n1,8,grün\n", (2, 3)),
        (gzip.compress(PLAIN.encode(), mtime=0), (2, 3)),
        ('\ufeff{"id":"007","arm":"no"}\r\n\r\n{"id":8,"arm":"grün"}', (1, 3)),
        (parquet(), (1, 2)),
        (gzip.compress(parquet(), mtime=0), (1, 2)),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_table_is_read_however_it_was_saved(read, content, lines, expect):
    assert read(content, expect) == ([(lines[0], "007", "no"), (lines[1], "8", "grün")], [])


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_must_be_named(read, encoding):
    with pytest.raises(InputError, match="--encoding"):
        read(PLAIN.encode(encoding))
    assert read(PLAIN.encode(encoding), encoding=encoding) == read(PLAIN)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("id,item\n1,2\n", r"no column 'arm' \(its columns: id, item\).*--columns arm="),
        ("id,arm,arm\n1,2,3\n", "2 columns are named arm"),
        ('[\n  {"id": 1}\n]', "one JSON array"),
        (b"PK\x03\x04rest", "workbook"),
        (gzip.compress(PLAIN.encode(), mtime=0)[:-12], "cut short"),
        (parquet()[:-20], "cut short"),
        ('id,arm\n1,a\n"2,b\n3,c\n4,d\n', "line 3: a quote is left open"),
        ('id,arm\n1,a\n2,"b\n3,c\n4,d\n', "line 3: a quote is left open"),
        ('id,arm\n1,a\n2,"b\n3,c', "line 3: a quote is left open"),
        ('id,arm\n"1,a\n2,b\n"3,c\n4,d\n', "line 2: a quote is left open"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_file_that_is_wrong_as_a_whole_is_refused_with_the_cause(read, content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)


@pytest.mark.parametrize("content", ["id,arm\n1," + "x" * 999, '{"id":1,"arm":1}\n{' + "x" * 999])
def test_an_endless_row_is_refused(read, small_blocks, content):
    with pytest.raises(InputError, match="MB long"):
        read(content)


@pytest.mark.parametrize("misfit_share", [0.1, 0.95])
def test_csv_lines_stay_right_across_batches(read, small_blocks, misfit_share):
    rng, text = random.Random(1), io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["id", "arm"])
    rows, broken = [], []
    for number in range(2000):
        line = text.getvalue().count("\n") + 1
        if rng.random() < misfit_share:
            writer.writerow([number, "too", "many"])
            broken.append((line, f"{number},too,many".encode()))
        elif arm := rng.choice(["red", 'a "b", c', "two\nlines", None]):
            writer.writerow([number, arm])
            rows.append((line, str(number), arm))
        else:
            writer.writerow([])
    assert read(text.getvalue()) == (rows, broken)


def test_json_lines_stay_right_across_batches(read, small_blocks):
    lines = [f'{{"id":"{n}","arm":"a"}}' if n % 7 else "[" for n in range(1, 1000)]
    rows, broken = read("\r\n".join(lines))
    assert rows == [(n, str(n), "a") for n in range(1, 1000) if n % 7]
    assert broken == [(n, b"[") for n in range(7, 1000, 7)]
