"""`banditstream run`, with traps that the harness springs through a file. The product has none.

The harness writes a trap's name to $TRAP_FILE. The worker deletes the file as the trap fires.
"""

import os
import signal
from pathlib import Path

from aiokafka import AIOKafkaProducer

from engine.cli.main import main
from streams.embedded.log import EmbeddedLog
from streams.kafka.writer import Transactor
from streams.task import Task

TRAP_FILE = Path(os.environ["TRAP_FILE"])


def fires(trap, topic=""):
    """A trap is `step` or `step:topic`, for a part of the input topic's name."""
    try:
        step, _, wanted = TRAP_FILE.read_text().partition(":")
    except FileNotFoundError:
        return False
    if step != trap or wanted not in topic:
        return False
    TRAP_FILE.unlink()
    return True


def die_if(trap, topic=""):
    if fires(trap, topic):
        os.kill(os.getpid(), signal.SIGKILL)


def wrap(owner, name):
    def install(replacement):
        original = getattr(owner, name)
        setattr(owner, name, lambda *arguments: replacement(original, *arguments))

    return install


def check_outputs(records, topic):
    die_if("before-sends", topic)
    if any(name.endswith(".policies") for name, _ in records):
        die_if("before-publish")


@wrap(EmbeddedLog, "commit")
def _(commit, log, records, source, position):
    check_outputs(records, source.name)
    return commit(log, records, source, position)


@wrap(Transactor, "commit")
async def _(commit, transactor, records, position):
    topic = transactor._source.topic
    check_outputs(records, topic)
    if os.environ.get("BROKEN_COMMIT"):
        # The fault that the harness must catch: outputs commit apart from the state.
        outputs = {place: it for place, it in records.items() if ".state." not in place[0]}
        await commit(transactor, outputs, position)
        records = {place: it for place, it in records.items() if place not in outputs}
        if any(
            name.endswith(".tallies") and len(it[0][1]) > 1000 for (name, _), it in outputs.items()
        ):
            die_if("between-halves")
    last = await commit(transactor, records, position)
    if fires("answer-lost", topic):
        raise TimeoutError
    return last


@wrap(Transactor, "_send_all")
async def _(send_all, transactor, *arguments):
    last = await send_all(transactor, *arguments)
    die_if("before-commit", transactor._source.topic)
    if fires("freeze", transactor._source.topic):
        os.kill(os.getpid(), signal.SIGSTOP)
    return last


@wrap(AIOKafkaProducer, "commit_transaction")
async def _(commit_transaction, producer):
    if fires("commit-lost"):
        raise TimeoutError
    await commit_transaction(producer)


@wrap(Task, "committed")
def _(committed, task, *arguments):
    die_if("before-rocksdb", task.name)
    committed(task, *arguments)


if __name__ == "__main__":
    from engine.stages import journal
    from state import table

    # Small, so that flushes and snapshots happen between faults, as they do in a long life.
    table.WRITE_BUFFER_BYTES = 128 << 10
    journal.JOURNAL_ENTRIES = 20
    main()
