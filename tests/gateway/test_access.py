import pytest

from engine.gateway.access import Right
from engine.gateway.app import RIGHTS
from tests.gateway.support import gateway, request

TOKENS = {right: [f"old-{right.value}", f"new-{right.value}"] for right in Right}
POSTED = ("/v1/choose", "/v1/events", "/v1/changes")
SHOP = "https://shop.example"


def test_each_route_takes_only_tokens_with_its_right(embedded_engine):
    with gateway(embedded_engine.backend, tokens=TOKENS) as url:
        for path, needed in RIGHTS.items():
            body = {} if path in POSTED else None
            assert request(url, path, body).status == 401
            assert request(url, path, body, token="néw-read").status == 401
            for right, tokens in TOKENS.items():
                for token in tokens:
                    status = request(url, path, body, token=token).status
                    assert status in ((200, 400, 404) if right == needed else (403,))
        assert request(url, "/healthz", Host="bandit.example").status == 200


def test_a_right_with_no_token_is_closed_once_another_has_one(embedded_engine):
    with gateway(embedded_engine.backend, tokens={Right.READ: ["key"]}) as url:
        assert request(url, "/v1/events", {}).status == 401
        assert request(url, "/v1/events", {}, Authorization="Bearer ").status == 401


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--host", "0.0.0.0"], "needs tokens"),
        (["--host", "0.0.0.0", "--read-token", "hunter2"], "at least 16"),
        (["--allow-origin", f"{SHOP}/"], "no path"),
    ],
)
def test_unsafe_settings_stop_the_start(embedded_engine, flags, complaint):
    result = embedded_engine.attempt("serve", *flags)
    assert result.exit_code == 1 and complaint in result.output and "hunter2" not in result.output


def test_other_origins_and_host_names_can_do_nothing(url):
    for path in RIGHTS:
        body = {} if path in POSTED else None
        for headers in ({"Origin": SHOP}, {"Origin": "null"}, {"Host": "localhost.shop.example"}):
            answer = request(url, path, body, **headers)
            assert answer.status == 403 and "Access-Control-Allow-Origin" not in answer.headers
    assert request(url, "/v1/events", {}, Origin=url).status == 200
    assert request(url, "/v1/policies", Host="[::1]:8080").status == 200


def test_an_allowed_origin_may_read_and_write_but_never_operate(embedded_engine):
    with gateway(embedded_engine.backend, origins=[SHOP]) as url:
        preflight = request(url, "/v1/events", method="OPTIONS", Origin=SHOP)
        assert (preflight.status, preflight.headers["Access-Control-Allow-Origin"]) == (204, SHOP)
        assert request(url, "/v1/policies", Origin=SHOP).status == 200
        assert request(url, "/v1/policies", Origin=f"{SHOP}.net").status == 403
        assert request(url, "/v1/changes", {}, Origin=SHOP).status == 403


def test_paths_reach_neither_metrics_nor_other_files(url):
    assert request(url, "/static/..%2Fapp.py").status in (403, 404)
    assert request(url, "/unheard-of").status == 404
    assert b"unheard-of" not in request(url, "/metrics").body
