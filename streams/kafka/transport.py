"""Faust's transport, made to hand each agent one message for each fetched chunk."""

import asyncio
from collections.abc import Mapping
from typing import Any, NamedTuple

import faust
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import KafkaConnectionError
from faust.transport.drivers import aiokafka as driver
from faust.types import TP, Message

from streams.kafka import faust_internals, internals
from streams.kafka.internals import End
from streams.kafka.owner import Owner
from streams.kafka.site import Site
from streams.topics import Chunk

FETCH_BYTES = 2 << 20
# Bounds memory under a backlog, however many partitions a worker has.
WAITING_BYTES = 48 << 20
# A trickle is fetched a few times a second rather than event by event.
FETCH_MIN_BYTES = 256 << 10
FETCH_WAIT_MS = 100
POLL_SECONDS = 1.0


class Fetched(NamedTuple):
    chunks: dict[TopicPartition, Chunk]
    ends: dict[TopicPartition, End]
    partitions: dict[str, int]


class _Thread(faust_internals.ConsumerThread):
    """Everything here runs on the consumer's own thread."""

    _interrupt: "asyncio.Future[None] | None" = None

    def make_consumer(self) -> AIOKafkaConsumer:
        site = self.transport.site
        return AIOKafkaConsumer(
            **site.connection.options,
            group_id=site.group,
            partition_assignment_strategy=[self.app.assignor],
            isolation_level="read_committed",
            enable_auto_commit=False,
            auto_offset_reset="earliest",
            max_partition_fetch_bytes=FETCH_BYTES,
            fetch_max_bytes=2 * FETCH_BYTES,
            fetch_min_bytes=FETCH_MIN_BYTES,
            fetch_max_wait_ms=FETCH_WAIT_MS,
            session_timeout_ms=site.session_ms,
            heartbeat_interval_ms=site.session_ms // 10,
            request_timeout_ms=site.session_ms + 15_000,
            metadata_max_age_ms=site.session_ms,  # how soon added partitions are noticed
        )

    async def on_start(self) -> None:
        while not self.app.should_stop:
            try:
                return await super().on_start()
            except KafkaConnectionError:
                await internals.stop_consumer(self.client)
                await asyncio.sleep(POLL_SECONDS)

    def interrupt(self) -> None:
        if self._interrupt and not self._interrupt.done():
            self._interrupt.set_result(None)

    async def fetch(self, owners: Mapping[TopicPartition, Owner]) -> Fetched:
        consumer = self.client
        internals.fetch_eagerly(consumer)
        self._interrupt = asyncio.get_running_loop().create_future()
        chunks = self._take(owners)
        if not chunks:
            await internals.wait_for_fetch(consumer, POLL_SECONDS, self._interrupt)
            chunks = self._take(owners)
        topics = {partition.topic for partition in owners}
        counts = {topic: len(consumer.partitions_for_topic(topic) or ()) for topic in topics}
        return Fetched(chunks, internals.ends(consumer), counts)

    def _take(self, owners: Mapping[TopicPartition, Owner]) -> dict[TopicPartition, Chunk]:
        # The other thread may change an owner meanwhile. At worst it then refuses a chunk.
        consumer, room = self.client, WAITING_BYTES
        assigned = set() if internals.is_rebalancing(consumer) else consumer.assignment()
        wanted = set()
        for partition, owner in owners.items():
            if (waiting := owner.input) and partition in assigned:
                if owner.seek:
                    owner.seek = False
                    consumer.seek(partition, waiting.position)
                if owner.spec.gated and not owner.postponed:
                    room -= waiting.size
                if owner.hungry:
                    wanted.add(partition)
        if room <= 0:
            # What opens the gate must get through, or the input behind it would never drain.
            wanted = {partition for partition in wanted if not owners[partition].spec.gated}
        return internals.take_chunks(
            consumer,
            wanted.__contains__,
            lambda partition: owners[partition].spec.source.compacted,
            max(room, FETCH_BYTES),
            lambda partition: owners[partition].spec.envelopes,
        )


class _Consumer(faust_internals.Consumer):
    thread_class = _Thread

    def wants_input(self) -> None:
        self.thread.thread_loop.call_soon_threadsafe(self.thread.interrupt)

    async def deliver(self) -> None:
        transport = self.transport
        if not self.flow_active:
            await self.wait(self.can_resume_flow)
            return
        try:
            await self._deliver(dict(transport.owners))
        except Exception as error:
            await transport.on_error(error)

    async def _deliver(self, owners: dict[TopicPartition, Owner]) -> None:
        generation = self.app.consumer_generation_id
        fetched: Fetched = await self.thread.call_thread(self.thread.fetch, owners)
        for partition, end in fetched.ends.items():
            if owner := owners.get(partition):
                owner.end = end
                owner.partitions = max(owner.partitions, fetched.partitions[partition.topic])
        for partition, chunk in fetched.chunks.items():
            if self.flow_active and generation == self.app.consumer_generation_id:
                await self.callback(_message(partition, chunk, generation))
            else:
                owners[partition].seek = True
        # The agents take these before the next fetch looks at how much is waiting.
        for _ in range(2 * len(fetched.chunks)):
            await asyncio.sleep(0)


def _message(partition: TopicPartition, chunk: Chunk, generation: int) -> Message:
    place = (*partition, chunk.start, 0.0, 0, None)
    return Message(
        *place, None, chunk, None, 0, chunk.size, TP(*partition), generation_id=generation
    )


class ChunkSchema(faust.Schema):
    def loads_value(self, app: Any, message: Message, **_: Any) -> Chunk:
        return message.value


class ChunkTransport(driver.Transport):
    Consumer = _Consumer

    def __init__(
        self, app: faust.App, site: Site, owners: Mapping[TopicPartition, Owner], on_error: Any
    ) -> None:
        super().__init__(app.conf.broker_consumer, app)
        self.site = site
        self.owners = owners
        self.on_error = on_error
