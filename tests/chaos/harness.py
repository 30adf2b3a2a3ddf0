"""Runs workers under load, hurts them, and compares all results with the reference attributor.

python -m tests.chaos.harness --faults 200 --seed 1
"""

import argparse
import random
import shutil
import tempfile
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from deploy.kafka.broker import Broker
from tests.chaos import audit, faults
from tests.chaos.fleet import Worker
from tests.support import producers
from tests.support.cli import Engine, wait_for
from tests.support.reference import DAY, KINDS, MINUTE, Reference
from tests.support.rig import Rig
from tests.support.traffic import CAMPAIGNS, RULES, START, of_kind, traffic

DECISIONS_PER_TICK = 150
TICK_SECONDS = 0.25


class Harness:
    """With `expiring`, event time runs fast, and segments are dropped throughout."""

    def __init__(self, broker, folder, prefix, seed, *, expiring, workers=2, env=None):
        self.broker, self.dice, self.expiring = broker, random.Random(seed), expiring
        self.engine = Engine(folder, broker.address, prefix, partitions=3)
        self._flags = ["--min-stay", "5s" if expiring else "300d"]
        self.workers = [
            Worker(self.engine, f"worker-{n}", self._flags, env) for n in range(workers)
        ]
        self.spare = Worker(self.engine, "spare", self._flags, env)
        self.reference = Reference(RULES)
        self.ticks = 0
        self.steady = threading.Lock()  # held to keep the load from producing
        self._seed = seed
        self._impressions_attributed = 0

    def run(self, plan, say=lambda text: None):
        """Returns the final status."""
        self._set_up()
        self._gauge = audit.Gauge(self.broker.address, self.engine.topics)
        finished = threading.Event()
        with ThreadPoolExecutor(1) as pool, closing(self._gauge):
            self._loading = pool.submit(self._load, finished)
            try:
                self._start()
                for number, fault in enumerate(plan, 1):
                    started = time.monotonic()
                    fault(self)
                    self.await_progress()
                    say(f"{number:>4}  {time.monotonic() - started:5.1f} s  {fault.__name__}")
                finished.set()
                self._loading.result()
                for worker in self.workers:
                    worker.stop()
            finally:
                finished.set()
                for worker in [*self.workers, self.spare]:
                    worker.kill()
        # On an empty disk, so from the compacted changelog alone.
        status = self.engine.run(*self._flags)
        audit.compare(self.engine, status, self.reference, expiring=self.expiring)
        audit.check_versions(self.broker.address, self.engine.topics, CAMPAIGNS)
        return status

    def await_progress(self):
        """Nothing may be stuck: new events get attributed, and earlier ones get published."""
        tick = self.ticks
        wait_for(lambda: self.ticks > tick or self._loading.done(), 150, "the load")
        assert not self._loading.done(), self._loading.result()
        sent = Counter({kind: fates["received"] for kind, fates in self.reference.fates.items()})
        impressions = len(self.reference.impressions)

        def caught_up():
            for worker in self.workers:
                assert worker.alive, f"a worker died by itself. {worker.tail()}"
            learned = self._gauge.impressions_learned() >= self._impressions_attributed
            return learned and self._gauge.received() >= sent

        wait_for(caught_up, 150, f"progress; see {self.engine.folder}")
        self._impressions_attributed = impressions

    def _set_up(self):
        topics = self.engine.topics
        counts = dict(zip((it.name for it in topics.events.values()), [4, 2, 1], strict=True))
        producers.create_topics(self.broker.address, counts)
        self.engine.apply(**CAMPAIGNS)
        eager = {
            "segment.ms": 5_000,
            "min.cleanable.dirty.ratio": 0.2,
            "delete.retention.ms": faults.TOMBSTONE_SECONDS * 1000,
        }
        for changelog in topics.changelogs.values():
            producers.configure(self.broker.address, changelog.name, eager)

    def _start(self):
        for worker in self.workers:
            worker.start()
        for worker in self.workers:
            worker.await_partitions()
        self.await_progress()
        self.first_disks_at = time.monotonic()
        for worker in self.workers:
            worker.snapshot("first")

    def _load(self, finished):
        dice, topics = random.Random(self._seed), self.engine.topics.events
        client = producers.producer(
            self.broker.address,
            topic_metadata_refresh_interval_ms=1000,
            reconnect_backoff_max_ms=500,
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


def compile_first(folder):
    """Once, or every worker would compile for itself, and lose the work when it is killed."""
    with Rig(folder, CAMPAIGNS) as rig:
        for day in range(2):
            rig.feed(traffic(random.Random(day), 3_000, start=START + day * DAY, label=day))
        rig.restart()


def main():
    kinds = {fault.__name__: fault for fault in faults.ALL}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--per-run", type=int, default=50, help="faults before each comparison")
    parser.add_argument("--workers", type=int, help="by default two in some runs, three in others")
    parser.add_argument("--only", nargs="+", choices=kinds, default=kinds, metavar="FAULT")
    options = parser.parse_args()
    dice, deck = random.Random(options.seed), []
    while len(deck) < options.faults:
        deck += dice.sample([kinds[name] for name in options.only], len(options.only))
    del deck[options.faults :]
    folder = Path(tempfile.mkdtemp(prefix="banditstream-chaos-"))
    print(f"Logs are in {folder}, and stay there if the run fails.", flush=True)
    compile_first(folder / "embedded")
    for run, first in enumerate(range(0, options.faults, options.per_run)):
        # Four runs in a row try two and three workers, each with and without expiry.
        expiring, workers = (run + options.seed) % 2 == 0, options.workers or 2 + run // 2 % 2
        here = folder / str(run)
        broker = Broker(here / "kafka", short_lived=True)
        broker.start()
        try:
            harness = Harness(
                broker, here, "chaos", dice.random(), expiring=expiring, workers=workers
            )
            plan = deck[first : first + options.per_run]
            status = harness.run(plan, lambda text: print(text, flush=True))
        finally:
            broker.kill()
        events = sum(fates["received"] for fates in status["events"].values())
        print(f"Run {run}, {workers} workers: {events:,} events, {status['pending']:,} pending.")
    shutil.rmtree(folder)
    done = Counter(fault.__name__ for fault in deck)
    print(f"{done.total()} faults, nothing lost or doubled: {dict(done)}")


if __name__ == "__main__":
    main()
