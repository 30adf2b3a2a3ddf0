"""Sends records in full batches, and checks every send."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Any

from aiokafka import AIOKafkaProducer, TopicPartition

from streams.kafka import internals
from streams.kafka.admin import REQUEST_TIMEOUT_MS
from streams.kafka.connection import Connection
from streams.topics import MAX_RECORD_BYTES, Record

# Readers wait behind a dead worker's open transaction until it is fenced, or for this long.
TRANSACTION_TIMEOUT_MS = 30_000
# aiokafka's sequence numbers go wrong at 2**31 records, so a producer retires well before.
RECORDS_PER_PRODUCER = 1 << 30


def make_producer(connection: Connection, **options: Any) -> AIOKafkaProducer:
    return AIOKafkaProducer(
        **connection.options,
        enable_idempotence=True,
        max_batch_size=MAX_RECORD_BYTES,
        request_timeout_ms=REQUEST_TIMEOUT_MS,
        retry_backoff_ms=50,
        **options,
    )


async def send(
    producer: AIOKafkaProducer, topic: str, partition: int, records: Sequence[Record]
) -> int:
    """Returns the offset of the last record. Kafka would commit even if a send were refused."""
    place, last = 0, -1
    while place < len(records):
        batch = producer.create_batch()
        count = internals.fill(batch, records, place)
        stored = await (await producer.send_batch(batch, topic, partition=partition))
        place, last = place + count, stored.offset + count - 1
    return last


class Transactor:
    """The only writer for one input partition: starting it fences every earlier one."""

    def __init__(self, connection: Connection, group: str, source: TopicPartition) -> None:
        self._group = group
        self._source = source
        self._sent = 0
        self._producer = make_producer(
            connection,
            transactional_id=f"{group}.{source.topic}.{source.partition}",
            transaction_timeout_ms=TRANSACTION_TIMEOUT_MS,
        )

    @property
    def worn_out(self) -> bool:
        return self._sent >= RECORDS_PER_PRODUCER

    async def fence(self) -> None:
        async with asyncio.timeout(TRANSACTION_TIMEOUT_MS / 1000):
            await self._producer.start()

    async def commit(
        self, records: Mapping[tuple[str, int], Sequence[Record]], position: int
    ) -> dict[tuple[str, int], int]:
        """Returns each partition's last offset. After any error the outcome is unknown."""
        self._sent += sum(map(len, records.values()))
        async with asyncio.timeout(TRANSACTION_TIMEOUT_MS / 1000):
            await self._producer.begin_transaction()
            last = await self._send_all(records, position)
            await self._producer.commit_transaction()
        return last

    async def _send_all(
        self, records: Mapping[tuple[str, int], Sequence[Record]], position: int
    ) -> dict[tuple[str, int], int]:
        async with asyncio.TaskGroup() as group:
            sends = {
                place: group.create_task(send(self._producer, *place, pairs))
                for place, pairs in records.items()
            }
            # For lag monitors and for `--until-idle`. A restore trusts only the changelog.
            offsets = {self._source: position}
            group.create_task(self._producer.send_offsets_to_transaction(offsets, self._group))
        return {place: task.result() for place, task in sends.items()}

    async def close(self) -> None:
        await internals.abandon(self._producer)
