"""One stage on one partition: its table, its position, and the steps of a restore and a commit.

Both back ends drive it alike. The changelog is the truth; the table is a copy that is never
ahead of it. Each transaction ends with a checkpoint record, which holds the input position.
"""

import logging
import struct
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from state.errors import StateError, refuse_newer
from state.table import DamagedTableError, Table
from streams import gauges, metrics
from streams.errors import StreamError
from streams.stage import Batch, Outbox, Seat, Stage, StageSpec
from streams.topics import Chunk

logger = logging.getLogger(__name__)

# Covers the keys and values of every stage's table, and so of every changelog.
STATE_FORMAT = 1

_CHECKPOINT = b"\0checkpoint"
_BOOKMARK = b"\0bookmark"  # only in the table
# Written once, in the first transaction. A changelog without it has lost its beginning.
_ORIGIN = b"\0origin"


class Checkpoint(msgspec.Struct):
    format: int
    position: int


class Bookmark(msgspec.Struct):
    """The last changelog record that the table holds, and when it was known to be current."""

    offset: int
    saved_ms: int


class Task:
    def __init__(
        self, spec: StageSpec, partition: int, folder: Path, *, fresh: bool = False
    ) -> None:
        self.spec = spec
        self.partition = partition
        self.name = f"{spec.source.name}-{partition}"
        self.position: int | None = None
        self.stage: Stage | None = None
        # Partitions added to the source share a changelog partition with older ones.
        self._prefix = struct.pack(">I", partition)
        self._opened = self._stepped = time.monotonic()
        self._opened_ms = 0
        self._checkpoint_seen = self._had_state = False
        self._records = 0
        self._changelog_offset = -1
        gauges.READY.labels(spec.source.name, partition).set(0)
        path = folder / self.name
        try:
            self.table = Table.fresh(path) if fresh else Table(path)
        except DamagedTableError as error:
            logger.warning("%s. Restoring it from the changelog.", error)
            self.table = Table.fresh(path)

    def replay_from(self, end: int, now_ms: int, tombstone_ms: int) -> int:
        """The changelog offset to replay from, given where the changelog ends."""
        self._opened_ms = now_ms
        raw = self.table.get(_BOOKMARK)
        if raw is None:
            return 0
        self._had_state = True
        bookmark = msgspec.json.decode(raw, type=Bookmark)
        if bookmark.offset >= end:
            raise self.changelog_lost("is shorter than this worker's copy of it")
        # Past this age, deletions that the table has missed may have been compacted away.
        if now_ms - bookmark.saved_ms > tombstone_ms // 2:
            logger.info("%s: the local state is too old to catch up; restoring it all", self.name)
            self.table.close()
            self.table = Table.fresh(self.table.path)
            return 0
        return bookmark.offset

    def replay(self, chunk: Chunk) -> None:
        entries, last = {}, None
        for key, value, offset in zip(chunk.keys, chunk.values, chunk.offsets(), strict=True):
            if key and key.startswith(self._prefix):
                entries[key[len(self._prefix) :]] = value
                last = offset
        if last is not None:
            self._checkpoint_seen |= _CHECKPOINT in entries
            entries[_BOOKMARK] = msgspec.json.encode(Bookmark(last, self._opened_ms))
            self.table.write(entries.items())
        metrics.REPLAYED.labels(self.spec.source.name).inc(len(chunk.values))

    def start(self, partitions: Mapping[str, int], secret: bytes, has_committed: bool) -> None:
        """Builds the stage, once the changelog is replayed to its end."""
        if self._checkpoint_seen:
            checkpoint = msgspec.json.decode(self.table.get(_CHECKPOINT) or b"")
            refuse_newer(f"the state of {self.name}", checkpoint["format"], STATE_FORMAT)
            if self.table.get(_ORIGIN) is None:
                raise self.changelog_lost("lacks its earliest state")
            self.position = checkpoint["position"]
            bookmark = msgspec.json.decode(self.table.get(_BOOKMARK) or b"", type=Bookmark)
            self._changelog_offset = bookmark.offset
        elif has_committed or self._had_state:
            raise self.changelog_lost("has no state for a partition that was worked on before")
        self._partitions = partitions
        self.stage = self.spec.build(Seat(self.partition, self.table, partitions, secret))
        gauges.READY.labels(self.spec.source.name, self.partition).set(1)
        seconds = time.monotonic() - self._opened
        metrics.RESTORE_SECONDS.labels(self.spec.source.name).observe(seconds)
        logger.debug("%s: ready at offset %s in %.2f s", self.name, self.position, seconds)

    def step(self, batch: Batch) -> Outbox:
        """The records to commit in one transaction. Then call `committed`, or close the task."""
        assert self.stage
        self._stepped = time.monotonic()
        out = Outbox(self._partitions)
        if self.position is None:
            self.table.put(_ORIGIN, b"1")
        self.stage.step(batch, out)
        self._stepped_to, self._records = batch.records.position, len(batch.records.values)
        self.table.put(_CHECKPOINT, msgspec.json.encode(Checkpoint(STATE_FORMAT, self._stepped_to)))
        changes = ((self._prefix + key, value) for key, value in self.table.staged.items())
        out.send(self.spec.changelog.name, self.partition, changes)
        return out

    def committed(self, changelog_offset: int, now_ms: int) -> None:
        if changelog_offset <= self._changelog_offset:
            raise self.changelog_lost("has gone back to an earlier offset")
        self._changelog_offset = changelog_offset
        self.table.put(_BOOKMARK, msgspec.json.encode(Bookmark(changelog_offset, now_ms)))
        self.table.commit()
        self.position = self._stepped_to
        topic = self.spec.source.name
        gauges.STATE_BYTES.labels(topic, self.partition).set(self.table.size_bytes())
        metrics.RECORDS.labels(topic).inc(self._records)
        metrics.COMMIT_SECONDS.labels(topic).observe(time.monotonic() - self._stepped)

    def close(self) -> None:
        if self.stage:
            self.stage.close()
        self.stage = None
        # Whatever fails to reach the disk now is replayed at the next start.
        with suppress(StateError):
            self.table.close()

    def changelog_lost(self, how: str) -> StreamError:
        return StreamError(
            f"the changelog {self.spec.changelog.name} {how} ({self.name}). It was deleted or cut "
            "short, and counts would be wrong. See 'A changelog is missing' in docs/failures.md."
        )
