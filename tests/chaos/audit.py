"""What the topics really hold, as read by librdkafka."""

from collections import Counter, defaultdict
from contextlib import closing

import orjson
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from tests.support import producers
from tests.support.reference import across_expiry, summarise


def _consumer(address, topics, settings):
    usual = {"bootstrap.servers": address, "group.id": "audit", "enable.auto.commit": False}
    eager = {"fetch.wait.max.ms": 100, "reconnect.backoff.max.ms": 500}
    consumer = Consumer(usual | eager | producers.QUIET | settings)
    consumer.assign([TopicPartition(topic.name, 0, OFFSET_BEGINNING) for topic in topics])
    return consumer


def uncommitted_messages(address, topic):
    """All of the first partition, with what aborted transactions left in it."""
    settings = {"isolation.level": "read_uncommitted", "enable.partition.eof": True}
    with closing(_consumer(address, [topic], settings)) as consumer:
        while not (message := consumer.poll(60)).error():
            yield message


class Gauge:
    """Follows the workers' published totals, which is far cheaper than running `status`."""

    def __init__(self, address, topics):
        self._topics = topics
        self._consumer = _consumer(address, [topics.totals, topics.status], {})
        self._latest = defaultdict(dict)

    def received(self):
        received = Counter()
        for totals in self._read(self._topics.totals):
            received.update({kind: it.get("received", 0) for kind, it in totals["events"].items()})
        return received

    def impressions_learned(self):
        campaigns = self._read(self._topics.status)
        return sum(arm["impressions"] for it in campaigns for arm in it["arms"].values())

    def close(self):
        self._consumer.close()

    def _read(self, topic):
        for message in self._consumer.consume(100_000, 0):
            if not message.error():
                self._latest[message.topic()][message.key()] = message.value()
        return map(orjson.loads, filter(None, self._latest[topic.name].values()))


def compare(engine, status, reference, *, expiring=False):
    """Every count, fate and exploration record must be the reference's."""
    found = summarise(status, engine.documents(engine.topics.exploration))
    expected = reference.results()
    if expiring:
        found, expected = across_expiry(found), across_expiry(expected)
    for part in expected:
        wrong = {
            key: (found[part].get(key), expected[part].get(key))
            for key in found[part].keys() | expected[part].keys()
            if found[part].get(key) != expected[part].get(key)
        }
        assert not wrong, f"{len(wrong)} {part} differ (found, expected): {[*wrong.items()][:5]}"
    letters = engine.documents(engine.topics.dead_letters).values()
    on_arrival = Counter(it["kind"] for it in letters if it["value"] is not None)
    assert on_arrival == Counter({kind: it["invalid"] for kind, it in reference.fates.items()})
    # The letter of a conversion that one campaign refused stays, even if another takes it later.
    assert len(letters) >= sum(fates["invalid"] for fates in status["events"].values())


def check_versions(address, topics, campaigns):
    """Even a reader of aborted transactions must see each campaign's versions only rise."""
    versions = defaultdict(list)
    for message in uncommitted_messages(address, topics.policies):
        versions[message.key().decode()].append(orjson.loads(message.value())["version"])
    assert versions.keys() == set(campaigns)
    assert all(it == sorted(set(it)) for it in versions.values()), "a policy version went back"
