import json

from banditstream import Client, EventSender
from tests.client.cases import NOW, document, eventually


def received(gateway, kind):
    return [event for body in gateway.posted for event in json.loads(body).get(kind, [])]


def test_events_wait_out_an_overloaded_gateway(gateway):
    choice = Client.from_documents([document({"red": 1})]).choose("spring", id=7, ts=NOW)
    gateway.failing = 429
    with EventSender(gateway.url, token="key") as sender:
        assert sender.impression(choice)
        sender.click(7, ts=NOW)
        sender.conversion(7, value=12.5, conversion_id=77, ts=NOW)
        eventually(lambda: sender.problem)
        gateway.failing = None
    assert (sender.sent, sender.dropped, sender.problem) == (3, {}, None)
    assert received(gateway, "impressions") == [choice.impression()]
    assert received(gateway, "clicks") == [{"id": "7", "ts": NOW}]
    assert received(gateway, "conversions") == [
        {"id": "7", "ts": NOW, "value": 12.5, "conversion_id": "77"}
    ]


def test_bodies_stay_under_the_gateways_limit(gateway):
    with EventSender(gateway.url, token="key") as sender:
        for number in range(60):
            sender.impression({"id": number, "padding": "x" * 90_000})
        assert sender.flush(60)
    assert [event["id"] for event in received(gateway, "impressions")] == list(range(60))
    assert max(map(len, gateway.posted)) < 4_000_000


def test_every_drop_is_counted(gateway):
    gateway.failing = 503
    sender = EventSender(gateway.url, token="key", max_queued=2)
    assert [sender.click(number) for number in range(3)] == [True, True, False]
    assert not sender.conversion(1, value=float("nan"))
    sender.close(timeout=0.2)
    assert not sender.click(4)
    assert sender.dropped == {"queue full": 1, "not JSON": 1, "unsent at close": 2, "closed": 1}


def test_a_refusal_is_not_tried_again(gateway):
    with EventSender(gateway.url, token="wrong") as sender:
        sender.click(1)
    assert sender.dropped == {"the gateway answered 401; check the token": 1}
