"""Each fault hurts a running harness, then does what a supervisor would: restarts what died."""

import random
import signal
import time
from itertools import islice

from confluent_kafka.admin import NewPartitions

from tests.chaos.audit import uncommitted_messages
from tests.chaos.fleet import SESSION_SECONDS, await_trapped, set_trap
from tests.support import producers
from tests.support.cli import wait_for
from tests.support.reference import KINDS
from tests.support.traffic import of_kind, traffic

STAGES = ("impressions", "conversions", "blocks", "touches", "tallies")
# Short, so that a disk can be left stale past it, and the cleaner really drops tombstones.
TOMBSTONE_SECONDS = 40


def spring(harness, step, stages=STAGES):
    """Returns the worker in which the trap fired."""
    set_trap(harness.engine, f"{step}:{harness.dice.choice(stages)}")
    return await_trapped(harness.workers)


def _crash(harness, step, stages=STAGES):
    worker = spring(harness, step, stages)
    worker.await_death()
    worker.start()


def _kill(harness):
    worker = harness.dice.choice(harness.workers)
    time.sleep(harness.dice.random())
    worker.kill()
    return worker


def kill(harness):
    _kill(harness).start()


def kill_while_restoring(harness):
    worker = _kill(harness)
    worker.wipe()
    worker.start()
    wait_for(lambda: list(worker.folder.glob("state-*/*/*blocks*")), 90)
    time.sleep(harness.dice.random() / 2)
    worker.kill()
    worker.start()


def crash_before_sends(harness):
    _crash(harness, "before-sends")


def crash_before_commit(harness):
    _crash(harness, "before-commit")


def crash_before_rocksdb(harness):
    _crash(harness, "before-rocksdb")


def crash_before_publish(harness):
    _crash(harness, "before-publish", ["tallies"])


def lose_the_answer_to_a_commit(harness):
    spring(harness, "answer-lost")


def lose_a_commit(harness):
    spring(harness, "commit-lost")


def wipe_a_disk(harness):
    """After the cleaner has been at the changelog, so that the restore reads a compacted one."""
    changelog = harness.engine.topics.changelogs[harness.engine.topics.blocks]

    def compacted():
        # The first transaction holds a checkpoint, which only the cleaner can have taken away.
        first = list(islice(uncommitted_messages(harness.broker.address, changelog), 50))
        return first and not any(it.key().endswith(b"checkpoint") for it in first)

    wait_for(compacted, 90, "compaction")
    worker = _kill(harness)
    worker.wipe()
    worker.start()


def bring_back_a_recent_disk(harness):
    """It catches up from the changelog's tail."""
    worker = harness.dice.choice(harness.workers)
    worker.snapshot("recent")
    harness.await_progress()
    worker.kill()
    worker.roll_back("recent")
    worker.start()


def bring_back_a_stale_disk(harness):
    """It is older than the changelog's tombstones, so it cannot catch up."""
    time.sleep(max(harness.first_disks_at + TOMBSTONE_SECONDS - time.monotonic(), 0))
    worker = _kill(harness)
    worker.roll_back("first")
    worker.start()


def fill_a_disk(harness):
    worker = harness.dice.choice(harness.workers)
    worker.await_partitions()
    worker.fill_disk()
    assert worker.process.wait(120) != 0, "it must exit, so that others take its partitions"
    worker.start()


def join_and_leave(harness):
    harness.spare.start()
    harness.spare.await_partitions()
    harness.await_progress()
    harness.spare.stop()


def restart_cleanly(harness):
    worker = harness.dice.choice(harness.workers)
    worker.stop()
    worker.start()


def zombie(harness):
    """Paused with a transaction open, until others have taken its partitions and moved on."""
    worker = spring(harness, "freeze")
    time.sleep(SESSION_SECONDS)
    harness.await_progress()
    worker.signal(signal.SIGCONT)


def restart_the_broker(harness):
    with harness.steady:
        harness.broker.kill()
        time.sleep(harness.dice.uniform(0, 2))
        harness.broker.start()


def cut_off_the_broker(harness):
    """For less than a session, more than one, or more than the workers' request timeout."""
    harness.broker.process.send_signal(signal.SIGSTOP)
    time.sleep(harness.dice.choice([2, 5, 17]))
    harness.broker.process.send_signal(signal.SIGCONT)


def abort_input(harness):
    client = producers.producer(
        harness.broker.address, transactional_id=harness.engine.backend.prefix
    )
    client.init_transactions(60)
    client.begin_transaction()
    events = traffic(random.Random(harness.ticks), 200, label=f"aborted-{harness.ticks}")
    for kind in KINDS:
        producers.produce(client, harness.engine.topics.events[kind].name, of_kind(events, kind))
    time.sleep(0.5)
    client.abort_transaction(60)


def add_a_partition(harness):
    topic = harness.engine.topics.events[harness.dice.choice(KINDS)]
    with harness.engine.backend.open() as log:
        more = NewPartitions(topic.name, log.partitions([topic])[topic.name] + 1)
    with harness.steady:
        producers.administer(harness.broker.address, lambda admin: admin.create_partitions([more]))
        if harness.expiring:
            # Workers notice within a session, which on this clock is far beyond any lateness.
            time.sleep(2 * SESSION_SECONDS)
    time.sleep(1.5)  # until the producer uses it


ALL = [
    kill,
    kill_while_restoring,
    crash_before_sends,
    crash_before_commit,
    crash_before_rocksdb,
    crash_before_publish,
    lose_the_answer_to_a_commit,
    lose_a_commit,
    wipe_a_disk,
    bring_back_a_recent_disk,
    bring_back_a_stale_disk,
    fill_a_disk,
    join_and_leave,
    restart_cleanly,
    zombie,
    restart_the_broker,
    cut_off_the_broker,
    abort_input,
    add_a_partition,
]
