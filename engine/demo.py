"""Simulated visitors, served by the real client and counted by the real engine."""

import secrets
import threading
import time
from collections.abc import Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np
import orjson

from banditstream import Client
from engine.backend import Backend
from engine.campaigns import parse_campaign
from engine.worker import WorkerSettings, run_worker
from streams.errors import StreamError
from streams.log import Log, latest

ARMS = ("discount", "free shipping", "new arrivals")
# The true click rates, which the engine never sees.
RATES = {
    "phone": (0.045, 0.030, 0.020),
    "tablet": (0.020, 0.040, 0.025),
    "desktop": (0.015, 0.020, 0.035),
}
ROUNDS = 30
VISITS_PER_ROUND = 1_500
ROUND_SECONDS = 0.3
POLICY_SECONDS = 60


@dataclass(frozen=True)
class Frame:
    round: int
    visits: int
    clicks: int
    even_split_clicks: int  # what the same visitors would have done under an even split
    shares: dict[str, dict[str, float]]  # by device, then arm


def play(backend: Backend, campaign: str, seed: int) -> Generator[Frame]:
    stop = threading.Event()
    with backend.open(create=True) as log, ExitStack() as stack:
        spec = {"arms": list(ARMS), "context": {"device": "category"}}
        record = orjson.dumps(parse_campaign(campaign, spec).spec)
        log.append(backend.topics.campaigns, [record], [campaign.encode()])
        settings = WorkerSettings(linger_ms=50, refit_share=1.0)
        worker = stack.enter_context(ThreadPoolExecutor(1)).submit(
            run_worker, backend, settings, until_idle=False, stopped=stop.is_set
        )
        stack.callback(stop.set)
        yield from _rounds(backend, log, campaign, np.random.default_rng(seed), worker)


def _rounds(
    backend: Backend, log: Log, campaign: str, random: np.random.Generator, worker: "Future[bool]"
) -> Iterator[Frame]:
    client, run = Client.from_documents(), secrets.token_hex(4)
    devices, clicks, even_split_clicks = list(RATES), 0, 0
    for round_ in range(ROUNDS + 1):
        visits = round_ * VISITS_PER_ROUND
        client.update(_policy_after(visits, backend, log, campaign, worker))
        shares = {it: client.probabilities(campaign, {"device": it}) for it in devices}
        yield Frame(round_, visits, clicks, even_split_clicks, shares)
        if round_ == ROUNDS:
            return
        impressions, clicked = [], []
        for visit in range(visits, visits + VISITS_PER_ROUND):
            device, interest = devices[random.integers(len(devices))], random.random()
            choice = client.choose(campaign, f"{run}-{visit}", {"device": device})
            event = choice.impression()
            impressions.append(orjson.dumps(event))
            if interest < RATES[device][ARMS.index(choice.arm)]:
                clicked.append(orjson.dumps({"id": event["id"], "ts": event["ts"]}))
            even_split_clicks += interest < RATES[device][visit % len(ARMS)]
        clicks += len(clicked)
        log.append(backend.topics.events["impressions"], impressions)
        log.append(backend.topics.events["clicks"], clicked)
        time.sleep(ROUND_SECONDS)


def _policy_after(
    visits: int, backend: Backend, log: Log, campaign: str, worker: "Future[bool]"
) -> bytes:
    """Waits for the engine to count the visits, so that a slow machine learns as much."""
    key, deadline = campaign.encode(), time.monotonic() + POLICY_SECONDS
    while time.monotonic() < deadline and not worker.done():
        arms = orjson.loads(latest(log, backend.topics.status).get(key, b"{}")).get("arms")
        if arms and sum(arm["impressions"] for arm in arms.values()) >= visits:
            return latest(log, backend.topics.policies)[key]
        time.sleep(0.05)
    if worker.done():
        worker.result()
    raise StreamError(f"the worker published nothing new for {POLICY_SECONDS} seconds")
