"""What workers have published, held in memory and kept current through outages."""

import asyncio
import logging
import time
from collections.abc import Iterator
from contextlib import aclosing, closing
from typing import Any, cast

from engine.backend import Backend
from engine.gateway import metrics
from engine.gateway.errors import Refusal
from engine.gateway.following import follow
from engine.gateway.log_thread import LogThread
from engine.reports import read_status
from streams.log import Log
from streams.topics import Chunk, Topic

logger = logging.getLogger(__name__)

RETRY_SECONDS = 1.0
WATCH_SECONDS = 2.0
CUT_OFF_SECONDS = 10.0

Records = dict[bytes, bytes]


class Mirror:
    def __init__(self, backend: Backend) -> None:
        topics = backend.topics
        self._backend = backend
        self._topics = (topics.policies, topics.status, topics.totals, topics.notices)
        self._records: dict[str, Records] | None = None
        self._following = False
        self._heard = time.monotonic()
        # All of `status --json` but the campaigns.
        self.overview: dict[str, Any] = {}
        # Set, and replaced by a new one, whenever a policy changes.
        self.changed = asyncio.Event()
        self.generation = 0

    @property
    def loaded(self) -> bool:
        return self._records is not None

    @property
    def connected(self) -> bool:
        return self._following and time.monotonic() - self._heard < CUT_OFF_SECONDS

    @property
    def policies(self) -> Records:
        return self._of(self._backend.topics.policies)

    @property
    def statuses(self) -> Records:
        return self._of(self._backend.topics.status)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._keep_following())
            tasks.create_task(self._keep_watch())

    def wake(self) -> None:
        self.generation += 1
        self.changed.set()
        self.changed = asyncio.Event()

    def _of(self, topic: Topic) -> Records:
        if self._records is None:
            raise Refusal(503, "the gateway has yet to load the policies; its log says why")
        return self._records[topic.name]

    async def _keep_following(self) -> None:
        while True:
            try:
                await self._follow()
            except Exception as error:
                logger.warning("cannot follow the policies: %r; trying again", error)
            self._following = False
            await asyncio.sleep(RETRY_SECONDS)

    async def _follow(self) -> None:
        # Swapped in only once it is whole: half a topic would bring back paused arms.
        records: dict[str, Records] = {topic.name: {} for topic in self._topics}
        policies = self._backend.topics.policies.name
        async with aclosing(follow(self._backend, self._topics)) as fetches:
            async for chunks, caught_up in fetches:
                for name, chunk in chunks:
                    _take(records[name], chunk)
                news = any(name == policies and chunk.values for name, chunk in chunks)
                if caught_up and (news or not self._following):
                    self._records, self._following = records, True
                    self.wake()

    async def _keep_watch(self) -> None:
        """A consumer hears nothing of an outage, so the question about lag is also the pulse."""
        with closing(LogThread(self._backend)) as thread:
            while True:
                try:
                    await self._watch(thread)
                except Exception as error:
                    logger.warning("%s", error)
                await asyncio.sleep(WATCH_SECONDS)

    async def _watch(self, thread: LogThread) -> None:
        topics, now_ms = self._backend.topics, time.time_ns() // 1_000_000
        while not self.loaded:
            await thread.call(lambda log: None)  # raises the clearest account of what is wrong
            await asyncio.sleep(0.1)
        known = {topic: dict(self._of(topic)) for topic in (topics.totals, topics.notices)}
        known[topics.status] = {}
        self.overview = await thread.call(
            lambda log: read_status(cast(Log, _Shortcut(log, known)), topics, now_ms)
        )
        self._heard = time.monotonic()
        for stage, offsets in self.overview["lag"].items():
            metrics.BACKLOG.labels(stage).set(offsets)


class _Shortcut:
    """A log that answers from memory for the topics that it is given."""

    def __init__(self, log: Log, known: dict[Topic, Records]) -> None:
        self._log = log
        self._known = known

    def __getattr__(self, name: str) -> Any:
        return getattr(self._log, name)

    def read(self, topic: Topic) -> Iterator[Chunk]:
        if (records := self._known.get(topic)) is None:
            return self._log.read(topic)
        return iter([Chunk(0, 0, [*records.values()], [*records])])


def _take(records: Records, chunk: Chunk) -> None:
    for key, value in zip(chunk.keys, chunk.values, strict=True):
        if key and value:
            records[key] = value
        elif key:
            records.pop(key, None)
