import asyncio
import json
import logging
import os
import signal

import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewPartitions, NewTopic

from banditstream import Client, Unavailable
from tests.client.cases import document, eventually, served


class Publisher:
    def __init__(self, address, prefix):
        self.topic = f"{prefix}.policies"
        self.admin = AdminClient({"bootstrap.servers": address})
        topic = NewTopic(self.topic, 3, config={"cleanup.policy": "compact"})
        self.admin.create_topics([topic])[self.topic].result()
        self.producer = Producer(
            {"bootstrap.servers": address, "transactional.id": prefix, "compression.type": "zstd"}
        )
        self.producer.init_transactions(60)

    def begin(self, *values, campaign="spring", partition=1):
        self.producer.begin_transaction()
        for value in values:
            text = json.dumps(value) if isinstance(value, dict) else value
            self.producer.produce(self.topic, text, campaign, partition)
        self.producer.flush()

    def publish(self, *values, **place):
        self.begin(*values, **place)
        self.producer.commit_transaction()


@pytest.fixture
def publisher(kafka, prefix):
    return Publisher(kafka.address, prefix)


@pytest.fixture
def connect(kafka, prefix):
    return lambda **options: Client.from_kafka(kafka.address, prefix, timeout=30, **options)


def serving(arm, version):
    return document({arm: 1}, version=version)


@pytest.mark.kafka
def test_the_first_load_has_all_that_was_committed(publisher, connect):
    with connect() as client:
        assert client.campaigns == []
    publisher.publish(document({"gold": 1}, campaign="autumn"), campaign="autumn", partition=2)
    for version in range(5):
        publisher.publish(serving(f"arm-{version}", version))
        with connect() as client:
            assert (served(client), served(client, "autumn")) == (f"arm-{version}", "gold")
    with connect(campaigns=["autumn"]) as client:
        assert client.campaigns == ["autumn"]


@pytest.mark.kafka
def test_open_and_aborted_transactions_steer_nothing(publisher, connect):
    publisher.publish(serving("red", 1))
    publisher.begin(serving("aborted", 9))
    with connect() as client:
        assert served(client) == "red"
        publisher.producer.abort_transaction()
        publisher.publish(serving("blue", 2))
        eventually(lambda: served(client) == "blue")


@pytest.mark.kafka
def test_bad_documents_are_outlasted_and_a_tombstone_deletes(publisher, connect):
    publisher.publish(serving("red", 5), "{")
    with connect() as client:
        assert (served(client), "not JSON" in client.health().problem) == ("red", True)
        publisher.publish(serving("blue", 4))
        eventually(lambda: "older" in client.health("spring").problem)
        assert served(client) == "red"
        publisher.publish(None)
        eventually(lambda: served(client) == "nothing" and client.health().problem is None)
        publisher.publish(serving("green", 1))
        eventually(lambda: served(client) == "green")


@pytest.mark.kafka
def test_added_partitions_are_read(publisher, connect):
    publisher.publish(serving("red", 1))
    with connect() as client:
        publisher.admin.create_partitions([NewPartitions(publisher.topic, 4)])[
            publisher.topic
        ].result()
        topic = publisher.topic
        eventually(lambda: len(publisher.producer.list_topics(topic).topics[topic].partitions) == 4)
        publisher.publish(serving("blue", 2), partition=3)
        eventually(lambda: served(client) == "blue")
        assert client.health().problem is None


@pytest.mark.kafka
def test_an_outage_shows_in_health_and_serving_goes_on(kafka, publisher, connect, monkeypatch):
    monkeypatch.setattr("banditstream.sources.kafka.ANSWER_SECONDS", 2)
    publisher.publish(serving("red", 1))
    with connect() as client:
        kafka.process.send_signal(signal.SIGSTOP)
        try:
            eventually(lambda: client.health().problem)
            assert (served(client), client.health().age > 2) == ("red", True)
        finally:
            kafka.process.send_signal(signal.SIGCONT)
        publisher.publish(serving("blue", 2))
        eventually(lambda: served(client) == "blue" and client.health().problem is None)


@pytest.mark.kafka
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_it_works_in_an_event_loop_and_on_both_sides_of_a_fork(publisher, connect):
    async def in_a_loop():
        return connect()

    publisher.publish(serving("red", 1))
    with asyncio.run(in_a_loop()) as client:
        if (child := os.fork()) == 0:
            try:
                eventually(lambda: served(client) == "blue")
                client.close()
                os._exit(0)
            finally:
                os._exit(1)
        publisher.publish(serving("blue", 2))
        assert os.waitpid(child, 0)[1] == 0
        publisher.publish(serving("green", 3))
        eventually(lambda: served(client) == "green", seconds=3)


@pytest.mark.kafka
def test_a_missing_topic_is_named(kafka, prefix):
    with pytest.raises(Unavailable, match=f"{prefix}.policies.*does not exist"):
        Client.from_kafka(kafka.address, prefix, timeout=2)


@pytest.mark.kafka
def test_a_password_is_never_shown(kafka, caplog):
    caplog.set_level(logging.DEBUG)
    login = {"sasl_username": "bidder", "sasl_password": "hunter2"}
    with pytest.raises(Unavailable) as raised:
        Client.from_kafka(kafka.address, timeout=1, security_protocol="SASL_PLAINTEXT", **login)
    assert "hunter2" not in str(raised.value) + caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"security_protocol": "TLS"}, "use one of"),
        ({"security_protocol": "SASL_SSL"}, "needs sasl_username"),
        ({"security_protocol": "PLAINTEXT", "sasl_password": "x"}, "has no login"),
        ({"security_protocol": "PLAINTEXT", "ssl_ca_file": "ca.pem"}, "has no TLS"),
    ],
)
def test_security_settings_that_would_be_ignored_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        Client.from_kafka("", **options)
