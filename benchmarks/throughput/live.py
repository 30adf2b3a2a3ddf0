"""The worker under traffic that arrives as it happens: its CPU, and how fresh its policies are."""

import itertools
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import orjson
from confluent_kafka import Consumer, TopicPartition

from banditstream import Client
from benchmarks.throughput.cluster import Cluster, Dataset, Feed
from benchmarks.throughput.events import ARMS, Records, Traffic, Workload
from benchmarks.throughput.meter import RunError, children, cpu_seconds
from benchmarks.throughput.scenarios import Scenario
from benchmarks.throughput.worker import check_status, command, install
from engine.events.kinds import KINDS
from tests.support.cli import wait_for

TICK_SECONDS = 0.05
WARM_UP_SECONDS = 10
PROBES_A_TICK = 2
# The rest of the traffic leaves this arm alone, so its count tells which probes a version holds.
PROBE_ARM = ARMS[-1]
_NUMBERS = itertools.count()


@dataclass(frozen=True)
class Live:
    events_a_second: float
    core_share: float
    delays: list[float]  # from each probe being produced until a client held its policy

    def __str__(self) -> str:
        text = f"{self.events_a_second:,.0f} events a second take {self.core_share:.1%} of a core"
        if not self.delays:
            return text
        middle, high, worst = np.percentile(self.delays, [50, 99, 100])
        delays = f"median {middle:.2f} s, p99 {high:.2f} s, worst {worst:.2f} s"
        return f"{text}; event to policy in a client: {delays}, over {len(self.delays):,} probes"


class Witness:
    """Notes when a client first holds a policy that includes each probe.

    A status record is committed together with the policy version that it names.
    """

    def __init__(self, address: str, prefix: str) -> None:
        self.included: dict[str, list[float]] = defaultdict(list)
        self._client = Client.from_kafka(address, prefix=prefix)
        settings = {"group.id": "witness", "enable.auto.commit": False, "fetch.wait.max.ms": 20}
        self._status = Consumer({"bootstrap.servers": address, **settings})
        self._status.assign([TopicPartition(f"{prefix}.status", 0, 0)])
        self._stop = threading.Event()

    @contextmanager
    def watching(self) -> Iterator["Witness"]:
        thread = threading.Thread(target=self._watch)
        thread.start()
        try:
            yield self
        finally:
            self._stop.set()
            thread.join()
            self._status.close()
            self._client.close()

    def _watch(self) -> None:
        awaited: list[tuple[str, int, int]] = []
        while not self._stop.is_set():
            for message in self._status.consume(100, 0.01):
                status = orjson.loads(message.value())
                if status.get("version"):
                    probes = status["arms"][PROBE_ARM]["impressions"]
                    awaited.append((message.key().decode(), status["version"], probes))
            for entry in list(awaited):
                campaign, version, probes = entry
                if (self._client.health(campaign).version or 0) >= version:
                    times = self.included[campaign]
                    times += [time.monotonic()] * (probes - len(times))
                    awaited.remove(entry)


def run_live(cluster: Cluster, folder: Path, rate: float, seconds: float, probing: bool) -> Live:
    """With a `rate` of 0, the worker is measured at rest after a little traffic."""
    traffic = Traffic(Workload(), arms=len(ARMS) - 1)
    dataset, names = Dataset(f"live{next(_NUMBERS)}", traffic), traffic.workload.campaign_names
    engine, feed = install(cluster, dataset, Scenario(), folder), Feed(cluster.address, dataset, 5)
    sent: dict[str, list[float]] = defaultdict(list)
    turns = itertools.cycle(enumerate(names))

    def probe() -> None:
        place, name = next(turns)
        key, now_ms = f"probe-{traffic.events}", int(time.time() * 1000)
        event = {"id": key, "ts": now_ms, "campaign": name, "arm": PROBE_ARM}
        sent[name].append(time.monotonic())
        feed.send({"impressions": Records([key.encode()], [orjson.dumps(event)])})
        traffic.counts[0, place, -1] += 1
        traffic.events += 1

    def play(rate: float, seconds: float) -> None:
        start = time.monotonic()
        for tick in range(1, round(seconds / TICK_SECONDS) + 1):
            if rate:
                count, now_ms = traffic.impressions_for(rate * TICK_SECONDS), time.time() * 1000
                feed.send(traffic.next(count, now_ms - TICK_SECONDS * 1000, now_ms))
            for _ in range(PROBES_A_TICK * probing):
                probe()
            time.sleep(max(start + tick * TICK_SECONDS - time.monotonic(), 0))

    def caught_up() -> bool:
        campaigns = engine.status()["campaigns"].values()
        counted = [it[kind] for c in campaigns for it in c["arms"].values() for kind in KINDS]
        return len(campaigns) == len(names) and sum(counted) >= traffic.counts.sum()

    with (
        children([command(engine)], folder) as (worker,),
        Witness(cluster.address, dataset.prefix).watching() as witness,
    ):
        # Every stage has run once, and has loaded its compiled code, before the clock starts.
        play(10_000, 1)
        wait_for(caught_up, 120, "the worker to start")
        play(rate, WARM_UP_SECONDS)
        start, start_cpu, start_events = (
            time.monotonic(),
            cpu_seconds(worker.process),
            traffic.events,
        )
        play(rate, seconds)
        wall, cpu = time.monotonic() - start, cpu_seconds(worker.process) - start_cpu
        feed.flush()
        wait_for(caught_up, 120, "the worker to catch up")
        wait_for(lambda: all(len(witness.included[it]) == len(sent[it]) for it in names), 30)
        if worker.ended:
            raise RunError(f"it ended early:\n{worker.output[-3000:]}")
        check_status(engine.status(), traffic)
    pairs = [pair for it in names for pair in zip(sent[it], witness.included[it], strict=True)]
    delays = [included - produced for produced, included in pairs if produced >= start]
    return Live((traffic.events - start_events) / wall, cpu / wall, delays)
