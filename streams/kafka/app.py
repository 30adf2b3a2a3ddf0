"""The Faust application: an agent for each stage, in one consumer group."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import faust
from aiokafka import TopicPartition

from streams.kafka.owner import Owner
from streams.kafka.site import Site
from streams.kafka.transport import ChunkSchema, ChunkTransport


class _ConsumerOnly(faust.App.BootStrategy):
    enable_kafka_producer = False  # each partition has its own, for its transactions
    enable_web = False


class _App(faust.App):
    logger = logging.getLogger("faust.app")  # or it would log under this module's name
    BootStrategy = _ConsumerOnly


def build_app(
    site: Site,
    owners: Mapping[TopicPartition, Owner],
    on_assigned: Callable[[set[TopicPartition]], None],
    on_error: Callable[[Exception], Awaitable[None]],
) -> faust.App:
    app = _App(
        site.group,
        loop=asyncio.get_running_loop(),
        broker=[f"kafka://{address}" for address in site.connection.bootstrap.split(",")],
        datadir=site.folder / "faust",
        web_enabled=False,
        topic_allow_declare=False,
        topic_disable_leader=True,
        stream_wait_empty=False,
        stream_recovery_delay=0,
    )
    app.transport = ChunkTransport(app, site, owners, on_error)

    async def hand_to_owner(stream: faust.Stream) -> None:
        async for event in stream.noack().events():
            if owner := owners.get(TopicPartition(*event.message.tp)):
                owner.offer(event.value)
            event.value = event.message.value = None  # Faust keeps its last event

    for spec in site.topology.stages:
        topic = app.topic(spec.source.name, schema=ChunkSchema(), acks=False)
        app.agent(topic, name=spec.source.name)(hand_to_owner)

    @app.on_partitions_assigned.connect
    async def assigned(_: faust.App, partitions: set[Any], **__: Any) -> None:
        on_assigned({TopicPartition(*partition) for partition in partitions})

    return app
