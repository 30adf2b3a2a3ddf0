"""Follows the compacted policies topic."""

import asyncio
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from banditstream.errors import Unavailable
from banditstream.sources.kafka_security import Security
from banditstream.sources.source import Source

try:
    from aiokafka import AIOKafkaConsumer, TopicPartition
except ImportError as error:
    raise ImportError("from_kafka needs aiokafka: install this package's `kafka` extra") from error

POLL_MS = 250
PROBE_SECONDS = 2.0
ANSWER_SECONDS = 5.0
# A commit shows a moment after it returns; a dead worker's transaction stays open much longer.
OPEN_TRANSACTION_SECONDS = 2.0
# Of a backlog, only a campaign's last few documents are parsed: the very last may be bad.
DOCUMENTS_KEPT = 3


@dataclass
class History:
    """The end of what one partition says about one campaign."""

    deleted: bool = False
    written_ms: int = 0
    documents: deque[bytes] = field(default_factory=lambda: deque(maxlen=DOCUMENTS_KEPT))

    def add(self, record: Any) -> None:
        self.written_ms = record.timestamp
        if record.value is None:
            self.deleted = True
            self.documents.clear()
        else:
            self.documents.append(record.value)


Backlog = dict[tuple[str, int], History]


class KafkaSource(Source):
    def __init__(
        self, bootstrap: str, topic: str, security: Security, campaigns: Sequence[str]
    ) -> None:
        super().__init__(f"{topic} on {bootstrap}")
        self._servers = [server.strip() for server in bootstrap.split(",")]
        self._topic = topic
        self._options = security.consumer_options()
        self._campaigns = frozenset(campaigns)
        self._positions: dict[TopicPartition, int] = {}
        # A forked child must never collect its parent's consumer: closing that one's sockets
        # would unregister them from the poller that both processes share.
        self._consumers: list[AIOKafkaConsumer] = []

    def follow(self) -> None:
        asyncio.run(self._session())

    async def _session(self) -> None:
        consumer = AIOKafkaConsumer(
            bootstrap_servers=self._servers,
            client_id="banditstream-client",
            enable_auto_commit=False,
            auto_offset_reset="earliest",
            isolation_level="read_committed",
            fetch_max_wait_ms=POLL_MS,
            metadata_max_age_ms=int(ANSWER_SECONDS * 1000),
            **self._options,
        )
        self._consumers.append(consumer)
        try:
            await asyncio.wait_for(consumer.start(), 2 * ANSWER_SECONDS)
            partitions = await self._assign(consumer)
            await self._catch_up(consumer, partitions)
            # New partitions end the session, and the next one reads them.
            while len(consumer.partitions_for_topic(self._topic) or ()) == len(partitions):
                until = time.monotonic() + PROBE_SECONDS
                while time.monotonic() < until:
                    if self.stopping.is_set():
                        return
                    backlog: Backlog = {}
                    await self._fetch(consumer, backlog, POLL_MS)
                    await self._apply(consumer, backlog)
                # aiokafka retries in silence, so a quiet topic and a dead broker look alike.
                await asyncio.wait_for(consumer.end_offsets(partitions), ANSWER_SECONDS)
                self.store.confirm()
        except TimeoutError:
            raise Unavailable("the broker does not answer") from None
        finally:
            await consumer.stop()
            self._consumers.remove(consumer)

    async def _assign(self, consumer: AIOKafkaConsumer) -> list[TopicPartition]:
        if self._topic not in await asyncio.wait_for(consumer.topics(), ANSWER_SECONDS):
            raise Unavailable(
                "the topic does not exist, or this user may not read it; "
                "check the prefix, and run `banditstream apply`"
            )
        # Asked only now, since naming a missing topic may make the broker create it.
        consumer.assign([TopicPartition(self._topic, 0)])
        async with asyncio.timeout(2 * ANSWER_SECONDS):
            while not (numbers := consumer.partitions_for_topic(self._topic)):
                await asyncio.sleep(0.01)
        partitions = [TopicPartition(self._topic, number) for number in numbers]
        consumer.assign(partitions)
        for partition in self._positions.keys() & partitions:
            consumer.seek(partition, self._positions[partition])
        return partitions

    async def _catch_up(self, consumer: AIOKafkaConsumer, partitions: list[TopicPartition]) -> None:
        """Reads to the high-water mark before applying anything, so no stale policy is served."""
        backlog: Backlog = {}
        targets: dict[TopicPartition, int] = {}
        positions: dict[TopicPartition, int] = {}
        progressed_at = time.monotonic()
        while not self.stopping.is_set():
            await self._fetch(consumer, backlog, 20)
            earlier, positions = positions, await self._read_positions(consumer)
            if positions != earlier:
                progressed_at = time.monotonic()
            for partition in partitions:
                if (mark := consumer.highwater(partition)) is not None:
                    targets.setdefault(partition, mark)
            stalled_for = time.monotonic() - progressed_at
            if len(targets) == len(partitions):
                behind = [p for p in partitions if positions[p] < targets[p]]
                blocked = all(positions[p] >= consumer.last_stable_offset(p) for p in behind)
                if not behind or (blocked and stalled_for > OPEN_TRANSACTION_SECONDS):
                    await self._apply(consumer, backlog)
                    self.store.confirm()
                    return
            if stalled_for > 2 * ANSWER_SECONDS:
                raise TimeoutError

    async def _fetch(self, consumer: AIOKafkaConsumer, backlog: Backlog, wait_ms: int) -> None:
        for records in (await consumer.getmany(timeout_ms=wait_ms)).values():
            for record in records:
                campaign = (record.key or b"").decode(errors="replace")
                if campaign and (not self._campaigns or campaign in self._campaigns):
                    backlog.setdefault((campaign, record.partition), History()).add(record)

    async def _apply(self, consumer: AIOKafkaConsumer, backlog: Backlog) -> None:
        changes: list[tuple[str | None, object]] = []
        # Adding partitions moves a campaign, whose later records are then in another one.
        for (campaign, _), history in sorted(backlog.items(), key=lambda item: item[1].written_ms):
            changes += [(campaign, None)] * history.deleted
            changes += [(campaign, document) for document in history.documents]
        if changes:
            self.store.change(changes, keep_others=True)
            self._positions = await self._read_positions(consumer)

    async def _read_positions(self, consumer: AIOKafkaConsumer) -> dict[TopicPartition, int]:
        async with asyncio.timeout(ANSWER_SECONDS):
            return {p: await consumer.position(p) for p in consumer.assignment()}
