"""After several windows of steady traffic, nothing that a worker holds grows any more."""

import gc
import tracemalloc

import pyarrow as pa
import pytest
from aiokafka.consumer.fetcher import PartitionRecords

from engine.campaigns import parse_campaign
from engine.stages import editions, journal
from policies.settings import Progress
from policies.tallies import Tallies
from state import table
from streams.log import latest
from tests.support.reference import MINUTE, Rules
from tests.support.rig import Rig
from tests.support.traffic import START

STEPS = 72
STEP_MS = 20 * MINUTE
# A decision lasts for two steps, or three if it is clicked.
RULES = Rules(impression=10 * MINUTE, conversion=30 * MINUTE, view=0, lateness=20 * MINUTE)
CAMPAIGN = RULES.spec(["red", "blue"])


def steady(step, count):
    for number in range(count):
        event = {
            "id": f"{step:04}-{number}",
            "ts": START + STEP_MS * (step * count + number) // count,
        }
        yield "impressions", event | {"campaign": "flash", "arm": ["red", "blue"][number % 2]}
        if number % 10 == 0:
            yield from (("clicks", event), ("conversions", event))


def sizes(rig):
    gc.collect()
    changelogs = [latest(rig.log, task.spec.changelog) for task in rig.worker.tasks]
    # The other tables hold a few keys each, and are all write buffer.
    (pending,) = (it.table for it in rig.worker.tasks if it.spec.source == rig.topics.blocks)
    stored = sum(len(key) + len(value) for it in changelogs for key, value in it.items())
    del changelogs
    memory = tracemalloc.get_traced_memory()[0] + pa.total_allocated_bytes()
    return {"memory": memory, "changelog": stored, "disk": pending.size_bytes()}


@pytest.mark.parametrize("count", [3, 2_000], ids=["trickle", "flood"])
def test_memory_disk_and_changelog_stay_flat(tmp_path, monkeypatch, count):
    # Buffers so small that they fill and empty several times within the test.
    monkeypatch.setattr(journal, "JOURNAL_ENTRIES", 5)
    monkeypatch.setattr(table, "DELETES_PER_FLUSH", 10)
    # Fitting is slow under tracemalloc, and only the latest fit is ever held.
    untrained = editions.fit(parse_campaign("flash", CAMPAIGN), Tallies(), Progress())
    monkeypatch.setattr(editions, "fit", lambda *_: untrained)
    monkeypatch.setattr(editions, "with_findings", lambda *_, reset: untrained)
    history = []
    with Rig(tmp_path, {"flash": CAMPAIGN}, wall_ms=START) as rig:
        try:
            for step in range(STEPS):
                if step == STEPS // 2:
                    tracemalloc.start()
                rig.feed(list(steady(step, count)), after_ms=STEP_MS)
                if step >= STEPS * 2 // 3:
                    history.append(sizes(rig))
        finally:
            tracemalloc.stop()
        assert rig.status()["events"]["impressions"]["counted"] == STEPS * count
    halves = history[: len(history) // 2], history[len(history) // 2 :]
    before, after = ({name: max(it[name] for it in part) for name in part[0]} for part in halves)
    # Without expiry, what is stored would grow by a fifth.
    assert after["changelog"] < 1.1 * before["changelog"]
    assert after["disk"] < 1.1 * before["disk"]
    # Libraries' bounded caches are still filling. In the flood, this is 4 bytes a decision.
    assert after["memory"] < before["memory"] + 96_000


@pytest.mark.kafka
def test_a_fetch_is_freed_without_the_collector_which_workers_seldom_run(kafka_engine):
    kafka_engine.send("clicks", [b"x" * 1_000] * 100)

    def fetches():
        return [it for it in gc.get_objects() if type(it) is PartitionRecords]

    gc.collect()
    of_earlier_tests = fetches()
    gc.disable()
    try:
        with kafka_engine.backend.open() as log:
            chunks = list(log.read(kafka_engine.topics.events["clicks"]))
        held = [it for it in fetches() if it not in of_earlier_tests]
    finally:
        gc.enable()
    assert sum(len(chunk.values) for chunk in chunks) == 100
    assert not held
