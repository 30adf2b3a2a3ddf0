"""Runs workers under load, hurts them, and compares all results with the reference attributor.

python -m tests.chaos.harness --faults 200 --seed 1
"""

import argparse
import random
import tempfile
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import orjson
from confluent_kafka import Consumer, TopicPartition

from deploy.kafka.broker import Broker
from tests.chaos import faults
from tests.chaos.fleet import Worker
from tests.support import producers
from tests.support.cli import Engine, wait_for
from tests.support.reference import DAY, KINDS, MINUTE, Reference, across_expiry, summarise
from tests.support.traffic import CAMPAIGNS, RULES, START, of_kind, traffic

BROKER_PROPERTIES = {"log.cleaner.backoff.ms": 500, "log.cleaner.dedupe.buffer.size": 16 << 20}
# Short, so that a disk can be left stale past it, and the cleaner really drops tombstones.
TOMBSTONE_SECONDS = 120
DECISIONS_PER_TICK = 150
TICK_SECONDS = 0.25


class Harness:
    """With `expiring`, event time runs fast, and segments are dropped throughout."""

    def __init__(self, broker, folder, prefix, seed, *, expiring, workers=2, env=None):
        self.broker, self.dice, self.expiring = broker, random.Random(seed), expiring
        self.engine = Engine(folder, broker.address, prefix, partitions=3)
        flags = ["--min-stay", "5s"] if expiring else ["--min-stay", "300d"]
        self.workers = [Worker(self.engine, f"worker-{n}", flags, env) for n in range(workers)]
        self.spare = Worker(self.engine, "spare", flags, env)
        self.reference = Reference(RULES)
        self.done = Counter()
        self.ticks = 0
        self.steady = threading.Lock()  # held to keep the load from producing
        self._seed = seed

    def run(self, plan, say=lambda text: None):
        self._set_up()
        finished = threading.Event()
        with ThreadPoolExecutor(1) as pool:
            load = pool.submit(self._load, finished)
            try:
                for number, fault in enumerate(plan, 1):
                    self.await_progress()
                    assert not load.done(), load.exception()
                    say(f"{number:>4}  {fault.__name__}")
                    fault(self)
                    self.done[fault.__name__] += 1
                self.await_progress()
                finished.set()
                load.result()
                self.await_progress()
                for worker in self.workers:
                    worker.stop()
            finally:
                finished.set()
                for worker in [*self.workers, self.spare]:
                    worker.kill()
        self._check()

    def await_progress(self):
        """Nothing may be stuck: all that has been produced so far gets attributed."""
        sent = {kind: fates["received"] for kind, fates in self.reference.fates.items()}

        def caught_up():
            for worker in self.workers:
                assert worker.alive, f"a worker died by itself. {worker.tail()}"
            result = self.engine.attempt("status", "--json")
            events = orjson.loads(result.stdout)["events"] if result.exit_code == 0 else None
            return events and all(events[kind]["received"] >= sent[kind] for kind in KINDS)

        wait_for(caught_up, 150, f"progress; see {self.engine.folder}")

    def _set_up(self):
        topics = self.engine.topics
        counts = dict(zip((it.name for it in topics.events.values()), [4, 2, 1], strict=True))
        producers.create_topics(self.broker.address, counts)
        self.engine.apply(**CAMPAIGNS)
        eager = {
            "segment.ms": 5_000,
            "min.cleanable.dirty.ratio": 0.2,
            "delete.retention.ms": TOMBSTONE_SECONDS * 1000,
        }
        for changelog in topics.changelogs.values():
            producers.configure(self.broker.address, changelog.name, eager)
        for worker in self.workers:
            worker.start()

    def _load(self, finished):
        dice, topics = random.Random(self._seed), self.engine.topics.events
        client = producers.producer(
            self.broker.address,
            topic_metadata_refresh_interval_ms=2000,
            sticky_partitioning_linger_ms=0,
        )
        tick_ms, due = (40 if self.expiring else 1) * MINUTE, defaultdict(list)
        while not finished.wait(TICK_SECONDS):
            start = START + self.ticks * tick_ms
            for event in traffic(
                dice, DECISIONS_PER_TICK, span=tick_ms, start=start, label=self.ticks
            ):
                ts = event[1]["ts"] if isinstance(event[1], dict) else start
                # Either as late as their times say, or in any order over the next few seconds.
                wait = (ts - start) // tick_ms if self.expiring else dice.randrange(12)
                due[self.ticks + max(wait, 0)].append(event)
            events = due.pop(self.ticks)
            with self.steady:
                for kind in KINDS:
                    share = of_kind(events, kind)
                    producers.produce(client, topics[kind].name, share, keyed=self.ticks % 2)
            for event in events:
                self.reference.add(*event)
            self.ticks += 1
            assert start < time.time() * 1000 - 8 * DAY, "the run is too long for its event times"

    def _check(self):
        flags = ["--min-stay", "5s" if self.expiring else "300d"]
        status = self.engine.run(*flags)  # on an empty disk, so from the compacted changelog alone
        found = summarise(status, self.engine.documents(self.engine.topics.exploration))
        expected = self.reference.results()
        if self.expiring:
            found, expected = across_expiry(found), across_expiry(expected)
        for part in expected:
            wrong = {
                key: (found[part].get(key), expected[part].get(key))
                for key in found[part].keys() | expected[part].keys()
                if found[part].get(key) != expected[part].get(key)
            }
            assert not wrong, (
                f"{len(wrong)} {part} differ (found, expected): {[*wrong.items()][:5]}"
            )
        invalid = sum(fates["invalid"] for fates in status["events"].values())
        assert len(self.engine.documents(self.engine.topics.dead_letters)) == invalid
        self.status = status

        versions = defaultdict(list)
        for key, value in self.read_uncommitted(self.engine.topics.policies.name):
            versions[key].append(orjson.loads(value)["version"])
        assert len(versions) == len(CAMPAIGNS)
        assert all(it == sorted(set(it)) for it in versions.values()), "a policy version went back"

    def read_uncommitted(self, topic, partition=0):
        return [(it.key(), it.value()) for it in self.messages(topic, partition)]

    def messages(self, topic, partition):
        settings = {"isolation.level": "read_uncommitted", "enable.partition.eof": True}
        settings |= {
            "bootstrap.servers": self.broker.address,
            "group.id": "audit",
            **producers.QUIET,
        }
        consumer = Consumer(settings | {"enable.auto.commit": False})
        consumer.assign([TopicPartition(topic, partition, 0)])
        try:
            while not (message := consumer.poll(30)).error():
                yield message
        finally:
            consumer.close()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--per-run", type=int, default=50, help="faults before each comparison")
    options = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="banditstream-chaos-"))
    print(f"Logs are in {folder}", flush=True)
    broker, dice, done = (
        Broker(folder / "kafka", properties=BROKER_PROPERTIES),
        random.Random(options.seed),
        Counter(),
    )
    broker.start()
    try:
        deck = []
        while len(deck) < options.faults:
            deck += dice.sample(faults.ALL, len(faults.ALL))
        for run, first in enumerate(range(0, options.faults, options.per_run)):
            (folder / str(run)).mkdir()
            seed, expiring = dice.random(), run % 2 == 1
            harness = Harness(
                broker, folder / str(run), f"run-{run}", seed, expiring=expiring, workers=2
            )
            plan = deck[first : min(first + options.per_run, options.faults)]
            harness.run(plan, lambda text: print(time.strftime("%X"), text, flush=True))
            done += harness.done
            events = sum(fates["received"] for fates in harness.status["events"].values())
            print(
                f"Run {run}: {events:,} events, {harness.status['pending']:,} pending; all agree.",
                flush=True,
            )
    finally:
        broker.kill()
    print(f"{done.total()} faults, nothing lost or doubled: {dict(done)}")


if __name__ == "__main__":
    main()
