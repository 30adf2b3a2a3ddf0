import re

import pytest

from engine.gateway import events, mirror
from tests.gateway.support import gateway, policy, publish, request
from tests.support.cli import Engine, wait_for

CLICKS = {"clicks": [{"id": "a", "ts": 1_767_225_600_000}]}


def announced_url(process):
    return wait_for(lambda: re.search(r"http://127.0.0.1:\d+", process.log.read_text()))[0]


def test_one_process_serves_and_learns(embedded_engine):
    with embedded_engine.running("--port", 0, "--worker", command="serve") as process:
        url = announced_url(process)
        embedded_engine.apply(spring={"arms": ["red"]})
        question = {"campaign": "spring", "id": 1}
        shown = wait_for(lambda: request(url, "/v1/choose", question).json().get("impression"))
        assert request(url, "/v1/events", {"impressions": [shown]}).status == 200
        wait_for(lambda: request(url, "/v1/campaigns").json()["campaigns"][0]["impressions"])
        second = embedded_engine.attempt("serve", "--port", url.rpartition(":")[2])
        assert second.exit_code == 1 and "address already in use" in second.output
    assert process.returncode == 0


def test_the_demo_opens_a_dashboard_that_shows_its_traffic(embedded_engine):
    flags = ("--dashboard", "--port", 0)
    with embedded_engine.running(*flags, command="demo", env={"BROWSER": "echo opened %s"}) as demo:
        url = announced_url(demo)
        wait_for(lambda: f"opened {url}/#campaign=demo" in demo.log.read_text())
        listed = lambda: request(url, "/v1/campaigns").json().get("campaigns", ())  # noqa: E731
        wait_for(lambda: any(campaign["clicks"] for campaign in listed()))
    assert demo.returncode == 0


@pytest.mark.kafka
def test_the_gateway_outlasts_the_broker(start_broker, tmp_path, monkeypatch):
    monkeypatch.setattr(mirror, "CUT_OFF_SECONDS", 3)
    monkeypatch.setattr(events, "STORE_SECONDS", 2)
    broker = start_broker()
    engine = Engine(tmp_path, broker.address)
    publish(engine, engine.topics.policies, spring=policy("spring"))
    with gateway(engine.backend) as url:
        first = request(url, "/v1/policies")
        tag = first.headers["ETag"]
        wait_for(lambda: request(url, "/v1/events", CLICKS).status == 200)

        broker.kill()
        assert request(url, "/v1/events", CLICKS).status == 503
        wait_for(lambda: request(url, "/v1/policies", If_None_Match=tag).status == 503)
        assert request(url, "/v1/policies").body == first.body
        assert request(url, "/v1/choose", {"campaign": "spring", "id": 1}).status == 200

        broker.start()
        wait_for(lambda: request(url, "/v1/events", CLICKS).status == 200)
        publish(engine, engine.topics.policies, spring=policy("spring", 2))
        wait_for(lambda: request(url, "/v1/policies").json()["policies"][0]["version"] == 2)
        wait_for(lambda: request(url, "/v1/campaigns").json()["connected"])
    broker.kill()
