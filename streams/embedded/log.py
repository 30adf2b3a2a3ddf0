"""Topics in one SQLite file, which commands can read and write while a worker runs."""

import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import msgspec

from state.errors import refuse_newer
from streams.errors import StreamError
from streams.topics import Chunk, Record, Topic

FORMAT = 1
CHUNK_BYTES = 4 << 20
RUN_RECORDS = 2_000

# Records with keys get a row each, so that compaction is an upsert. The rest are stored in runs.
# So are those of a compacted topic that expires: an index of so many keys would slow every commit.
_SCHEMA = """
CREATE TABLE IF NOT EXISTS topics (
    id INTEGER PRIMARY KEY, name TEXT UNIQUE, in_runs INTEGER, next INTEGER DEFAULT 0,
    committed INTEGER);
CREATE TABLE IF NOT EXISTS keyed (
    topic INTEGER, offset INTEGER, written_ms INTEGER, key BLOB, value BLOB,
    UNIQUE (topic, offset), UNIQUE (topic, key));
CREATE TABLE IF NOT EXISTS runs (
    topic INTEGER, next INTEGER, written_ms INTEGER, keys BLOB, run BLOB, UNIQUE (topic, next));
"""


class _Stored(NamedTuple):
    number: int
    in_runs: bool
    end: int
    committed: int | None


def _keyed_in_runs(topic: Topic) -> bool:
    return topic.compacted and topic.retention_ms is not None


class EmbeddedLog:
    """Every topic has one partition."""

    def __init__(self, path: Path) -> None:
        self._path = path
        path.parent.mkdir(parents=True, exist_ok=True)
        with self._explaining():
            self._db = sqlite3.connect(path, timeout=60, isolation_level=None)
            (found,) = self._db.execute("PRAGMA user_version").fetchone()
            refuse_newer(str(path), found, FORMAT)
            if not found:
                self._db.executescript(
                    "PRAGMA page_size=16384; PRAGMA journal_mode=WAL;"
                    f"BEGIN IMMEDIATE; {_SCHEMA} PRAGMA user_version={FORMAT}; COMMIT"
                )
            self._db.executescript(
                "PRAGMA journal_size_limit=67108864; PRAGMA cache_size=-32768;"
                "PRAGMA secure_delete=ON"  # events hold raw user ids, until they are read
            )

    def create(self, topics: Sequence[Topic]) -> None:
        with self._transaction():
            rows = [(topic.name, _keyed_in_runs(topic)) for topic in topics]
            self._db.executemany("INSERT OR IGNORE INTO topics (name, in_runs) VALUES (?, ?)", rows)

    def partitions(self, topics: Sequence[Topic]) -> dict[str, int]:
        present = self.ends()
        return {topic.name: 1 for topic in topics if topic.name in present}

    def append(
        self, topic: Topic, values: Sequence[bytes | None], keys: Sequence[bytes] | None = None
    ) -> None:
        with self._transaction():
            self._append(topic.name, values, keys)

    def read(self, topic: Topic) -> Iterator[Chunk]:
        # One snapshot, or a key that is rewritten meanwhile could slip past the end.
        self._db.execute("BEGIN")
        try:
            yield from self.read_from(topic, 0)
        finally:
            self._db.rollback()

    def sample(self, topic: Topic, records: int) -> Iterator[Chunk]:
        return self.read_from(topic, max(self.ends()[topic.name] - records, 0))

    def read_from(self, topic: Topic, offset: int) -> Iterator[Chunk]:
        while (chunk := self.fetch(topic, offset)).values:
            offset = chunk.position
            yield chunk

    def fetch(self, topic: Topic, offset: int) -> Chunk:
        """The next records from `offset`, which is one that an earlier fetch ended on."""
        values: list[bytes | None] = []
        chunk = Chunk(offset, offset, values)
        offsets: list[int] = []
        with self._explaining():
            place = (self._describe(topic.name).number, offset)
            query = "SELECT next, keys, run FROM runs WHERE topic=? AND next>? ORDER BY next"
            for chunk.position, keys, run in self._db.execute(query, place):
                chunk.keys += msgspec.msgpack.decode(keys) if keys else ()
                values += (found := msgspec.msgpack.decode(run))
                chunk.offset_runs.append(range(chunk.position - len(found), chunk.position))
                chunk.size += len(run)
                if chunk.size >= CHUNK_BYTES:
                    break
            query = "SELECT offset, key, value FROM keyed WHERE topic=? AND offset>=? ORDER BY 1"
            for found, key, value in self._db.execute(query, place):
                offsets.append(found)
                chunk.keys.append(key)
                values.append(value)
                chunk.position = found + 1
                chunk.size += len(key) + len(value or b"")
                if chunk.size >= CHUNK_BYTES:
                    break
        chunk.offset_runs.append(offsets)
        return chunk

    def ends(self) -> dict[str, int]:
        with self._explaining():
            return dict(self._db.execute("SELECT name, next FROM topics"))

    def committed(self, topic: Topic) -> int | None:
        return self._describe(topic.name).committed

    def lag(self, topics: Sequence[Topic]) -> dict[str, int]:
        described = {topic.name: self._describe(topic.name) for topic in topics}
        return {name: it.end - (it.committed or 0) for name, it in described.items()}

    def commit(
        self, records: Mapping[tuple[str, int], list[Record]], source: Topic, position: int
    ) -> dict[str, int]:
        """Stores all or nothing, and drops the runs consumed. Returns each topic's last offset."""
        last = {}
        with self._transaction():
            for (name, _), pairs in records.items():
                keys, values = zip(*pairs, strict=True)
                last[name] = self._append(name, values, None if keys[0] is None else keys) - 1
            place = (position, self._describe(source.name).number)
            self._db.execute("UPDATE topics SET committed=? WHERE id=?", place)
            self._db.execute("DELETE FROM runs WHERE next<=? AND topic=?", place)
        return last

    def enforce_retention(self, topics: Sequence[Topic], now_ms: int) -> None:
        with self._transaction():
            for topic in topics:
                number = self._describe(topic.name).number
                if topic.retention_ms is not None:
                    # Offsets rise with time, so the search ends at the first record to keep.
                    table, offset = (
                        ("runs", "next") if _keyed_in_runs(topic) else ("keyed", "offset")
                    )
                    self._db.execute(
                        f"DELETE FROM {table} WHERE topic=?1 AND {offset}<coalesce((SELECT {offset}"
                        f" FROM {table} WHERE topic=?1 AND written_ms>=?2 ORDER BY 1 LIMIT 1),"
                        " 1e19)",
                        (number, now_ms - topic.retention_ms),
                    )
                else:
                    self._db.execute(
                        "DELETE FROM keyed WHERE topic=? AND written_ms<? AND value IS NULL",
                        (number, now_ms - topic.tombstone_ms),
                    )

    def now_ms(self) -> int:
        return time.time_ns() // 1_000_000

    def close(self) -> None:
        self._db.close()

    def _describe(self, name: str) -> _Stored:
        query = "SELECT id, in_runs, next, committed FROM topics WHERE name=?"
        return _Stored(*self._db.execute(query, (name,)).fetchone())

    def _append(
        self, name: str, values: Sequence[bytes | None], keys: Sequence[bytes | None] | None
    ) -> int:
        number, in_runs, start, _ = self._describe(name)
        end, encode = start + len(values), msgspec.msgpack.encode
        if keys is None or in_runs:
            for first in range(0, len(values), RUN_RECORDS):
                run = slice(first, first + RUN_RECORDS)
                place = (number, min(start + run.stop, end), self.now_ms())
                row = (*place, keys and encode(keys[run]), encode(values[run]))
                self._db.execute("INSERT INTO runs VALUES (?, ?, ?, ?, ?)", row)
        else:
            self._db.executemany(
                f"INSERT OR REPLACE INTO keyed VALUES ({number}, ?, {self.now_ms()}, ?, ?)",
                zip(range(start, end), keys, values, strict=True),
            )
        self._db.execute("UPDATE topics SET next=? WHERE id=?", (end, number))
        return end

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._explaining(), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            raise StreamError(
                f"{self._path}: {error}. Check the disk's free space and the file's rights, "
                "then run the command again; nothing was stored in part."
            ) from error
