"""The exploration topic as a table."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from engine.errors import InputError
from engine.files.table import Table
from engine.files.tables import open_table
from streams.log import Log
from streams.topics import Topic


class _Owner(msgspec.Struct):
    campaign: str


@contextmanager
def open_exploration(log: Log, topic: Topic, campaign: str | None) -> Iterator[Table]:
    """The last record of each decision, of this campaign or of all."""
    decode = msgspec.json.Decoder(_Owner).decode
    decisions: dict[bytes | None, bytes] = {}
    for chunk in log.read(topic):
        for key, value in zip(chunk.keys, chunk.values, strict=True):
            if value is not None and campaign in (None, decode(value).campaign):
                decisions[key] = value
            else:
                decisions.pop(key, None)
    if not decisions:
        whose = f" of the campaign {campaign!r}" if campaign else ""
        raise InputError(
            f"{topic.name} has no decisions{whose}. It holds the impressions whose slice is "
            "explore, once a worker has read them; or name a log file"
        )
    with tempfile.NamedTemporaryFile(prefix="banditstream-", suffix=".jsonl") as copy:
        # Partitions come in any order, and the result should not depend on it.
        copy.writelines(decisions.pop(key) + b"\n" for key in sorted(decisions, key=repr))
        copy.flush()
        with open_table(copy.name) as table:
            table.name, table.row_word = topic.name, "decision"
            yield table
