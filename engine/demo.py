"""Simulated visitors, served by the real client and counted by the real engine."""

import logging
import secrets
import threading
import time
from collections.abc import Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from heapq import heappop, heappush
from itertools import count, islice

import numpy as np
import orjson

from banditstream import Client, EventSender, NoChoice
from engine.backend import Backend
from engine.campaigns import parse_campaign
from engine.errors import InputError
from engine.operations.desk import Desk
from engine.operations.edits import apply_file
from streams.errors import StreamError
from streams.log import Log, latest

logger = logging.getLogger(__name__)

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
POLICY_SECONDS = 120

ENDLESS_CAMPAIGN = "demo"
TICK_SECONDS = 0.1
VISITS_PER_TICK = 50


@dataclass(frozen=True)
class Frame:
    round: int
    visits: int
    clicks: int
    even_split_clicks: int  # what the same visitors would have done under an even split
    shares: dict[str, dict[str, float]]  # by device, then arm


def apply_demo(backend: Backend, campaign: str) -> None:
    spec = parse_campaign(campaign, {"arms": list(ARMS), "context": {"device": "category"}}).spec
    with backend.open(create=True) as log:
        Desk(backend, log, "demo").submit({campaign: apply_file(spec, force=False)})


def work_until(stop: threading.Event, backend: Backend) -> bool:
    from engine.worker import WorkerSettings, run_worker  # visitors alone need none of it

    settings = WorkerSettings(linger_ms=50, refit_share=1.0)
    return run_worker(backend, settings, until_idle=False, stopped=stop.is_set)


def visit_until(stop: threading.Event, url: str, token: str | None, seed: int) -> None:
    """Visitors in real time, through a gateway. Their clicks come some seconds later."""
    random, run, visits = np.random.default_rng(seed), secrets.token_hex(4), count()
    clicks: list[tuple[float, str]] = []  # a heap, by when each is due
    try:
        sender = EventSender(url, token=token)
    except ValueError as error:
        raise InputError(f"--gateway or --token: {error}") from None
    with (
        sender,
        Client.from_http(url, token=token, campaigns=ENDLESS_CAMPAIGN, timeout=0) as client,
    ):
        problem = None
        while not stop.wait(TICK_SECONDS):
            if problem != (problem := sender.problem or client.health().problem) and problem:
                logger.warning("%s", problem)
            with suppress(NoChoice):  # there is no policy yet, or it is paused
                for visit in islice(visits, VISITS_PER_TICK):
                    device, interest = _visitor(random)
                    choice = client.choose(ENDLESS_CAMPAIGN, f"{run}-{visit}", {"device": device})
                    sender.impression(choice)
                    if _clicks(device, interest, choice.arm):
                        heappush(clicks, (time.monotonic() + random.lognormal(1, 1), choice.id))
            while clicks and clicks[0][0] <= time.monotonic():
                sender.click(heappop(clicks)[1])


def play(backend: Backend, campaign: str, seed: int) -> Generator[Frame]:
    stop = threading.Event()
    apply_demo(backend, campaign)
    with backend.open() as log, ExitStack() as stack:
        worker = stack.enter_context(ThreadPoolExecutor(1)).submit(work_until, stop, backend)
        stack.callback(stop.set)
        yield from _rounds(backend, log, campaign, np.random.default_rng(seed), worker)


def _visitor(random: np.random.Generator) -> tuple[str, float]:
    return list(RATES)[random.integers(len(RATES))], random.random()


def _clicks(device: str, interest: float, arm: str) -> bool:
    """Nobody clicks on an arm that an operator has added."""
    return arm in ARMS and interest < RATES[device][ARMS.index(arm)]


def _rounds(
    backend: Backend, log: Log, campaign: str, random: np.random.Generator, worker: "Future[bool]"
) -> Iterator[Frame]:
    client, run = Client.from_documents(), secrets.token_hex(4)
    devices, clicks, even_split_clicks = list(RATES), 0, 0
    for round_ in range(ROUNDS + 1):
        visits = round_ * VISITS_PER_ROUND
        sent = {"impressions": visits, "clicks": clicks}
        client.update(_policy_after(sent, backend, log, campaign, worker))
        shares = {it: client.probabilities(campaign, {"device": it}) for it in devices}
        yield Frame(round_, visits, clicks, even_split_clicks, shares)
        if round_ == ROUNDS:
            return
        impressions, clicked = [], []
        for visit in range(visits, visits + VISITS_PER_ROUND):
            device, interest = _visitor(random)
            choice = client.choose(campaign, f"{run}-{visit}", {"device": device})
            event = choice.impression()
            impressions.append(orjson.dumps(event))
            if _clicks(device, interest, choice.arm):
                clicked.append(orjson.dumps({"id": event["id"], "ts": event["ts"]}))
            even_split_clicks += _clicks(device, interest, ARMS[visit % len(ARMS)])
        clicks += len(clicked)
        log.append(backend.topics.events["impressions"], impressions)
        log.append(backend.topics.events["clicks"], clicked)
        time.sleep(ROUND_SECONDS)


def _policy_after(
    sent: dict[str, int], backend: Backend, log: Log, campaign: str, worker: "Future[bool]"
) -> bytes:
    """Waits for the engine to count all that was sent, so that a slow machine learns as much."""
    key, deadline = campaign.encode(), time.monotonic() + POLICY_SECONDS
    while time.monotonic() < deadline and not worker.done():
        arms = orjson.loads(latest(log, backend.topics.status).get(key, b"{}")).get("arms")
        if arms and all(sum(arm[kind] for arm in arms.values()) >= sent[kind] for kind in sent):
            return latest(log, backend.topics.policies)[key]
        time.sleep(0.05)
    if worker.done():
        worker.result()
    raise StreamError(f"the worker published nothing new for {POLICY_SECONDS} seconds")
