"""Every use of a private name of aiokafka, and a mend. It is pinned exactly for their sake."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

from aiokafka import AIOKafkaClient, AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.consumer.fetcher import FetchError
from aiokafka.errors import CorruptRecordException, KafkaConnectionError
from aiokafka.producer.message_accumulator import BatchBuilder

from streams.packed import Packed, Value
from streams.topics import Chunk, Record

# Values are packed once there are this many. Fewer are either large, or not worth it.
_PACK = 1_000

_bootstrap = AIOKafkaClient.bootstrap


async def _bootstrap_to_a_broker(client: AIOKafkaClient) -> None:
    """A broker that is starting lists no brokers. aiokafka would go on, and fail an assertion."""
    await _bootstrap(client)
    if not client.cluster.brokers():
        raise KafkaConnectionError("the cluster lists no broker yet")


AIOKafkaClient.bootstrap = _bootstrap_to_a_broker


class End(NamedTuple):
    """Where a partition ended at the last answer from its broker."""

    offset: int
    seen_ms: int


def take_chunks(
    consumer: AIOKafkaConsumer,
    wanted: Callable[[TopicPartition], bool],
    keyed: Callable[[TopicPartition], bool],
    max_bytes: int,
    enveloped: Callable[[TopicPartition], bool] = lambda _: False,
) -> dict[TopicPartition, Chunk]:
    """What `getmany` would give, without an object for each record."""
    consumer._coordinator.check_errors()
    fetcher = consumer._fetcher
    if fetcher.error_future.done():
        fetcher.error_future.result()
    chunks = {}
    # Entering this context tells the group that we are alive.
    with consumer._subscription.fetch_context():
        for partition in [found for found in fetcher._records if wanted(found)]:
            if max_bytes <= 0:
                break
            result = fetcher._records.pop(partition)
            fetcher._notify(fetcher._wait_consume_future)
            if isinstance(result, FetchError):
                result.check_raise()
            if result.check_assignment(partition):
                parts = keyed(partition), enveloped(partition)
                chunk = chunks[partition] = _unpack(result._partition_records, *parts)
                result._assignment.state_value(partition).consumed_to(chunk.position)
                max_bytes -= chunk.size
    return chunks


def _unpack(fetched: Any, keyed: bool, enveloped: bool) -> Chunk:
    chunk = Chunk(fetched.next_fetch_offset, fetched.next_fetch_offset)
    # This unused generator refers to its owner: a cycle that would keep every fetch in memory.
    fetched._records_iterator.close()
    batches, aborted = fetched._records, fetched._aborted_producers
    packed = Packed()
    values: list[Value] = []
    while batches.has_next():
        batch = batches.next_batch()
        if not batch.validate_crc():
            raise CorruptRecordException(f"a batch of {fetched._tp} fails its checksum")
        chunk.position = batch.next_offset
        if batch.is_transactional:
            fetched._consume_aborted_up_to(batch.base_offset)
            if batch.is_control_batch:
                # Any marker ends its producer's transaction, even one that compaction emptied.
                aborted.discard(batch.producer_id)
                continue
            if batch.producer_id in aborted:
                continue
        records = list(batch)
        if records and records[0].offset < chunk.start:
            records = [record for record in records if record.offset >= chunk.start]
        if not records:
            continue
        values += [record.value for record in records]
        if len(values) >= _PACK and not keyed:
            packed.add(values)
            values = []
        if keyed:
            chunk.keys += [record.key for record in records]
        if enveloped:
            chunk.envelopes += records
        run = range(records[0].offset, records[-1].offset + 1)
        gapless = len(run) == len(records)
        chunk.offset_runs.append(run if gapless else [record.offset for record in records])
    chunk.size = packed.nbytes + sum(map(len, filter(None, values))) + 40 * len(values)
    if packed:
        packed.add(values)
    chunk.values = packed or values
    return chunk


async def wait_for_fetch(
    consumer: AIOKafkaConsumer, seconds: float, *others: "asyncio.Future[Any]"
) -> None:
    """Returns once a fetch brings records, one of `others` is done, or the time is up."""
    fetched = consumer._fetcher._create_fetch_waiter()
    try:
        await asyncio.wait([fetched, *others], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
    finally:
        fetched.cancel()


async def watch_topics(consumer: AIOKafkaConsumer, partitions: Sequence[TopicPartition]) -> None:
    """Loads their leaders, without fetching from them."""
    await consumer._client.set_topics({partition.topic for partition in partitions})


async def stop_consumer(consumer: AIOKafkaConsumer) -> None:
    """`stop` raises a cancellation of its own when a fetch is waiting to retry."""
    await asyncio.gather(consumer.stop(), return_exceptions=True)
    await consumer._client.close()


def fill(batch: BatchBuilder, records: Sequence[Record], start: int) -> int:
    """Appends as many records as fit, without the layers of `batch.append`."""
    append = batch._builder.append
    # Retention goes by this time, so it is never the event's own.
    now_ms = time.time_ns() // 1_000_000
    headers: list[Any] = []
    count = 0
    for key, value in islice(records, start, None):
        if append(count, now_ms, key, value, headers) is None:
            break
        count += 1
    batch._relative_offset = count
    return count


def fetch_eagerly(consumer: AIOKafkaConsumer) -> None:
    """By default one partition that is not taken holds back its broker's others for 0.1 s."""
    consumer._fetcher._prefetch_backoff = 0.02


def ends(consumer: AIOKafkaConsumer) -> dict[TopicPartition, End]:
    return {
        partition: End(consumer.highwater(partition), seen_ms)
        for partition in consumer.assignment()
        if (seen_ms := consumer.last_poll_timestamp(partition))
    }


def is_rebalancing(consumer: AIOKafkaConsumer) -> bool:
    return consumer._subscription.reassignment_in_progress


async def abandon(producer: AIOKafkaProducer) -> None:
    """Stops a producer at once. `stop` would retry its sends for as long as the broker is away."""
    producer._closed = True
    sender = producer._sender.sender_task
    while sender and not sender.done():
        # The sender answers a cancellation by waiting for its requests; the next one ends those.
        sender.cancel()
        await asyncio.wait([sender], timeout=0.01)
    with suppress(Exception):
        await producer.client.close()
