"""Commands on the engine's own log, as a shell runs them."""

import gzip
import os
import subprocess
import sys

import orjson
import pytest

from tests.experiments.shoppers import commands
from tests.support.cli import COMMAND
from tests.support.reference import DAY
from tests.support.rig import Rig
from tests.support.traffic import START

SPRING = {"arms": ["red", "blue"], "goal": "value", "context": {"value": "number"}, "archive": True}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    shown = {"ts": START, "campaign": "spring", "propensity": 0.5}
    events = [("impressions", shown | {"id": n, "arm": SPRING["arms"][n % 2]}) for n in range(200)]
    events += [("conversions", {"id": n, "ts": START + 1, "value": 5}) for n in range(50)]
    events += [(kind, {"id": "last", "ts": START + 9 * DAY}) for kind in ("clicks", "conversions")]
    with Rig(folder, {"spring": SPRING}) as rig:
        rig.feed()
        rig.feed([*events, *[("clicks", b"bad")] * 2000])
    (folder / "red.csv").write_text("arm,probability\nred,1\n")
    return commands(folder)


def evaluate(shop, target):
    return orjson.loads(shop.call("evaluate", "--target", target, "--json"))


def piped(shop, text):
    reader, writer = os.pipe()
    with open(reader, "rb"):
        with open(writer, "w") as pipe:
            pipe.write(text)
        return shop.attempt("evaluate", "--target", f"/dev/fd/{reader}", "--json")


def test_an_outcome_does_not_stand_in_for_a_context_field_of_its_name(shop):
    notes = evaluate(shop, shop.folder / "red.csv")["notes"]
    assert "No row has the context field 'value'." in notes


def test_a_policy_may_come_through_a_pipe(shop):
    assert orjson.loads(piped(shop, shop.call("policy")).stdout)["rows"] == 200
    assert "save it to a file" in piped(shop, "arm,probability\nred,1\n").output


@pytest.mark.parametrize("name", ["new.yaml.gz", "policy.jsonl.gz", "red.csv.gz"])
def test_a_target_may_be_gzipped(shop, name):
    texts = {
        "new.yaml.gz": "campaigns:\n  spring: {arms: [red, blue], goal: value}\n" + "# x\n" * 50,
        "policy.jsonl.gz": shop.call("policy"),
        "red.csv.gz": "arm,probability\nred,1\n",
    }
    (path := shop.folder / name).write_bytes(gzip.compress(texts[name].encode()))
    assert evaluate(shop, path)["rows"] == 200
    path.write_bytes(path.read_bytes()[:-12])
    assert "cut short" in shop.attempt("evaluate", "--target", path).output


def test_an_export_that_is_terminated_leaves_no_decisions_behind(shop, tmp_path):
    script = (
        "import signal, pyarrow.parquet as pq; from engine.cli.main import main\n"
        "pq.ParquetWriter.write_table = lambda *_: signal.raise_signal(signal.SIGTERM)\n"
        "main()"
    )
    words = [sys.executable, "-c", script, "export", tmp_path / "out.parquet", *shop.flags]
    result = subprocess.run(words, env=os.environ | {"TMPDIR": str(tmp_path)}, capture_output=True)
    assert list(tmp_path.iterdir()) == []
    assert (result.returncode, result.stderr.strip()) == (1, b"Aborted!")


def test_dead_letters_end_quietly_when_their_reader_leaves(shop):
    words = [COMMAND, "dead-letters", "--json", *shop.flags]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""


def test_ctrl_c_during_the_sort_shows_no_traceback(shop, tmp_path):
    script = (
        "import signal; from engine.cli.main import main; from engine.offline import exploration\n"
        "exploration._LATEST = 'SELECT sum(hash(range, $path)) FROM range(1e13::bigint)'\n"
        "signal.signal(signal.SIGALRM, signal.default_int_handler); signal.alarm(2)\n"
        "main()"
    )
    words = [sys.executable, "-c", script, "export", tmp_path / "out.parquet", *shop.flags]
    assert subprocess.run(words, capture_output=True, timeout=60).stderr.strip() == b"Aborted!"
