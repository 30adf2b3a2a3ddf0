"""A Kafka worker: keeps an owner running for each partition that the group gives it."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import aclosing
from typing import Any, TypeVar

from aiokafka import TopicPartition
from aiokafka.errors import KafkaError

from streams.kafka import reader
from streams.kafka.admin import Admin
from streams.kafka.app import build_app
from streams.kafka.log import all_partitions, explain
from streams.kafka.owner import Owner
from streams.kafka.site import Site, now_ms, will_pass
from streams.stage import StageSpec
from streams.topics import Chunk

logger = logging.getLogger(__name__)
T = TypeVar("T")

TICK_SECONDS = 0.05
RETRY_SECONDS = 1.0
# How long a commit under way, and then the goodbye to the group, may each hold up a stop.
GRACE_SECONDS = 2.0


class KafkaWorker:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._specs = {spec.source.name: spec for spec in site.topology.stages}
        self.owners: dict[TopicPartition, Owner] = {}
        self._lives: dict[TopicPartition, asyncio.Task[None]] = {}
        self._background: set[asyncio.Task[None]] = set()
        self._assigned = self._stopping = False
        self._hurried: set[str] = set()

    async def run(
        self,
        stopped: Callable[[], bool],
        until_idle: bool = False,
        report: Callable[[int, int], None] = lambda done, total: None,
    ) -> bool:
        """Runs until it is stopped or, if asked, idle. True in the second case."""
        self._ended: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._app = build_app(self._site, self.owners, self._assign, self._survive)
        self._spawn(self._retrying(self._follow_broadcast))
        self._spawn(self._app.start())
        if until_idle:
            self._spawn(self._finish(report))
        try:
            while not (self._ended.done() or stopped()):
                await asyncio.sleep(TICK_SECONDS)
                if self._app.crashed:
                    self._fail(self._app.crash_reason or RuntimeError("Faust crashed"))
                for owner in self.owners.values():
                    owner.nudge()
        finally:
            await self._shut_down()
        try:
            return self._ended.done() and self._ended.result()
        except KafkaError as error:
            raise explain(self._site.connection, error.__cause__ or error) from error

    def _spawn(self, work: Coroutine[Any, Any, None]) -> "asyncio.Task[None]":
        def finished(task: "asyncio.Task[None]") -> None:
            self._background.discard(task)
            if not task.cancelled() and (error := task.exception()):
                self._fail(error)

        task = asyncio.create_task(work)
        self._background.add(task)
        task.add_done_callback(finished)
        return task

    def _fail(self, error: BaseException) -> None:
        if not (self._ended.done() or self._stopping):
            self._ended.set_exception(error)

    async def _survive(self, error: Exception) -> None:
        if will_pass(error):
            logger.warning("%r; trying again", error)
        else:
            self._fail(error)
        await asyncio.sleep(RETRY_SECONDS)

    async def _retrying(self, work: Callable[[], Awaitable[T]]) -> T:
        while True:
            try:
                return await work()
            except Exception as error:
                await self._survive(error)

    def _assign(self, assigned: set[TopicPartition]) -> None:
        """Partitions that stay ours keep their state; a commit finds out if that was wrong."""
        if self._stopping:
            return
        for partition in self.owners.keys() - assigned:
            self._release(partition)
        for partition in assigned:
            if partition in self.owners:
                self.owners[partition].seek = True
                continue
            spec = self._specs[partition.topic]
            owner = Owner(self._site, spec, partition, self._app.consumer.wants_input)
            owner.hurry = partition.topic in self._hurried
            self.owners[partition] = owner
            self._lives[partition] = self._spawn(self._own(owner, self._lives.get(partition)))
        self._assigned = True
        logger.info("working on %d partitions", len(assigned))

    async def _own(self, owner: Owner, earlier: "asyncio.Task[None] | None") -> None:
        try:
            if earlier:
                await asyncio.wait([earlier])  # it still has the table open
            await owner.run()
        finally:
            if earlier:
                await asyncio.wait([earlier])

    def _release(self, partition: TopicPartition) -> None:
        committing = self.owners.pop(partition).leave()
        life = self._lives[partition]
        # An owner that is merely waiting ends by itself well before the shorter time.
        asyncio.get_running_loop().call_later(GRACE_SECONDS if committing else 0.2, life.cancel)

    async def _follow_broadcast(self) -> None:
        broadcast = self._site.topology.broadcast
        partitions = [TopicPartition(topic.name, 0) for topic in broadcast.topics]
        spans = await reader.bounds(self._site.connection, partitions)
        starts = {partition: span.start for partition, span in spans.items()}
        # Held back until all is read, so that no stage acts on settings that are out of date.
        held: list[tuple[TopicPartition, Chunk]] = []
        async with aclosing(reader.follow(self._site.connection, starts)) as fetches:
            async for chunks in fetches:
                held += chunks.items()
                starts |= {partition: chunk.position for partition, chunk in chunks.items()}
                if all(starts[partition] >= span.stop for partition, span in spans.items()):
                    for partition, chunk in held:
                        broadcast.receive(partition.topic, chunk)
                        self._site.topology.pace.settings_changed(now_ms())
                    held = []

    async def _finish(self, report: Callable[[int, int], None]) -> None:
        """Waits out each stage in turn: its input ends only once those before it are done."""
        stages = self._site.topology.stages
        await self._drain([spec for spec in stages if not spec.ours], report)
        for topic in self._site.topology.settling:
            await self._drain([self._specs[topic.name]], lambda done, total: None)
        if not self._ended.done():
            self._ended.set_result(True)

    async def _drain(self, specs: list[StageSpec], report: Callable[[int, int], None]) -> None:
        site, topics = self._site, [spec.source for spec in specs]
        names = {topic.name for topic in topics}
        spans: dict[TopicPartition, range] = {}
        first: list[int] = []

        async def wait() -> None:
            async with Admin.connect(site.connection) as admin:
                if not spans:
                    partitions = all_partitions(await admin.partitions(topics))
                    spans.update(await reader.bounds(site.connection, partitions))
                while True:
                    ours = [owner for owner in self.owners.values() if owner.source in spans]
                    committed = await admin.committed(site.group)
                    left = sum(
                        max(span.stop - committed.get(partition, span.start), 0)
                        for partition, span in spans.items()
                    )
                    first[:] = first or [left]
                    report(first[0] - left, first[0])
                    if specs[0].ours or not left:
                        self._hurried |= names
                        for owner in ours:
                            owner.hurry = True
                    started = spans.keys() <= committed.keys()
                    ready = self._assigned and site.topology.broadcast.ready()
                    if ready and started and not left and all(owner.settled for owner in ours):
                        return
                    await asyncio.sleep(2 * TICK_SECONDS)

        await self._retrying(wait)

    async def _shut_down(self) -> None:
        self._stopping = True
        for partition in list(self.owners):
            self._release(partition)
        if self._lives:
            await asyncio.wait(self._lives.values())
        for task in self._background:
            task.cancel()
        goodbye = asyncio.ensure_future(self._app.stop())
        await asyncio.wait([goodbye, *self._background], timeout=GRACE_SECONDS)
