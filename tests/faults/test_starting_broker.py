"""A broker that has just started answers before it lists any broker, itself included."""

import asyncio

import pytest
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.cluster import ClusterMetadata
from aiokafka.errors import KafkaConnectionError

from streams.kafka import internals
from streams.kafka.connection import Connection
from streams.kafka.site import will_pass
from streams.kafka.writer import Transactor

pytestmark = pytest.mark.kafka


@pytest.fixture
def connection(kafka, monkeypatch):
    update = ClusterMetadata.update_metadata

    def without_brokers(cluster, metadata):
        metadata.brokers = []
        update(cluster, metadata)

    monkeypatch.setattr(ClusterMetadata, "update_metadata", without_brokers)
    return Connection(kafka.address)


def test_taking_a_partition_is_tried_again(connection, prefix):
    async def fence():
        transactor = Transactor(connection, prefix, TopicPartition(prefix, 0))
        try:
            await transactor.fence()
        finally:
            await transactor.close()

    with pytest.raises(KafkaConnectionError) as failure:
        asyncio.run(fence())
    assert will_pass(failure.value)


def test_a_member_of_the_group_does_not_start_without_a_broker(connection, prefix):
    async def join():
        consumer = AIOKafkaConsumer(**connection.options, group_id=prefix)
        try:
            await consumer.start()
        finally:
            await internals.stop_consumer(consumer)

    with pytest.raises(KafkaConnectionError):
        asyncio.run(join())
