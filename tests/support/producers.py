"""librdkafka, as a producer and an administrator that owe nothing to the engine's code."""

import orjson
from confluent_kafka import Producer
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewTopic,
)

QUIET = {"log_level": 0}


def producer(address, **settings):
    dotted = {name.replace("_", "."): value for name, value in settings.items()}
    return Producer({"bootstrap.servers": address, "enable.idempotence": True, **QUIET, **dotted})


def produce(client, topic, events, *, keyed=False):
    failures = []
    for event in events:
        value = orjson.dumps(event) if isinstance(event, dict) else event
        key = str(event.get("id")) if keyed and isinstance(event, dict) else None
        client.produce(
            topic, value, key, on_delivery=lambda error, _: error and failures.append(error)
        )
    assert client.flush(120) == 0
    assert not failures


def administer(address, action):
    """Runs `action(admin)`, and returns the results of its futures."""
    admin = AdminClient({"bootstrap.servers": address, **QUIET})
    return [future.result(60) for future in action(admin).values()]


def create_topics(address, partitions):
    topics = [NewTopic(name, count, 1) for name, count in partitions.items()]
    administer(address, lambda admin: admin.create_topics(topics))


def configure(address, topic, settings):
    entries = [
        ConfigEntry(name, str(value), incremental_operation=AlterConfigOpType.SET)
        for name, value in settings.items()
    ]
    resource = ConfigResource("topic", topic, incremental_configs=entries)
    administer(address, lambda admin: admin.incremental_alter_configs([resource]))
