"""Topics, their settings and the group's offsets."""

import asyncio
import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from aiokafka import TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from streams.errors import StreamError
from streams.kafka.connection import Connection
from streams.topics import DAY_MS, HOUR_MS, Topic

REQUEST_TIMEOUT_MS = 15_000
MAX_REPLICAS = 3


def _settings(topic: Topic, replicas: int) -> dict[str, str]:
    settings: dict[str, object] = {
        "cleanup.policy": "delete",
        "retention.ms": topic.retention_ms or -1,
        "min.insync.replicas": min(replicas, 2) if replicas > 2 else 1,
    }
    if topic.compacted:
        # The open segment is never compacted, so keep it small and close it often.
        settings |= {
            "cleanup.policy": "compact,delete" if topic.retention_ms else "compact",
            "segment.bytes": 64 << 20,
            "segment.ms": DAY_MS if topic.retention_ms else HOUR_MS,
            "delete.retention.ms": topic.tombstone_ms,
        }
    return {name: str(value) for name, value in settings.items()}


class _LastError(logging.Handler):
    """aiokafka logs why it could not connect, and then raises an error that does not say."""

    cause = "no answer"

    def emit(self, record: logging.LogRecord) -> None:
        if isinstance(record.args, tuple) and record.args:
            self.cause = str(record.args[-1]) or type(record.args[-1]).__name__


class Admin:
    def __init__(self, client: AIOKafkaAdminClient) -> None:
        self._client = client

    @classmethod
    @asynccontextmanager
    async def connect(cls, connection: Connection) -> AsyncIterator["Admin"]:
        client = AIOKafkaAdminClient(**connection.options, request_timeout_ms=REQUEST_TIMEOUT_MS)
        last_error = _LastError(logging.WARNING)
        logging.getLogger("aiokafka").addHandler(last_error)
        try:
            try:
                await client.start()
            except errors.KafkaConnectionError as error:
                raise errors.KafkaConnectionError(last_error.cause) from error
            finally:
                logging.getLogger("aiokafka").removeHandler(last_error)
            yield cls(client)
        finally:
            await client.close()

    async def partitions(self, topics: Sequence[Topic]) -> dict[str, int]:
        # Asking by name would make a broker that creates topics by itself do so, uncompacted.
        names = {topic.name for topic in topics}
        described = await self._client.describe_topics()
        return {
            found["topic"]: len(found["partitions"])
            for found in described
            if found["topic"] in names and found["partitions"]
        }

    async def create(self, topics: Sequence[Topic]) -> None:
        present = await self.partitions(topics)
        missing = [topic for topic in topics if topic.name not in present]
        if not missing:
            return
        replicas = min(len((await self._client.describe_cluster())["brokers"]), MAX_REPLICAS)
        response = await self._client.create_topics(
            [
                NewTopic(t.name, t.partitions, replicas, topic_configs=_settings(t, replicas))
                for t in missing
            ]
        )
        for name, code, message in response.topic_errors:
            if code not in (0, errors.TopicAlreadyExistsError.errno):
                cause = f"{errors.for_code(code).__name__}: {message}"
                raise StreamError(f"cannot create or see the topic {name} ({cause})")
        async with asyncio.timeout(REQUEST_TIMEOUT_MS / 1000):
            while len(await self.partitions(missing)) < len(missing):
                await asyncio.sleep(0.05)

    async def check_compaction(self, topics: Sequence[Topic]) -> dict[str, int]:
        """Refuses topics that would lose what must last. Returns how long each keeps tombstones."""
        lasting = [topic.name for topic in topics if topic.compacted and not topic.retention_ms]
        resources = [ConfigResource(ConfigResourceType.TOPIC, name) for name in lasting]
        tombstone_ms = {}
        for response in await self._client.describe_configs(resources):
            for code, message, _, name, entries in response.resources:
                if code:
                    raise errors.for_code(code)(f"{name}: {message}")
                settings = {entry[0]: entry[1] for entry in entries}
                if settings["cleanup.policy"] != "compact":
                    raise StreamError(
                        f"the topic {name} has cleanup.policy={settings['cleanup.policy']}, so "
                        "Kafka would delete records that are still needed; set it to compact"
                    )
                tombstone_ms[name] = int(settings["delete.retention.ms"])
        return tombstone_ms

    async def committed(self, group: str) -> dict[TopicPartition, int]:
        async with asyncio.timeout(REQUEST_TIMEOUT_MS / 1000):
            while True:
                try:
                    coordinator = await self._client.find_coordinator(group)
                    offsets = await self._client.list_consumer_group_offsets(group, coordinator)
                except errors.GroupCoordinatorNotAvailableError:
                    await asyncio.sleep(0.1)  # a new cluster is still making its offsets topic
                else:
                    return {tp: found.offset for tp, found in offsets.items() if found.offset >= 0}
