"""What Kafka has lost, or would lose, stops a worker loudly."""

import pytest
from confluent_kafka import TopicPartition

from tests.support import producers
from tests.support.cli import Engine, wait_for
from tests.support.traffic import START

pytestmark = pytest.mark.kafka


@pytest.fixture
def engine(tmp_path, kafka, prefix):
    engine = Engine(tmp_path, kafka.address, prefix, partitions=1)
    engine.apply(spring={"arms": ["red"]})
    return engine


def show(engine, ids):
    shown = [{"id": n, "ts": START + n, "campaign": "spring", "arm": "red"} for n in ids]
    engine.send("impressions", shown)


def refusal(engine, *flags):
    result = engine.attempt_run(*flags)
    assert result.returncode == 1 and "Traceback" not in result.stderr, result.stderr
    return result.stderr


def test_input_lost_to_retention_stops_the_worker_until_the_loss_is_accepted(engine, kafka):
    show(engine, range(10))
    engine.run()
    show(engine, range(10, 30))
    name = engine.topics.events["impressions"].name
    unread = [TopicPartition(name, 0, 25)]
    producers.administer(kafka.address, lambda admin: admin.delete_records(unread))

    loss = f"{name}-0: offsets 10 to 24 were deleted before being read"
    said = refusal(engine)
    assert loss in said and "--accept-data-loss" in said
    status = engine.run("--accept-data-loss")
    assert status["events"]["impressions"]["counted"] == 15
    assert [loss in warning for warning in status["warnings"]] == [True]


def test_a_missing_changelog_stops_a_running_worker_and_every_later_one(engine, kafka, tmp_path):
    changelog = engine.topics.changelogs[engine.topics.blocks]
    show(engine, range(5_000))
    with engine.running("--session-timeout", "3s") as worker:
        wait_for(lambda: engine.status()["events"]["impressions"]["counted"] == 5_000)
        producers.administer(kafka.address, lambda admin: admin.delete_topics([changelog.name]))
        with engine.backend.open() as log:
            wait_for(lambda: not log.partitions([changelog]))
        show(engine, [5_000])  # which makes the topic anew, and empty
        assert worker.wait(90) == 1
    assert "See 'A changelog is missing'" in worker.log.read_text()

    with_an_empty_disk = Engine(tmp_path / "other", kafka.address, engine.backend.prefix, 1)
    assert f"the changelog {changelog.name}" in refusal(with_an_empty_disk)


def test_a_changelog_that_is_not_compacted_is_refused(engine, kafka):
    name = engine.topics.changelogs[engine.topics.tallies].name
    producers.configure(kafka.address, name, {"cleanup.policy": "delete"})
    assert f"{name} has cleanup.policy=delete" in refusal(engine)
