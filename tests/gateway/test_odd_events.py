import orjson

from tests.gateway.support import request


def test_half_an_emoji_costs_only_its_own_event(url, embedded_engine):
    ids = [rb"cut \ud83d", rb"\uDC00", rb"whole \ud83d\ude00", rb"\\ud83d", rb"plain\n"]
    clicks = [b'{"id":"%b","ts":1767225600000}' % it for it in ids]
    answer = request(url, "/v1/events", b'{"clicks":[%b]}' % b",".join(clicks))
    assert answer.status == 200, answer.body
    with embedded_engine.backend.open() as log:
        chunks = log.read(embedded_engine.topics.events["clicks"])
        assert [value for chunk in chunks for value in chunk.values] == clicks
    found = orjson.loads(embedded_engine.call("check", "--json"))["topics"]["bandit.clicks"]
    assert (found["kinds"]["clicks"]["read"], found["kinds"]["clicks"]["refused"]) == (3, 2)

    assert request(url, "/v1/events", rb'{"clicks":["\ud83d"').status == 400
