"""The JavaScript client in Chromium, on a page of another origin than the gateway's."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from banditstream import Client
from engine.gateway.access import Right
from tests.client.write_vectors import ROOT
from tests.gateway.support import compile_js, gateway, policy, publish

IDS = [f"リクエスト-{number}" for number in range(200)]
OPEN = """async (url) => {
  const { Client } = await import("./index.js");
  window.client = await Client.fromHttp(url, { token: "a-token-for-the-shop" });
}"""


@pytest.fixture
def shop(tmp_path):
    compile_js(ROOT / "clients/js", "--outDir", tmp_path / "site")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_page_draws_as_python_does_and_hears_of_a_pause(browser, shop, embedded_engine):
    engine, first, paused = embedded_engine, policy("spring"), policy("spring", 2)
    paused["arms"][0]["paused"] = True
    publish(engine, engine.topics.policies, spring=first)
    tokens = {Right.READ: ["a-token-for-the-shop"]}
    with gateway(engine.backend, origins=[shop], tokens=tokens) as url, browser.new_page() as page:

        def drawn():
            return page.evaluate("ids => ids.map(id => client.choose('spring', { id }).arm)", IDS)

        page.goto(shop)
        page.evaluate(OPEN, url)
        assert drawn() == Client.from_documents([first]).choose_many("spring", IDS).arms
        publish(engine, engine.topics.policies, spring=paused)
        page.wait_for_function("client.health('spring').version === 2")
        assert set(drawn()) == {"blue"}
