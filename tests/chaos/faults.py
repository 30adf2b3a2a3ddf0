"""Each fault hurts a running harness, then does what a supervisor would: restarts what died."""

import random
import shutil
import signal
import time

from confluent_kafka.admin import NewPartitions

from tests.chaos.fleet import SESSION_SECONDS
from tests.support import producers
from tests.support.cli import wait_for
from tests.support.reference import KINDS
from tests.support.traffic import of_kind, traffic

STAGES = ("impressions", "blocks", "tallies")


def _spring(harness, step, staged=True):
    """Returns the worker in which the trap fired."""
    trap = f"{step}:{harness.dice.choice(STAGES)}" if staged else step
    for worker in harness.dice.sample(harness.workers, len(harness.workers)) * 10:
        if worker.spring(trap, 4):
            return worker
    raise AssertionError(f"no worker reached {trap}")


def _crash(harness, step, staged=True):
    worker = _spring(harness, step, staged)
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
    _crash(harness, "before-publish", staged=False)


def lose_the_answer_to_a_commit(harness):
    _spring(harness, "answer-lost")


def lose_a_commit(harness):
    _spring(harness, "commit-lost", staged=False)


def wipe_a_disk(harness):
    """After the cleaner has been at the changelog, so that the restore reads a compacted one."""
    changelog = harness.engine.topics.changelogs[harness.engine.topics.blocks].name

    def compacted():
        keys = [key for key, _ in harness.read_uncommitted(changelog)[:200]]
        first = next(harness.messages(changelog, 0))
        return keys and first.offset() > 0 and keys.count(b"\0\0\0\0\0checkpoint") <= 1

    wait_for(compacted, 90, "compaction")
    worker = _kill(harness)
    worker.wipe()
    worker.start()


def bring_back_a_stale_disk(harness):
    """The copy is as old as the last such fault, which is often older than the tombstones."""
    worker = _kill(harness)
    saved, fresh = worker.folder.with_suffix(".stale"), worker.folder.with_suffix(".fresh")
    shutil.copytree(worker.folder, fresh)
    if saved.exists():
        shutil.rmtree(worker.folder)
        saved.rename(worker.folder)
    fresh.rename(saved)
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
    time.sleep(harness.dice.uniform(0, 2))
    harness.await_progress()
    harness.spare.stop()


def restart_cleanly(harness):
    worker = harness.dice.choice(harness.workers)
    worker.stop()
    worker.start()


def zombie(harness):
    """Paused with a transaction open, until others have taken its partitions and moved on."""
    worker = _spring(harness, "freeze")
    time.sleep(SESSION_SECONDS)
    harness.await_progress()
    worker.signal(signal.SIGCONT)


def restart_the_broker(harness):
    with harness.steady:
        harness.broker.kill()
        time.sleep(harness.dice.uniform(0, 3))
        harness.broker.start()


def cut_off_the_broker(harness):
    harness.broker.process.send_signal(signal.SIGSTOP)
    time.sleep(harness.dice.choice([3, 8, 20]))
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
    time.sleep(1)
    client.abort_transaction(60)


def add_a_partition(harness):
    topic = harness.engine.topics.events[harness.dice.choice(KINDS)]
    with harness.engine.backend.open() as log:
        more = NewPartitions(topic.name, log.partitions([topic])[topic.name] + 1)
    producers.administer(harness.broker.address, lambda admin: admin.create_partitions([more]))
    time.sleep(3)  # until the producer uses it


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
