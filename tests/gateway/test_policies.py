import gzip
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

import orjson
import pytest
from openapi_schema_validator import validate
from openapi_spec_validator import validate as validate_description

from banditstream import Client
from engine.gateway import policies
from engine.gateway.app import RIGHTS
from tests.gateway.support import gateway, policy, publish, request
from tests.support.cli import wait_for


def waiting(url, count):
    line = b"banditstream_gateway_long_polls %d.0" % count
    wait_for(lambda: line in request(url, "/metrics").body)


def test_a_long_poll_ends_when_its_own_campaign_changes(engine):
    topic = engine.topics.policies
    publish(engine, topic, spring=policy("spring"), autumn=policy("autumn"))
    with gateway(engine.backend) as url, ThreadPoolExecutor() as pool:
        first = request(url, "/v1/policies?campaign=spring&campaign=unknown")
        assert first.json() == {"policies": [policy("spring")]}
        path, tag = "/v1/policies?campaign=spring&wait=", first.headers["ETag"]
        assert request(url, f"{path}0.05", If_None_Match=tag).status == 304

        poll = pool.submit(request, url, f"{path}50", If_None_Match=tag)
        waiting(url, 1)
        publish(engine, topic, autumn=None)
        wait_for(lambda: request(url, "/v1/policies").json() == first.json())
        assert not poll.done()
        publish(engine, topic, spring=policy("spring", 2))
        assert poll.result(30).json() == {"policies": [policy("spring", 2)]}


def test_gateways_agree_on_the_etag_and_compress_when_asked(url, embedded_engine):
    packed = request(url, "/v1/policies", Accept_Encoding="br, gzip")
    assert orjson.loads(gzip.decompress(packed.body)) == {"policies": [policy("spring")]}
    assert request(url, "/v1/policies", Accept_Encoding="gzip;q=0").json()["policies"]
    with gateway(embedded_engine.backend) as other:
        assert request(other, "/v1/policies", If_None_Match=packed.headers["ETag"]).status == 304


def test_only_what_changed_is_sent_to_the_holder_of_an_etag(url, embedded_engine):
    topic = embedded_engine.topics.policies
    publish(embedded_engine, topic, autumn=policy("autumn"), winter=policy("winter"))
    wait_for(lambda: len(request(url, "/v1/policies").json()["policies"]) == 3)
    path = "/v1/policies?" + urlencode({"since": request(url, "/v1/policies").headers["ETag"]})
    with Client.from_http(url) as client:
        untouched = client._store.policies["spring"]
        publish(embedded_engine, topic, autumn=policy("autumn", 2), winter=None)
        wait_for(lambda: client.health("autumn").version == 2)
        assert client.campaigns == ["autumn", "spring"]
        assert client._store.policies["spring"] is untouched
    assert request(url, path).json() == {"policies": [policy("autumn", 2)], "unchanged": ["spring"]}
    with gateway(embedded_engine.backend) as other:
        assert request(other, path).json() == {"policies": [policy("autumn", 2), policy("spring")]}


def test_too_many_long_polls_get_503(url, monkeypatch):
    monkeypatch.setattr(policies, "MAX_LONG_POLLS", 0)
    tag = request(url, "/v1/policies").headers["ETag"]
    answer = request(url, "/v1/policies?wait=9", If_None_Match=tag)
    assert (answer.status, answer.headers["Retry-After"]) == (503, "1")


@pytest.mark.parametrize("wait", ["soon", "-1", "nan"])
def test_a_bad_wait_is_refused(url, wait):
    assert request(url, f"/v1/policies?wait={wait}").status == 400


def test_choose_draws_as_the_client_does(url):
    client = Client.from_documents([policy("spring")])
    for id_ in range(20):
        question = {"campaign": "spring", "id": id_, "context": {"a": "é"}, "ts": 2 * 10**12}
        answer = request(url, "/v1/choose", question).json()
        assert answer["impression"] == client.choose(**question).impression()


def test_choose_never_guesses(url):
    def choose(**question):
        return request(url, "/v1/choose", {"campaign": "spring", "id": "a"} | question)

    assert choose(campaign="autumn").status == choose(candidates=[]).status == 404
    assert choose(campaign="autumn", default="house").json()["slice"] == "fallback"
    assert choose(id="").status == 400
    assert "candidate" in choose(candidate=["red"]).json()["error"]


def test_the_description_is_valid_and_matches_the_routes(url):
    description = request(url, "/openapi.json").json()
    validate_description(description)
    described = {
        path: next(iter(operation["security"][0]))
        for path, methods in description["paths"].items()
        for operation in methods.values()
        if "security" in operation
    }
    assert described == {path: right.value for path, right in RIGHTS.items()}
    bodies = {"/v1/choose": {"campaign": "spring", "id": 1}, "/v1/events": {}}
    for path in (*bodies, "/v1/policies", "/v1/campaigns"):
        (operation,) = description["paths"][path].values()
        schema = operation["responses"]["200"]["content"]["application/json"]["schema"]
        schema |= {"components": description["components"]}
        validate(request(url, path, bodies.get(path)).json(), schema)
