"""The gateway's routes, over one kept connection, and the dashboard in Chromium."""

import shutil
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlencode

import click
import orjson
from playwright.sync_api import sync_playwright

from benchmarks.throughput.events import Traffic, Workload
from benchmarks.wide.inputs import CAMPAIGNS, crowded, events
from benchmarks.wide.timing import SCALES, Cost, quickest, show
from deploy.kafka.broker import free_port
from tests.gateway.support import publish, wait_until_ready
from tests.support.cli import Engine

Timings = Iterator[tuple[str, Cost]]


def run(root: Path) -> None:
    costs: dict[str, list[Cost]] = defaultdict(list)
    for scale in SCALES:
        engine, port = crowded(root, scale), free_port()
        url, size = f"http://127.0.0.1:{port}", f"{CAMPAIGNS * scale:,} campaigns"
        with engine.running("--port", port, command="serve"):
            seconds = quickest(partial(wait_until_ready, url), 1)
            costs["serve, until ready"].append(Cost(size, seconds))
            with closing(HTTPConnection("127.0.0.1", port)) as connection:
                for name, cost in [*_routes(engine, connection, size, scale), *_pages(url, size)]:
                    costs[name].append(cost)
    for name, pair in costs.items():
        show(name, *pair)


def _routes(engine: Engine, connection: HTTPConnection, size: str, scale: int) -> Timings:
    def ask(path: str, body: bytes | None = None, tag: str = '""') -> str:
        headers = {"Accept-Encoding": "gzip", "If-None-Match": tag}
        connection.request("POST" if body else "GET", path, body, headers)
        response = connection.getresponse()
        answer = response.read()
        if response.status >= 400:
            raise click.ClickException(f"{path}: {response.status} {answer[:300]!r}")
        return response.headers["ETag"]

    def timed(path: str, body: bytes | None = None, tag: str = '""') -> float:
        return quickest(lambda: ask(path, body, tag), 10)

    yield "GET policies", Cost(size, timed("/v1/policies"))
    yield "GET policies, unchanged", Cost(size, timed("/v1/policies", tag=ask("/v1/policies")))
    yield "GET one policy", Cost(size, timed("/v1/policies?campaign=campaign-7"))
    document, times = engine.documents(engine.topics.policies)["campaign-7"], []
    for _ in range(5):
        tag = ask("/v1/policies")
        document["version"] += 1
        publish(engine, engine.topics.policies, **{"campaign-7": document})
        start = time.perf_counter()
        ask("/v1/policies?" + urlencode({"wait": 10, "since": tag}), tag=tag)
        times.append(time.perf_counter() - start)
    yield "long poll, after a change", Cost(size, sorted(times)[2])
    for path in ("/v1/campaigns", "/v1/campaign?name=campaign-7", "/metrics"):
        yield f"GET {path.partition('?')[0]}", Cost(size, timed(path))
    question = {"campaign": "campaign-7", "id": "1", "context": {"device": "ios"}}
    yield "POST choose", Cost(size, timed("/v1/choose", orjson.dumps(question)))
    values = events(Traffic(Workload()), 1000 * scale)["impressions"].values
    body = b'{"impressions":[%s]}' % b",".join(values)
    yield "POST events", Cost(f"{len(values):,} events", timed("/v1/events", body))


def _pages(url: str, size: str) -> Timings:
    if not (chromium := shutil.which("chromium")):
        click.echo("The dashboard was not timed: chromium is not installed.", err=True)
        return
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update"]
        page = playwright.chromium.launch(executable_path=chromium, args=quiet).new_page()

        def show_page(path: str, awaited: str) -> None:
            page.goto("about:blank")
            page.goto(url + path)
            page.locator(awaited).first.wait_for()

        yield "dashboard's list", Cost(size, quickest(lambda: show_page("/", "tbody tr"), 3))
        one = "/#campaign=campaign-7"
        yield "dashboard's campaign", Cost(size, quickest(lambda: show_page(one, "main svg"), 3))
