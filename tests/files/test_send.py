import json
import re
import signal
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

from engine.backend import Backend
from engine.cli.main import main
from engine.events.decode import decode
from streams.embedded.log import EmbeddedLog
from streams.errors import StreamError
from streams.kafka.connection import Connection

TS = 1_706_211_000_000
SHOWN = {"id": "007", "ts": TS, "campaign": "spring", "arm": "no"}


class Shell:
    def __init__(self, folder):
        self.folder = folder

    def send(self, kind, *contents, flags="", stdin=None):
        paths = [self.folder / f"file{number}" for number in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            if isinstance(content, dict):
                pq.write_table(pa.table(content), path)
            else:
                path.write_bytes(content.encode() if isinstance(content, str) else content)
        arguments = ["send", kind, *map(str, paths), *flags.split(), f"--data={self.folder}/data"]
        return CliRunner().invoke(main, arguments, input=stdin, catch_exceptions=False)

    def stored(self, kind, **place):
        backend = Backend(self.folder / "data", **place)
        with backend.open(create=True) as log:
            return [v for chunk in log.read(backend.topics.events[kind]) for v in chunk.values]

    def events(self, kind, content, flags=""):
        result = self.send(kind, content, flags=flags)
        assert (result.exit_code, result.stderr) == (0, "")
        return [json.loads(value) for value in self.stored(kind)]


@pytest.fixture
def shell(tmp_path):
    return Shell(tmp_path)


def test_json_lines_go_byte_for_byte(shell):
    values = [b' {"id": 7,  "ts": %d, "x": 1.50} ' % TS, b"{broken", b'{"id":"\xff","ts":1}']
    result = shell.send("clicks", flags="-", stdin=b"\r\n\r\n".join(values))
    assert shell.stored("clicks") == values
    assert "Sent 3 clicks to bandit.clicks, including 2 invalid" in result.stdout
    assert re.findall(r"line (\d+)", result.stderr) == ["3", "5"]


def test_a_spreadsheets_csv_becomes_events(shell):
    text = (
        "\ufeffImpressions, January\r\n\r\n"
        "Request;TS;Campaign;Arm;Propensity;Version;Candidates;context.site;Bid Floor;Gerät\r\n"
        '007;25.01.2024 19:30;spring;no;0,42;17;"[""no"", 7]";"a""\\b";1,5;ios\r\n'
    )
    context = {"site": 'a"\\b', "Bid Floor": "1.5", "bid_floor": "1.5", "device": "ios"}
    assert shell.events("impressions", text, "--columns id=request,context.device=gerät") == [
        SHOWN | {"propensity": 0.42, "version": 17, "candidates": ["no", 7], "context": context}
    ]


@pytest.mark.parametrize(
    "contexts",
    [
        pa.array(['{"device": "ios"}', None]),
        pa.array([{"device": "ios"}, None]),
        pa.array([[("device", "ios")], None], pa.map_(pa.string(), pa.string())),
    ],
)
def test_a_context_column_is_merged_with_spare_columns(shell, contexts):
    columns = {field: [value] * 2 for field, value in SHOWN.items()} | {
        "ts": [datetime.fromtimestamp(TS / 1000, UTC)] * 2,
        "candidates": [["no", "red"], None],
        "user": [9.0, float("nan")],
        "context": contexts,
        "device": ["web", "web"],
        "hour": [3, None],
    }
    assert shell.events("impressions", columns) == [
        SHOWN | {"candidates": ["no", "red"], "user": 9, "context": {"device": "ios", "hour": 3}},
        SHOWN | {"context": {"device": "web"}},
    ]


def test_columns_renames_the_keys_of_json_lines(shell):
    line = json.dumps({"request": "007", "ts": TS, "campaign": "spring", "arm": "no", "os": "ios"})
    assert shell.events("impressions", line, "--columns id=request,context.device=os") == [
        SHOWN | {"context": {"device": "ios"}}
    ]


def test_bad_rows_are_named_and_sent_to_be_refused(shell):
    rows = [f"1,{TS},1.5,", "2,soon,1,", f"3,{TS}", f"4,{TS},lots,", f",{TS},1,", f"6,{TS},,"]
    rows.append(f"{'x' * 2_000_000},{TS},1,")
    result = shell.send("conversions", "\n".join(["id,ts,value,note", *rows]))
    assert result.exit_code == 0
    for said in [
        "columns left out (see --columns): note",
        "5 invalid of 7 rows",
        "line 3: ts is 'soon'",
        "line 4: 2 cells, where the header has 4",
        "line 5: value is 'lots'",
    ]:
        assert said in result.stderr
    stored = shell.stored("conversions")
    decoded = decode("conversions", stored, TS)
    assert (decoded.columns["id"].to_pylist(), len(decoded.rejects)) == (["1", "6"], 5)
    assert max(map(len, stored)) < 1_000_000


@pytest.mark.parametrize(
    ("second", "flags", "cause"),
    [
        ("id,when\n1,2\n", "", "no column 'ts'"),
        ("id,ts\n1,01/02/2024\n", "", "--date-order"),
        ("id,ts\n1,1706211000\n", "", "--time-unit"),
        (f"id,ts\n1,{TS}\n2,soon\n", "--strict", "--strict refuses 1 invalid row"),
        ("", "--columns value=x", "the fields of clicks are id, ts"),
        ("", "no-such-file", "No such file"),
    ],
)
def test_a_fault_in_any_file_sends_nothing(shell, second, flags, cause):
    result = shell.send("clicks", f"id,ts\n1,{TS}\n", second, flags=flags)
    assert result.exit_code == 1
    assert cause in result.stderr
    assert "Nothing was sent" in result.stderr
    assert not (shell.folder / "data").exists()


def test_a_dry_run_prints_events_and_stores_nothing(shell):
    result = shell.send("clicks", f"id,ts\n1,{TS}\n", "id,ts\n", "", flags="--dry-run")
    assert json.loads(result.stdout) == {"id": "1", "ts": TS}
    assert not (shell.folder / "data").exists()


@pytest.mark.parametrize("fault", [signal.SIGINT, signal.SIGTERM, StreamError("disk full")])
def test_an_interrupted_send_says_exactly_what_it_sent(shell, monkeypatch, fault):
    monkeypatch.setattr("engine.files.delimited.BLOCK_BYTES", 512)
    append, calls = EmbeddedLog.append, []

    def faulty_append(*arguments):
        calls.append(arguments)
        if len(calls) == 3:
            if isinstance(fault, Exception):
                raise fault
            signal.raise_signal(fault)
        append(*arguments)

    monkeypatch.setattr(EmbeddedLog, "append", faulty_append)
    result = shell.send("clicks", "id,ts\n" + "".join(f"{n},{TS}\n" for n in range(500)))
    count = len(shell.stored("clicks"))
    assert (result.exit_code, 0 < count < 500) == (1, True)
    assert re.search(
        rf"Sent {count} of 500 clicks: all up to .*, line {count + 1}\.", result.stderr
    )


@pytest.mark.kafka
def test_rows_reach_kafka(shell, kafka, prefix):
    text = "id,ts\n" + "".join(f"{n},{TS}\n" for n in range(30_000)) + f"{'x' * 2_000_000},{TS}\n"
    result = shell.send("clicks", text, flags=f"--kafka {kafka.address} --prefix {prefix}")
    assert result.exit_code == 0
    stored = shell.stored("clicks", kafka=Connection(kafka.address), prefix=prefix)
    decoded = decode("clicks", stored, TS)
    assert sorted(map(int, decoded.columns["id"].to_pylist())) == list(range(30_000))
    assert len(decoded.rejects) == 1


def test_amounts_in_two_currencies_are_not_summed(shell):
    mixed = f"id,ts,value\na,{TS},€12\nb,{TS},3\nc,{TS},EUR 4\nd,{TS},$12\n"
    result = shell.send("conversions", mixed)
    assert "line 5: value is in $, and earlier in €" in result.stderr
    assert shell.stored("conversions") == []
    named = f"id,ts,value,currency\na,{TS},€12,EUR\nb,{TS},$12,USD\n"
    assert [it["currency"] for it in shell.events("conversions", named)] == ["EUR", "USD"]


def test_ids_that_a_spreadsheet_rounded_are_refused(shell):
    result = shell.send("clicks", f"id,ts\n1e10,{TS}\n1.23457E+17,{TS}\n")
    assert "line 3: id is 1.23457E+17, a long number" in result.stderr
    assert shell.stored("clicks") == []


def test_json_keys_that_will_be_ignored_are_named(shell):
    line = json.dumps({"id": "a", "ts": TS, "revenue": 12})
    assert "left out (see --columns): revenue" in shell.send("conversions", line).stderr
    assert shell.send("conversions", line, flags="--columns value=revenue").stderr == ""
