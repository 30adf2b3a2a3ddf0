"""The exploration topic, or the archive, as a table."""

import json
import math
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, NoReturn

import msgspec
import orjson

from engine.errors import InputError
from engine.files.table import Table
from engine.files.tables import open_table
from engine.reports import read_campaigns, read_progress
from engine.topics import Topics
from policies.settings import Progress
from streams.log import Log
from streams.topics import Topic

if TYPE_CHECKING:
    from engine.campaigns import Campaign


class _Owner(msgspec.Struct, gc=False):
    campaign: str
    ts: int


@dataclass(frozen=True)
class Logged:
    """The decisions that the engine has logged one by one, of one campaign or of all."""

    log: Log
    topic: Topic
    archived: bool
    campaign: str | None
    applied: dict[str, "Campaign"]
    progress: Progress

    @classmethod
    def find(cls, log: Log, topics: Topics, campaign: str | None, source: str | None) -> "Logged":
        """Without a `source`, it is the archive if the campaign, or every campaign, has one."""
        # Progress first: every outcome that it covers is then in what is read after it.
        progress, applied = read_progress(log, topics), read_campaigns(log, topics)
        meant = [it for name, it in applied.items() if campaign in (None, name)]
        archived = (
            source == "archive" if source else bool(meant) and all(it.archive for it in meant)
        )
        topic = topics.archive if archived else topics.exploration
        return cls(log, topic, archived, campaign, applied, progress)

    def records(self) -> Iterator[bytes]:
        """The last JSON record of each decision, in order of time. They are sorted on disk."""
        decode = msgspec.json.Decoder(_Owner).decode

        def row(key: bytes | None, value: bytes | None) -> tuple[bytes | int | None, ...]:
            if value is not None and self.campaign in (None, (owner := decode(value)).campaign):
                return key, owner.ts, _plain(value)
            return key, None, None

        with closing(sqlite3.connect("")) as scratch:
            try:
                scratch.execute("CREATE TABLE records (key, ts, value)")
                for chunk in self.log.read(self.topic):
                    rows = map(row, chunk.keys, chunk.values)
                    scratch.executemany("INSERT INTO records VALUES (?, ?, ?)", rows)
                found = scratch.execute(
                    "SELECT value FROM records WHERE value IS NOT NULL AND rowid IN "
                    "(SELECT max(rowid) FROM records GROUP BY key) ORDER BY ts, key"
                )
                if not (first := found.fetchone()):
                    self._refuse()
                yield first[0]
                yield from (value for (value,) in found)
            except sqlite3.OperationalError as error:
                raise InputError(
                    f"sorting {self.topic.name} failed: {error}; set TMPDIR to a folder with room"
                ) from None

    @contextmanager
    def table(self) -> Iterator[Table]:
        with tempfile.NamedTemporaryFile(prefix="banditstream-", suffix=".jsonl") as copy:
            copy.writelines(record + b"\n" for record in self.records())
            copy.flush()
            with open_table(copy.name) as table:
                table.name, table.row_word = self.topic.name, "decision"
                yield table

    def _refuse(self) -> NoReturn:
        if self.campaign and self.applied and self.campaign not in self.applied:
            raise InputError(
                f"{self.topic.name} has no decisions of {self.campaign!r}, and no such campaign "
                f"is in effect; use one of {sorted(self.applied)[:20]}"
            )
        whose = f" of the campaign {self.campaign!r}" if self.campaign else ""
        holds = (
            "the impressions of campaigns with `archive: true`"
            if self.archived
            else "the impressions whose slice is explore"
        )
        raise InputError(
            f"{self.topic.name} has no decisions{whose}. It holds {holds}, once a worker has read "
            "them"
        )


def _plain(record: bytes) -> bytes:
    """One line that any parser reads. A context is logged as it came, and may be neither."""
    try:
        orjson.loads(record)
    except orjson.JSONDecodeError:

        def number(text: str) -> float | None:
            value = float(text)
            whole = text.lstrip("-").isdigit() and abs(value) < 2**63
            return int(text) if whole else value if math.isfinite(value) else None

        text = record.decode(errors="replace")
        return orjson.dumps(json.loads(text, parse_float=number, parse_int=number))
    return record.replace(b"\n", b" ").replace(b"\r", b" ")
