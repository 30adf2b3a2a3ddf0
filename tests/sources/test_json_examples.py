"""The worked examples of the docs, on a real broker."""

import time
from datetime import UTC, datetime

import orjson
import pytest

from tests.sources.support import Example, counts

pytestmark = pytest.mark.kafka

NOW = int(time.time()) - 600


def win(id_, creative, **request):
    return orjson.dumps(
        {
            "won_at": NOW + 0.123,
            "price": "2.50",
            "request": {"imp": [{"banner": {"w": 300}}], "device": {"os": "iOS"}} | request,
            "bid": {
                "id": id_,
                "cid": "spring",
                "crid": creative,
                "ext": {"bandit": {"propensity": 0.5, "slice": "explore", "candidates": [7, 8]}},
            },
        }
    )


def test_win_notices_are_checked_counted_and_mended(kafka_engine):
    engine, example = kafka_engine, Example("openrtb", kafka_engine)
    example.put("auction-wins", win("w1", 7, site={"domain": "news.example"}))
    example.put("auction-wins", win("w2", 8, app={"bundle": "example.game"}, imp=[]))
    example.put("auction-wins", win("w3", None).replace(b'"crid":null', b'"adid":8'))
    for id_, verdict in [("w1", "human"), ("w2", "bot")]:
        example.put("click-redirects", b"{}", key=id_, headers={"verdict": verdict})

    shown = engine.call("check", *example.flags)
    assert "impressions: 2 read, 1 refused" in shown
    assert "1 × arm, from bid.crid, is missing or empty" in shown
    assert "clicks: 1 sampled, 1 counted" in shown
    assert "Not applied, so counted but not served: 'spring'" in shown
    assert "holds no engine" in engine.attempt("status").output, "check wrote nothing"

    engine.apply(spring={"arms": [7, 8], "context": {"site": "category"}})
    status = engine.run(*example.flags)
    assert counts(status) == {"7": (1, 1, 0, 0), "8": (1, 0, 0, 0)}
    assert (status["skipped"], status["events"]["impressions"]["invalid"]) == (1, 1)
    assert status["lag"][f"source:{example.topic('auction-wins')}"] == 0
    logged = engine.documents(engine.topics.exploration)
    assert (logged["w1"]["ts"], logged["w1"]["cost"]) == (NOW * 1000 + 123, 0.0025)
    assert logged["w1"]["context"] == {"os": "iOS", "site": "news.example", "width": 300}
    assert logged["w2"]["context"] == {"os": "iOS", "site": "example.game"}
    assert logged["w2"]["candidates"] == ["7", "8"]

    example.path.write_text(example.path.read_text().replace("bid.crid", "[bid.crid, bid.adid]"))
    assert "Sent 1." in engine.call("resend", *example.flags)
    assert counts(engine.run(*example.flags))["8"] == (2, 0, 0, 0)


def track(event, second, user, **properties):
    moment = datetime.fromtimestamp(NOW + second, UTC).isoformat()
    call = {"type": "track", "event": event, "timestamp": moment, "version": "2.1", **user}
    return orjson.dumps(call | {"properties": properties, "context": {"ip": "192.0.2.1"}})


def test_one_mixed_topic_credits_orders_by_user_and_takes_refunds(kafka_engine):
    engine, example = kafka_engine, Example("segment", kafka_engine)
    conversions = {"types": ["purchase"], "currency": "USD", "rates": {"EUR": 1.1}}
    engine.apply(spring={"arms": ["red", "blue"], "advertiser": "acme", "conversions": conversions})
    member, guest = {"userId": "m1", "anonymousId": "a1"}, {"userId": None, "anonymousId": "a2"}
    calls = [
        track("Ad Viewed", 0, member, impression_id="i1", campaign="spring", creative="red"),
        track("Ad Clicked", 1, member, impression_id="i1"),
        track("Ad Viewed", 2, member, impression_id="i2", campaign="spring", creative="blue"),
        track("Ad Viewed", 2, guest, impression_id="i3", campaign="spring", creative="blue"),
        track("Order Completed", 9, member, order_id="o1", total="20.00", currency="EUR"),
        track("Order Completed", 9, guest, order_id="o2", total=5, currency="USD"),
        track("Order Completed", 10, guest, order_id="o3", total=70, currency="USD"),
        track("Order Refunded", 99, guest, order_id="o3"),
        b'{"type":"page","properties":"of another shape"}',
    ]
    for call in reversed(calls):
        example.put("analytics-events", call)
    checked = orjson.loads(engine.call("check", "--json", *example.flags))
    assert checked["joins"]["conversions"]["user_seen"] == 4
    status = engine.run(*example.flags)
    assert counts(status) == {"red": (1, 1, 1, 22), "blue": (2, 0, 1, 5)}
    assert (status["skipped"], status["warnings"]) == (1, [])


def test_a_source_that_does_not_exist_is_named_and_not_created(kafka_engine):
    (path := kafka_engine.folder / "config.yaml").write_text("sources: {wnis: {clicks: }}")
    for _ in range(2):
        assert (
            "sources.wnis: there is no such topic"
            in kafka_engine.attempt("check", "--config", path).output
        )
