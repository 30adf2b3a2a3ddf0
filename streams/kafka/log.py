"""Kafka as commands see it."""

import asyncio
import time
from collections.abc import AsyncIterator, Coroutine, Iterator, Sequence
from contextlib import AsyncExitStack, aclosing
from typing import Any, TypeVar

from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.errors import KafkaError
from aiokafka.partitioner import DefaultPartitioner

from streams.errors import StreamError, UnreachableError
from streams.kafka import internals, reader, writer
from streams.kafka.admin import Admin
from streams.kafka.connection import Connection
from streams.topics import Chunk, Record, Topic

T = TypeVar("T")

# A dead worker's open transaction holds readers back; after this long, show what came before it.
OPEN_TRANSACTION_SECONDS = 3
APPEND_SECONDS = 120


def explain(connection: Connection, error: BaseException) -> StreamError:
    cause = str(error) or "no answer in time"
    passing = isinstance(error, TimeoutError) or getattr(error, "retriable", False)
    return (UnreachableError if passing else StreamError)(
        f"Kafka at {connection.bootstrap}: {cause}. "
        "Check the address, the security flags and the user's rights."
    )


class KafkaLog:
    def __init__(self, connection: Connection, group: str) -> None:
        self._connection = connection
        self._group = group
        self._runner = asyncio.Runner()
        self._stack = AsyncExitStack()
        self._producer: AIOKafkaProducer | None = None
        self._turn = 0
        try:
            self._admin = self._run(self._stack.enter_async_context(Admin.connect(connection)))
        except StreamError:
            self._runner.close()
            raise

    def create(self, topics: Sequence[Topic]) -> None:
        self._run(self._admin.create(topics))

    def partitions(self, topics: Sequence[Topic]) -> dict[str, int]:
        return self._run(self._admin.partitions(topics))

    def check_compaction(self, topics: Sequence[Topic]) -> dict[str, int]:
        return self._run(self._admin.check_compaction(topics))

    def append(
        self, topic: Topic, values: Sequence[bytes | None], keys: Sequence[bytes] | None = None
    ) -> None:
        self._run(asyncio.wait_for(self._append(topic, values, keys), APPEND_SECONDS))

    def read(self, topic: Topic) -> Iterator[Chunk]:
        return self._chunks(self._read(topic))

    def sample(self, topic: Topic, records: int) -> Iterator[Chunk]:
        return self._chunks(self._read(topic, records))

    def _chunks(self, chunks: AsyncIterator[Chunk]) -> Iterator[Chunk]:
        async def advance() -> Chunk | None:
            return await anext(chunks, None)

        while chunk := self._run(advance()):
            yield chunk

    def lag(self, topics: Sequence[Topic]) -> dict[str, int]:
        committed = self._run(self._admin.committed(self._group))
        lags = dict.fromkeys((topic.name for topic in topics), 0)
        for partition, span in self._run(self._bounds(topics)).items():
            lags[partition.topic] += max(span.stop - committed.get(partition, span.start), 0)
        return lags

    def close(self) -> None:
        self._runner.run(self._stack.aclose())
        self._runner.close()

    def _run(self, work: Coroutine[Any, Any, T]) -> T:
        try:
            return self._runner.run(work)
        except (KafkaError, TimeoutError) as error:
            raise explain(self._connection, error) from error

    async def _bounds(self, topics: Sequence[Topic]) -> dict[TopicPartition, range]:
        counts = await self._admin.partitions(topics)
        return await reader.bounds(self._connection, all_partitions(counts)) if counts else {}

    async def _read(self, topic: Topic, last: int | None = None) -> AsyncIterator[Chunk]:
        spans = {tp: span for tp, span in (await self._bounds([topic])).items() if span}
        if not spans:
            return
        if last:
            spans = {
                partition: span[-(last // len(spans) + 2) :] for partition, span in spans.items()
            }
        starts = {partition: span.start for partition, span in spans.items()}
        following = reader.follow(self._connection, starts, wait_ms=100, envelopes=bool(last))
        moved = time.monotonic()
        async with aclosing(following) as fetches:
            async for chunks in fetches:
                for partition, chunk in chunks.items():
                    yield chunk
                    moved = time.monotonic()
                    if partition in spans and chunk.position >= spans[partition].stop:
                        del spans[partition]
                if not spans:
                    return
                if time.monotonic() - moved > OPEN_TRANSACTION_SECONDS:
                    stable = await reader.bounds(self._connection, list(spans), committed=True)
                    spans = {tp: stable[tp] for tp in spans if stable[tp].stop > starts[tp]}
                starts |= {partition: chunk.position for partition, chunk in chunks.items()}

    async def _append(
        self, topic: Topic, values: Sequence[bytes | None], keys: Sequence[bytes] | None
    ) -> None:
        if not self._producer:
            self._producer = writer.make_producer(self._connection, compression_type="snappy")
            self._stack.push_async_callback(internals.abandon, self._producer)
            await self._producer.start()
        partitions = sorted(await self._producer.partitions_for(topic.name))
        records: dict[int, list[Record]] = {partition: [] for partition in partitions}
        if keys is None:
            # Dealt out evenly, so that no partition falls behind the others in event time.
            for first in range(len(partitions)):
                share = values[first :: len(partitions)]
                partition = partitions[(first + self._turn) % len(partitions)]
                records[partition] = [(None, value) for value in share]
            self._turn += len(values)
        else:
            for key, value in zip(keys, values, strict=True):
                records[DefaultPartitioner()(key, partitions, partitions)].append((key, value))
        await asyncio.gather(
            *(writer.send(self._producer, topic.name, *share) for share in records.items())
        )


def all_partitions(counts: dict[str, int]) -> list[TopicPartition]:
    return [TopicPartition(name, place) for name, count in counts.items() for place in range(count)]
