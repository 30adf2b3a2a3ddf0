import gzip
import threading
from concurrent.futures import ThreadPoolExecutor

import orjson
import pytest

from engine.gateway import bodies, events
from streams.embedded.log import EmbeddedLog
from tests.gateway.support import gateway, request

CLICK = {"id": "é\n", "ts": 1_767_225_600_000}


def stored(engine, kind):
    with engine.backend.open() as log:
        chunks = log.read(engine.topics.events[kind])
        return [orjson.loads(value) for chunk in chunks for value in chunk.values]


def test_what_is_acknowledged_is_stored(engine):
    with gateway(engine.backend) as url, ThreadPoolExecutor(10) as pool:
        batches = [{"clicks": [CLICK | {"id": n}], "conversions": ["bad"]} for n in range(40)]
        for answer in pool.map(lambda batch: request(url, "/v1/events", batch), batches):
            assert answer.json() == {"stored": {"impressions": 0, "clicks": 1, "conversions": 1}}
        assert sorted(it["id"] for it in stored(engine, "clicks")) == list(range(40))
        assert stored(engine, "conversions") == ["bad"] * 40


def test_a_body_may_be_compressed(url, embedded_engine):
    body = gzip.compress(orjson.dumps({"clicks": [CLICK]}))
    assert request(url, "/v1/events", body, Content_Encoding="gzip").status == 200
    assert stored(embedded_engine, "clicks") == [CLICK]


def test_a_kind_that_is_written_twice_loses_no_events(url, embedded_engine):
    body = b'{"clicks": [1], "impressions": null, "clicks": [2, 3]}'
    assert request(url, "/v1/events", body).json()["stored"]["clicks"] == 3
    assert stored(embedded_engine, "clicks") == [1, 2, 3]


def test_bad_bodies_are_refused_whole(url, embedded_engine):
    def status(body, **headers):
        return request(url, "/v1/events", body, **headers).status

    assert status(b'{"clicks": [{}') == status(b"[]") == status({"click": [CLICK]}) == 400
    assert status(b'{"clicks": %s}' % (b"[" * 100_000)) == 400
    assert status(b"not gzip", Content_Encoding="gzip") == 400
    assert status(b"", Content_Length=str(5 << 20)) == 413
    assert status(gzip.compress(b" " * (50 << 20)), Content_Encoding="gzip") == 413
    assert status({"clicks": [CLICK, "x" * 950_000]}) == status({"clicks": [1] * 200_001}) == 413
    assert stored(embedded_engine, "clicks") == []


@pytest.fixture
def stalled(monkeypatch):
    """Holds up the log's writes until it is released."""
    entered, release, append = threading.Event(), threading.Event(), EmbeddedLog.append

    def slow_append(*arguments):
        entered.set()
        release.wait(60)
        append(*arguments)

    monkeypatch.setattr(EmbeddedLog, "append", slow_append)
    yield entered, release
    release.set()


def test_overload_gets_429_and_then_passes(url, stalled, monkeypatch):
    entered, release = stalled
    monkeypatch.setattr(bodies, "BUDGET_BYTES", bodies.OVERHEAD_BYTES + 1000)
    with ThreadPoolExecutor() as pool:
        first = pool.submit(request, url, "/v1/events", {"clicks": [CLICK]})
        assert entered.wait(30)
        assert request(url, "/v1/events", {"clicks": [CLICK]}).status == 429
        assert not first.done()
        release.set()
        assert first.result().status == 200
    assert request(url, "/v1/events", {"clicks": [CLICK]}).status == 200


def test_a_stalled_log_gets_503(url, stalled, monkeypatch):
    monkeypatch.setattr(events, "STORE_SECONDS", 0.1)
    assert request(url, "/v1/events", {"clicks": [CLICK]}).status == 503
