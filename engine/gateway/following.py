"""Follows compacted topics for ever, on either back end."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, closing
from typing import NamedTuple

from engine.backend import Backend
from engine.gateway.log_thread import LogThread
from streams.embedded.log import EmbeddedLog
from streams.kafka.connection import Connection
from streams.log import Log
from streams.topics import Chunk, Topic

POLL_SECONDS = 0.05


class Fetch(NamedTuple):
    chunks: list[tuple[str, Chunk]]  # by topic name
    caught_up: bool  # with what was there at the start


def follow(backend: Backend, topics: Sequence[Topic]) -> AsyncGenerator[Fetch]:
    return _on_kafka(backend.kafka, topics) if backend.kafka else _embedded(backend, topics)


async def _on_kafka(connection: Connection, topics: Sequence[Topic]) -> AsyncGenerator[Fetch]:
    from streams.kafka import reader
    from streams.kafka.admin import Admin
    from streams.kafka.log import all_partitions

    async with Admin.connect(connection) as admin:
        await admin.create(topics)
        partitions = all_partitions(await admin.partitions(topics))
    spans = await reader.bounds(connection, partitions, committed=True)
    positions = {partition: span.start for partition, span in spans.items()}
    async with aclosing(reader.follow(connection, positions, wait_ms=500)) as fetches:
        async for chunks in fetches:
            positions |= {partition: chunk.position for partition, chunk in chunks.items()}
            caught_up = all(positions[partition] >= span.stop for partition, span in spans.items())
            yield Fetch([(partition.topic, it) for partition, it in chunks.items()], caught_up)


async def _embedded(backend: Backend, topics: Sequence[Topic]) -> AsyncGenerator[Fetch]:
    positions = dict.fromkeys(topics, 0)

    def fetch(log: Log) -> list[tuple[str, Chunk]]:
        assert isinstance(log, EmbeddedLog)
        ends, chunks = log.ends(), []
        for topic, position in positions.items():
            for chunk in log.read_from(topic, position) if position < ends[topic.name] else ():
                positions[topic] = chunk.position
                chunks.append((topic.name, chunk))
        return chunks

    with closing(LogThread(backend)) as thread:
        while True:
            yield Fetch(await thread.call(fetch), caught_up=True)
            await asyncio.sleep(POLL_SECONDS)
