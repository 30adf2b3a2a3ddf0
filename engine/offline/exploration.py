"""The exploration topic, or the archive, as a table."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from engine.errors import InputError
from engine.files.table import Table
from engine.files.tables import open_table
from engine.offline.records import RECORD_SCHEMA, as_columns
from engine.reports import read_campaigns, read_progress
from engine.topics import Topics
from policies.settings import Progress
from streams.log import Log
from streams.topics import Chunk, Topic

if TYPE_CHECKING:
    from engine.campaigns import Campaign

_BATCH_ROWS, _BATCH_BYTES = 100_000, 32 << 20
_SORTING_MEMORY = "512MB"

# A record's place in the topic comes last. One that withdraws a decision has only that and its id.
_PLACED = RECORD_SCHEMA.append(pa.field("place", pa.int64()))
_LATEST = """
WITH records AS NOT MATERIALIZED (FROM read_parquet($path, hive_partitioning = false))
SELECT * EXCLUDE place FROM records
WHERE ts IS NOT NULL AND place IN (SELECT max(place) FROM records GROUP BY id)
ORDER BY ts, id
"""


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

    def batches(self) -> Iterator[pa.RecordBatch]:
        """The last record of each decision, in order of time. They are sorted on disk."""
        with self._scratch() as folder:
            path, found = folder / "records.parquet", False
            rows = min(_BATCH_ROWS, _BATCH_BYTES // self._copy_to(path))
            with _sorter(folder) as sorter:
                for batch in sorter.sql(_LATEST, params={"path": str(path)}).to_arrow_reader(rows):
                    found = True
                    yield batch.cast(RECORD_SCHEMA)
        if not found:
            self._refuse()

    @contextmanager
    def table(self) -> Iterator[Table]:
        with self._scratch() as folder:
            path = folder / "decisions.parquet"
            with pq.ParquetWriter(path, RECORD_SCHEMA, write_statistics=False) as writer:
                for batch in self.batches():
                    writer.write_batch(batch)
            with open_table(path) as table:
                table.name, table.row_word = self.topic.name, "decision"
                yield table

    @contextmanager
    def _scratch(self) -> Iterator[Path]:
        try:
            with tempfile.TemporaryDirectory(prefix="banditstream-") as folder:
                yield Path(folder)
        except (OSError, duckdb.OperationalError) as error:
            raise InputError(
                f"sorting {self.topic.name} failed: {error}; set TMPDIR to a folder with room"
            ) from None

    def _copy_to(self, path: Path) -> int:
        """Returns the bytes of a record, where they are widest."""
        done, widest = 0, 1
        with pq.ParquetWriter(path, _PLACED, write_statistics=False) as writer:
            for chunk in (it for it in self.log.read(self.topic) if it.values):
                writer.write_table(self._placed(chunk, done))
                done += len(chunk.values)
                widest = max(widest, chunk.size // len(chunk.values))
        return widest

    def _placed(self, chunk: Chunk, first: int) -> pa.Table:
        places = np.arange(len(chunk.values))
        kept = np.array(list(map(bool, chunk.values)))
        rows = as_columns(list(filter(None, chunk.values)))
        if self.campaign:
            ours = pc.equal(rows["campaign"], self.campaign).to_numpy(zero_copy_only=False)
            rows, kept[kept.copy()] = rows.filter(ours), ours
        decisions = pa.table(rows.append_column("place", pa.array(first + places[kept])))
        ids = pa.array(list(compress(chunk.keys, ~kept)), pa.string())
        withdrawn = pa.table({"id": ids, "place": first + places[~kept]})
        return pa.concat_tables([decisions, withdrawn], promote_options="default")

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


@contextmanager
def _sorter(folder: Path) -> Iterator[duckdb.DuckDBPyConnection]:
    settings = {"memory_limit": _SORTING_MEMORY, "temp_directory": str(folder)}
    with duckdb.connect(config=dict(settings)) as sorter:
        sorter.execute("SET enable_progress_bar = false")
        try:
            yield sorter
        except RuntimeError as error:
            if "interrupted" not in str(error):
                raise
            sorter.interrupt()  # or closing would wait for the query's other threads
            raise KeyboardInterrupt from None  # DuckDB took the signal for itself
