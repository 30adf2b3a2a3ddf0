"""The archive, and what reads it: `export` and `evaluate`."""

import duckdb
import orjson
import pandas as pd
import pytest

from tests.experiments.shoppers import Shoppers, commands
from tests.support.cli import wait_for
from tests.support.reference import DAY, HOUR
from tests.support.rig import Rig
from tests.support.traffic import START, of_kind

RATES = {"red": 0.1, "blue": 0.3}
SPRING = {"arms": list(RATES), "context": {"device": "category"}, "windows": {"impression": "10m"}}


def document(campaign):
    arms = [{"name": name} for name in RATES]
    head = {"format": 1, "campaign": campaign, "version": 1, "explore": 200_000}
    return head | {"arms": arms, "tree": {"weights": [3, 1]}}


def test_every_decision_is_archived_once_across_a_kill(engine):
    engine.apply(spring=SPRING | {"archive": True}, plain=SPRING)
    shoppers = Shoppers(RATES)
    batches = [shoppers.visit(document("spring"), 2000, users=500) for _ in range(3)]
    batches[0] += Shoppers(RATES, campaign="plain").visit(document("plain"), 300)

    def send(events):
        for kind in ("clicks", "impressions"):
            engine.send(kind, of_kind(events, kind))

    def counted():
        return engine.status()["events"]["impressions"]["counted"]

    send(batches[0])
    with engine.running("--linger", "50ms") as worker:
        wait_for(counted)
        send(batches[1])
        wait_for(lambda: counted() > 2300)
        send(batches[2])
        worker.kill()
    # A feed's progress is that of its last step, so it must not end on the old copies.
    send(batches[1] + batches[2][-200:])
    status = engine.run()["campaigns"]["spring"]
    assert status["warnings"] == []

    path = engine.folder / "spring.parquet"
    assert "Wrote 6,000 decisions" in engine.call("export", path, "--campaign", "spring")
    events = [it for batch in batches for it in batch if it[1]["id"].startswith("spring")]
    shown, clicked = of_kind(events, "impressions"), {it["id"] for it in of_kind(events, "clicks")}
    frame = pd.read_parquet(path)
    for column in ("id", "arm", "slice", "propensity"):
        assert frame[column].tolist() == [it[column] for it in shown]
    assert set(frame.id[frame.clicked]) == clicked
    assert frame.user.nunique() == len({it["user"] for it in shown}) and "u1" not in set(frame.user)
    last_click_ms = max(it["ts"] for it in of_kind(events, "clicks"))
    assert frame.open.tolist() == [it["ts"] + HOUR // 6 >= last_click_ms for it in shown]
    query = (
        "SELECT epoch_ms(min(ts)), max(len(candidates)), sum((context->>'device') = context_device)"
    )
    assert duckdb.sql(f"{query} FROM '{path}'").fetchall() == [(START, 2, 6000)]
    assert {it["campaign"] for it in engine.documents(engine.topics.archive).values()} == {"spring"}

    (target := engine.folder / "blue.csv").write_text("arm,probability\nblue,1\n")
    asked = ("--campaign", "spring", "--target", target, "--json")
    archived, exported, explored = (
        orjson.loads(engine.call("evaluate", *source, *asked))
        for source in ([], [path], ["--source", "exploration"])
    )
    assert archived["rows"] == exported["rows"] == (~frame.open).sum() > 4 * explored["rows"]
    estimate = archived["estimates"]["ipw"]
    assert estimate["low"] < 0.3 < estimate["high"]
    assert exported["estimates"]["ipw"]["value"] == pytest.approx(estimate["value"])
    # The weighted sums behind the report were counted once, too.
    blue = orjson.loads(engine.call("report", "spring", "--json"))["arms"]["arms"]["blue"]
    assert blue["rate"]["mean"] == pytest.approx(
        frame.clicked[frame.arm == "blue"].mean(), rel=2e-3
    )


def test_an_odd_context_costs_only_its_own_value(tmp_path):
    contexts = [b'{"device":"ios","x":1e999}', b'{\n"device":\r\n"ios"}', b'{"device":"ios"}']
    shown = b'{"id":%d,"ts":%d,"campaign":"spring","arm":"red","context":%b}'
    with Rig(tmp_path, {"spring": SPRING | {"archive": True}}) as rig:
        rig.feed()
        events = [("impressions", shown % (n, START + n, it)) for n, it in enumerate(contexts)]
        rig.feed([*events, ("clicks", {"id": "stray", "ts": START + HOUR})])
    engine, path = commands(tmp_path), tmp_path / "out.parquet"
    engine.call("export", path)
    assert pd.read_parquet(path).context_device.tolist() == ["ios"] * 3
    assert "From 3 logged decisions" in engine.call("report", "--source", "archive")
    (target := tmp_path / "red.csv").write_text("arm,probability\nred,1\n")
    found = orjson.loads(engine.call("evaluate", "--target", target, "--json"))
    assert (found["rows"], found["leading"]) == (3, "snipw_estimated")


def test_a_decision_keeps_the_archiving_that_it_was_stored_under(tmp_path):
    def shown(id_, **more):
        return "impressions", {"id": id_, "ts": START, "campaign": "spring", "arm": "red", **more}

    with Rig(tmp_path, {"spring": SPRING}) as rig:
        rig.feed([shown("before", slice="explore")])
        rig.apply({"spring": SPRING | {"archive": True}})
        rig.feed()
        rig.feed([shown("during", candidates=["red", 7]), shown("moved")])
        rig.apply({"spring": SPRING})
        rig.feed()
        clicks = [("clicks", {"id": it, "ts": START + 1}) for it in ("before", "during", "after")]
        rig.feed([shown("after"), shown("moved", ts=START - 1, campaign="other"), *clicks])
        (record,) = rig.documents(rig.topics.archive).values()
    assert (record["id"], record["clicked"], record["slice"]) == ("during", True, None)

    engine, path = commands(tmp_path), tmp_path / "out.parquet"
    assert "explore slice only" in engine.call("export", path)
    assert "exists" in engine.attempt("export", path).output
    assert "has no decisions" in engine.attempt("export", path, "--force", "--campaign", "x").output
    assert pd.read_parquet(path).id.tolist() == ["before"]
    engine.call("export", path, "--force", "--source", "archive")
    assert pd.read_parquet(path).candidates[0].tolist() == ["red", "7"]
    assert [it.name for it in tmp_path.glob("*parquet*")] == ["out.parquet"]


def test_the_embedded_archive_keeps_a_decision_for_ninety_days(tmp_path):
    def shown(id_):
        return "impressions", {"id": id_, "ts": START, "campaign": "spring", "arm": "red"}

    with Rig(tmp_path, {"spring": SPRING | {"archive": True}}) as rig:
        rig.feed([shown("first")])
        rig.feed([shown("second")], after_ms=2 * DAY)
        rig.feed(after_ms=87 * DAY)
        assert list(rig.documents(rig.topics.archive)) == ["first", "second"]
        rig.feed(after_ms=2 * DAY)
        assert list(rig.documents(rig.topics.archive)) == ["second"]
