"""Reads given partitions, outside any group."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager

from aiokafka import AIOKafkaConsumer, TopicPartition

from streams.kafka import internals
from streams.kafka.admin import REQUEST_TIMEOUT_MS
from streams.kafka.connection import Connection
from streams.topics import Chunk

FETCH_BYTES = 8 << 20


@asynccontextmanager
async def _consumer(connection: Connection, **options: object) -> AsyncIterator[AIOKafkaConsumer]:
    consumer = AIOKafkaConsumer(
        **connection.options, request_timeout_ms=REQUEST_TIMEOUT_MS, **options
    )
    try:
        await consumer.start()
        yield consumer
    finally:
        await internals.stop_consumer(consumer)


async def bounds(
    connection: Connection, partitions: Sequence[TopicPartition], *, committed: bool = False
) -> dict[TopicPartition, range]:
    """The offsets that each partition spans, up to its high-water mark.

    With `committed` they stop at any open transaction, and can miss a commit just made.
    """
    isolation = "read_committed" if committed else "read_uncommitted"
    async with _consumer(connection, isolation_level=isolation) as consumer:
        await internals.watch_topics(consumer, partitions)
        starts = await consumer.beginning_offsets(partitions)
        ends = await consumer.end_offsets(partitions)
    return {partition: range(starts[partition], ends[partition]) for partition in partitions}


async def follow(
    connection: Connection,
    starts: Mapping[TopicPartition, int],
    wait_ms: int = 1_000,
    *,
    envelopes: bool = False,
) -> AsyncGenerator[dict[TopicPartition, Chunk]]:
    """Committed records with their keys, for ever. Yields at least once every `wait_ms`."""
    async with _consumer(
        connection,
        isolation_level="read_committed",
        auto_offset_reset="earliest",
        fetch_max_wait_ms=wait_ms,
        consumer_timeout_ms=wait_ms,
        max_partition_fetch_bytes=FETCH_BYTES,
        fetch_max_bytes=FETCH_BYTES,
    ) as consumer:
        consumer.assign(list(starts))
        for partition, offset in starts.items():
            consumer.seek(partition, offset)
        while True:
            chunks = internals.take_chunks(
                consumer, lambda _: True, lambda _: True, FETCH_BYTES, lambda _: envelopes
            )
            if chunks:
                await asyncio.sleep(0)  # lets the next fetch go out while these are used
            else:
                await internals.wait_for_fetch(consumer, wait_ms / 1000)
            yield chunks
