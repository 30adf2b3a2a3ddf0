"""The benchmark's own broker, and the events that are loaded on it."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil
from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from benchmarks.throughput.events import Records, Traffic, Workload
from deploy.kafka.broker import Broker
from engine.events.kinds import KINDS

PARTITIONS = 4
EVENTS_A_SECOND = 10_000  # in event time
_CHUNK = 50_000


@dataclass(frozen=True)
class Dataset:
    """Three topics, keyed by id and with equal partition counts, so that peers need no shuffle."""

    prefix: str
    traffic: Traffic

    @property
    def topics(self) -> list[str]:
        return [f"{self.prefix}.{kind}" for kind in KINDS]


class Feed:
    """A librdkafka producer to one dataset's topics."""

    def __init__(self, address: str, dataset: Dataset, linger_ms: int) -> None:
        workload, self._prefix = dataset.traffic.workload, dataset.prefix
        self._producer = Producer(
            {
                "bootstrap.servers": address,
                "compression.type": workload.codec,
                "batch.num.messages": workload.producer_batch,
                "linger.ms": linger_ms,
                "queue.buffering.max.messages": 0,
                "enable.idempotence": True,
                "delivery.report.only.error": True,
                "on_delivery": self._fail,
                "log_level": 3,
            }
        )

    def send(self, events: dict[str, Records]) -> None:
        produce = self._producer.produce
        for kind, records in events.items():
            topic = f"{self._prefix}.{kind}"
            for key, value in zip(records.keys, records.values, strict=True):
                produce(topic, value, key)
        while len(self._producer) > 4 * _CHUNK:
            self._producer.poll(0.01)

    def flush(self) -> None:
        while self._producer.flush(0.05):
            pass

    @staticmethod
    def _fail(error: object, message: object) -> None:
        raise RuntimeError(f"an event was not stored: {error}")


class Cluster:
    def __init__(self, address: str, pid: int) -> None:
        self.address = address
        self.process = psutil.Process(pid)
        self._admin = AdminClient({"bootstrap.servers": address, "log_level": 2})
        self._loaded: dict[tuple[Workload, int], Dataset] = {}

    def create(self, topics: list[str]) -> None:
        for made in self._admin.create_topics([NewTopic(it, PARTITIONS) for it in topics]).values():
            made.result()

    def load(self, workload: Workload, events: int) -> Dataset:
        """Each workload is loaded once for each size."""
        if (workload, events) not in self._loaded:
            dataset = Dataset(f"bench{len(self._loaded)}", Traffic(workload))
            self.create(dataset.topics)
            feed = Feed(self.address, dataset, linger_ms=200)
            total, step_ms = dataset.traffic.impressions_for(events), 1000 / EVENTS_A_SECOND
            start_ms = time.time() * 1000 - 60_000 - total * step_ms
            for first in range(0, total, _CHUNK):
                count, at_ms = min(_CHUNK, total - first), start_ms + first * step_ms
                feed.send(dataset.traffic.next(count, at_ms, at_ms + count * step_ms))
            feed.flush()
            self._loaded[workload, events] = dataset
        return self._loaded[workload, events]

    @contextmanager
    def watch(self, group: str, topics: list[str]) -> Iterator[Callable[[], int]]:
        """Gives a function that says how many events of these topics the group has committed."""
        partitions = [TopicPartition(it, place) for it in topics for place in range(PARTITIONS)]
        with closing(self._consumer(group, {"isolation.level": "read_uncommitted"})) as consumer:

            def committed() -> int:
                while True:
                    try:
                        return sum(max(it.offset, 0) for it in consumer.committed(partitions))
                    except KafkaException as error:
                        # A new broker takes a moment to give the group a coordinator.
                        if error.args[0].code() != KafkaError.NOT_COORDINATOR:
                            raise
                        time.sleep(0.1)

            yield committed

    def _consumer(self, group: str, settings: dict[str, object]) -> Consumer:
        common = {"bootstrap.servers": self.address, "enable.auto.commit": False, "log_level": 3}
        return Consumer({**common, "group.id": group, **settings})

    def read(self, topic: str) -> Iterator[tuple[int, bytes, bytes]]:
        """The partition, key and value of each committed record."""
        consumer = self._consumer("check", {"enable.partition.eof": True})
        consumer.assign([TopicPartition(topic, place, 0) for place in range(PARTITIONS)])
        ended = set()
        while len(ended) < PARTITIONS:
            for message in consumer.consume(10_000, 0.1):
                if message.error():
                    ended.add(message.partition())
                else:
                    yield message.partition(), message.key(), message.value()
        consumer.close()

    def clear(self) -> None:
        """Deletes all that a run left, so that the next starts from nothing but the events."""
        kept = {topic for dataset in self._loaded.values() for topic in dataset.topics}
        while left := [
            topic
            for topic in self._admin.list_topics().topics
            if topic not in kept and not topic.startswith("__")
        ]:
            for deleted in self._admin.delete_topics(left).values():
                deleted.exception()
            time.sleep(0.2)
        groups = [it.group_id for it in self._admin.list_consumer_groups().result().valid]
        for deleted in self._admin.delete_consumer_groups(groups).values() if groups else []:
            deleted.exception()  # one that was killed is still there, under a name of its own


@contextmanager
def start_cluster(folder: Path) -> Iterator[Cluster]:
    # The cleaner would charge one run's compaction to whichever comes next.
    properties = {"log.cleaner.backoff.ms": 86_400_000, "log.segment.delete.delay.ms": 0}
    # Workers that start together share the partitions from the first event.
    properties["group.initial.rebalance.delay.ms"] = 2_000
    broker = Broker(folder, properties=properties)
    try:
        yield Cluster(broker.address, broker.start())
    finally:
        broker.kill()
