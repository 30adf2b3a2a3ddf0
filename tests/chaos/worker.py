"""`banditstream run`, with traps that the harness springs through a file. The product has none.

The harness writes a trap's name to $TRAP_FILE. The first worker to reach it takes the file, by
renaming it after its process id.
"""

import os
import signal
from contextvars import ContextVar
from pathlib import Path

from aiokafka import AIOKafkaProducer

from engine.attribution.tallying import CAMPAIGN_TALLY_SCHEMA
from engine.cli.main import main
from engine.stages import blocks
from engine.stages.messages import Advance, Loan
from streams.embedded.log import EmbeddedLog
from streams.kafka.writer import Transactor
from streams.task import Task

TRAP_FILE = Path(os.environ["TRAP_FILE"])
# The partition whose step is being committed, unless it had no events to lose or double.
at_stake = ContextVar("at_stake", default=None)


def fires(trap, place):
    """A trap is `step` or `step:topic`, for a part of the input topic's name."""
    try:
        step, _, wanted = TRAP_FILE.read_text().partition(":")
        if step != trap or place is None or wanted not in place:
            return False
        TRAP_FILE.rename(TRAP_FILE.with_suffix(f".{os.getpid()}"))
    except FileNotFoundError:
        return False
    return True


def die_if(trap, place):
    if fires(trap, place):
        os.kill(os.getpid(), signal.SIGKILL)


def wrap(owner, name):
    def install(replacement):
        original = getattr(owner, name)
        setattr(owner, name, lambda *arguments: replacement(original, *arguments))

    return install


def changes_a_count(out):
    sent = [it for (name, _), its in out.records.items() if name.endswith(".tallies") for it in its]
    found = (blocks.unpack(value, Advance | Loan).rows for _, value in sent)
    return any(rows and rows.schema == CAMPAIGN_TALLY_SCHEMA for rows in found)


@wrap(Task, "step")
def _(step, task, batch):
    # Blocks with no rows only report progress, and are small.
    least = 1_000 if task.spec.ours else 0
    has_events = any(len(value or b"") > least for value in batch.records.values)
    at_stake.set(task.name if has_events else None)
    out = step(task, batch)
    if os.environ.get("BROKEN_COMMIT") and not changes_a_count(out):
        at_stake.set(None)  # doubling a step of copies, or of outcomes that wait, would not show
    die_if("before-sends", at_stake.get())
    if any(name.endswith(".policies") for name, _ in out.records):
        die_if("before-publish", task.name)
    return out


@wrap(EmbeddedLog, "_append")
def _(append, *arguments):
    end = append(*arguments)
    die_if("before-commit", at_stake.get())
    return end


@wrap(Transactor, "commit")
async def _(commit, transactor, records, position):
    if os.environ.get("BROKEN_COMMIT"):
        # The fault that the harness must catch: outputs commit apart from the state.
        outputs = {place: it for place, it in records.items() if ".state." not in place[0]}
        traps_off = at_stake.set(None)
        await commit(transactor, outputs, position)
        at_stake.reset(traps_off)
        records = {place: it for place, it in records.items() if place not in outputs}
    return await commit(transactor, records, position)


@wrap(AIOKafkaProducer, "commit_transaction")
async def _(commit_transaction, producer):
    die_if("before-commit", at_stake.get())
    if fires("freeze", at_stake.get()):
        os.kill(os.getpid(), signal.SIGSTOP)
    if fires("commit-lost", at_stake.get()):
        raise TimeoutError
    await commit_transaction(producer)
    if fires("answer-lost", at_stake.get()):
        raise TimeoutError


@wrap(Task, "committed")
def _(committed, task, *arguments):
    die_if("before-rocksdb", at_stake.get())
    committed(task, *arguments)


if __name__ == "__main__":
    from engine.stages import journal
    from state import table

    # Small, so that flushes and snapshots happen between faults, as they do in a long life.
    table.WRITE_BUFFER_BYTES = 64 << 10
    journal.JOURNAL_ENTRIES = 20
    main()
