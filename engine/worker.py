"""Puts the stages together, on either back end."""

import asyncio
import gc
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from hashlib import blake2b
from itertools import count
from pathlib import Path

from engine.attribution.clock import Patience
from engine.backend import Backend
from engine.memory import managing_memory
from engine.sources.feeds import Feed, own_feeds, require_topics
from engine.stages.accepted import Accepted
from engine.stages.attribute import Attribute
from engine.stages.ingest import Ingest
from engine.stages.learn import Learn
from engine.stages.match import Match
from engine.stages.refits import Refits, share_at
from engine.stages.registry import Registry
from engine.topics import Topics
from state.lock import try_lock
from streams.embedded.log import EmbeddedLog
from streams.embedded.worker import EmbeddedWorker
from streams.errors import UnreachableError
from streams.log import shared_secret
from streams.pace import Pace
from streams.stage import Seat, Stage, StageSpec, Topology
from streams.topics import Topic

logger = logging.getLogger(__name__)

# A worker that starts while its brokers are away waits this long; a wrong address still stops it.
CONNECT_SECONDS = 60


@dataclass(frozen=True)
class WorkerSettings:
    patience: Patience = field(default_factory=Patience)
    linger_ms: int | None = None  # these two follow the traffic unless they are given
    refit_share: float | None = None
    session_ms: int = 10_000
    accept_data_loss: bool = False
    sources: Sequence[Feed] = ()


def build_topology(topics: Topics, settings: WorkerSettings) -> Topology:
    pace, patience, sources = Pace(settings.linger_ms), settings.patience, settings.sources
    accepted, refits = Accepted(topics), Refits(lambda: settings.refit_share or share_at(pace))

    def inner(source: Topic, phase: float | None, build: Callable[[Seat], Stage]) -> StageSpec:
        return StageSpec(source, topics.changelogs[source], build, phase, ours=True)

    def ingest(feed: Feed) -> StageSpec:
        return StageSpec(
            feed.topic,
            topics.changelogs.get(feed.topic) or topics.source_changelog(feed.topic),
            lambda seat: Ingest(seat, feed, topics, accepted, patience),
            phase=0,
            envelopes=feed.reads_envelope,
        )

    registry = inner(topics.campaigns, None, lambda seat: Registry(seat, topics))
    stages = [
        replace(registry, gated=False, ours=False),
        *map(ingest, [*own_feeds(topics), *sources]),
        inner(topics.blocks, 0.4, lambda it: Attribute(it, topics, accepted, patience, sources)),
        inner(topics.touches, 0.8, lambda it: Match(it, topics, accepted, patience.min_stay_ms)),
        inner(topics.tallies, 0.8, lambda it: Learn(it, topics, accepted, refits, pace)),
    ]
    # Match and learn also write to their own input, and match back to attribute.
    by_user = [topics.touches, topics.touches, topics.blocks]
    settling = [topics.blocks, *by_user, topics.tallies, topics.tallies]
    return Topology(stages, accepted, topics.notices, settling, pace)


def embedded_worker(backend: Backend, log: EmbeddedLog, settings: WorkerSettings) -> EmbeddedWorker:
    topics = backend.topics
    secret = shared_secret(log, topics.secret)
    topology = build_topology(topics, settings)
    return EmbeddedWorker(log, topology, topics.all(), backend.data, _installation(secret), secret)


def run_worker(
    backend: Backend,
    settings: WorkerSettings,
    *,
    until_idle: bool,
    stopped: Callable[[], bool] = lambda: False,
    report: Callable[[int, int], None] = lambda done, total: None,
) -> bool:
    """Runs until `stopped`, or with `until_idle` until it is idle, which returns True."""
    # Batches hold many short-lived objects, and no cycles for the collector to find.
    gc.set_threshold(100_000)
    gc.freeze()
    stopped = managing_memory(stopped)
    if backend.kafka:
        return _run_on_kafka(backend, settings, until_idle, stopped, report)
    with backend.open(create=True) as log:
        assert isinstance(log, EmbeddedLog)
        with embedded_worker(backend, log, settings) as worker:
            if until_idle:
                return worker.run_until_idle(stopped, report)
            worker.run(stopped)
    return False


def _run_on_kafka(
    backend: Backend,
    settings: WorkerSettings,
    until_idle: bool,
    stopped: Callable[[], bool],
    report: Callable[[int, int], None],
) -> bool:
    import uvloop

    from streams.kafka.site import Site
    from streams.kafka.worker import KafkaWorker

    assert backend.kafka
    topics = backend.topics
    give_up = time.monotonic() + (0 if until_idle else CONNECT_SECONDS)
    while True:
        try:
            partitions, tombstone_ms, secret = _prepare_kafka(backend, settings.sources)
            break
        except UnreachableError as error:
            if time.monotonic() >= give_up:
                raise
            logger.warning("%s Trying again.", error)
        time.sleep(1)
        if stopped():
            return False
    with _free_folder(backend.data / _installation(secret)) as folder:
        site = Site(
            backend.kafka,
            backend.group,
            build_topology(topics, settings),
            folder,
            secret,
            partitions,
            tombstone_ms,
            settings.session_ms,
            settings.accept_data_loss,
        )
        asyncio.set_event_loop_policy(uvloop.EventLoopPolicy())  # for Faust's thread too
        return asyncio.run(KafkaWorker(site).run(stopped, until_idle, report))


def _prepare_kafka(
    backend: Backend, sources: Sequence[Feed]
) -> tuple[dict[str, int], dict[str, int], bytes]:
    from streams.kafka.log import KafkaLog

    topics = backend.topics
    changelogs = [topics.source_changelog(it.topic) for it in sources]
    with backend.open(create=True) as log:
        assert isinstance(log, KafkaLog)
        partitions = require_topics(log, sources)
        log.create(changelogs)
        ours = [*topics.all(), *changelogs]
        partitions |= log.partitions(ours)
        return partitions, log.check_compaction(ours), shared_secret(log, topics.secret)


def _installation(secret: bytes) -> str:
    """A folder's name, so that state left by other topics of the same names is never used."""
    return "state-" + blake2b(secret, digest_size=4, person=b"folder").hexdigest()


@contextmanager
def _free_folder(parent: Path) -> Iterator[Path]:
    """Workers on one host may share --data: each takes the first folder that is not in use."""
    for number in count():
        if lock := try_lock(parent / f"worker-{number}"):
            with lock:
                yield parent / f"worker-{number}"
            return
