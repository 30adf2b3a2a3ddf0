"""A RocksDB table that holds committed state only."""

import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import rocksdict

from state.errors import StateError

WRITE_BUFFER_BYTES = 16 << 20
# Deleted values leave the disk only after their tombstones are flushed and compacted.
DELETES_PER_FLUSH = 2_000


class DamagedTableError(StateError):
    """The files cannot be trusted. They are only a copy of the changelog."""


def _options() -> rocksdict.Options:
    blocks = rocksdict.BlockBasedOptions()
    blocks.set_bloom_filter(10, False)
    # The operating system's cache serves; ours would only copy it.
    blocks.set_block_cache(rocksdict.Cache(1 << 20))
    options = rocksdict.Options(raw_mode=True)
    options.set_block_based_table_factory(blocks)
    options.set_write_buffer_size(WRITE_BUFFER_BYTES)
    options.set_max_bytes_for_level_base(4 * WRITE_BUFFER_BYTES)
    options.set_target_file_size_base(2 * WRITE_BUFFER_BYTES)
    options.set_compression_type(rocksdict.DBCompressionType.none())
    options.add_compact_on_deletion_collector_factory(256, 64, 0.2)
    options.set_keep_log_file_num(2)
    options.set_max_log_file_size(1 << 20)
    options.set_max_manifest_file_size(4 << 20)
    return options


class Table:
    """Writes are staged in memory, where reads see them, until the changelog has them too."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.staged: dict[bytes, bytes | None] = {}
        self._deletes = 0
        self._interrupted = False
        path.mkdir(parents=True, exist_ok=True)
        with self._explaining():
            self._db = rocksdict.Rdict(str(path), _options())
        # The changelog is the write-ahead log: a crash costs only a replay of its tail.
        self._unlogged = rocksdict.WriteOptions()
        self._unlogged.disable_wal = True  # type: ignore[method-assign, assignment]

    @classmethod
    def fresh(cls, path: Path) -> "Table":
        if path.exists():
            shutil.rmtree(path)
        return cls(path)

    def get(self, key: bytes) -> bytes | None:
        return self.get_many([key])[0]

    def get_many(self, keys: Sequence[bytes]) -> list[bytes | None]:
        if self._interrupted:
            raise StateError(f"{self.path} is being closed")
        staged, get = self.staged, self._db.get
        with self._explaining():
            return [staged[key] if key in staged else get(key) for key in keys]

    def scan(self, prefix: bytes) -> Iterator[tuple[bytes, bytes]]:
        """The committed entries under a prefix, in order, with the prefix cut off."""
        with self._explaining():
            cursor = self._db.iter()
            cursor.seek(prefix)
            while cursor.valid() and (key := cursor.key()).startswith(prefix):
                yield key[len(prefix) :], cursor.value()
                cursor.next()
            cursor.status()

    def put(self, key: bytes, value: bytes) -> None:
        self.staged[key] = value

    def delete(self, key: bytes) -> None:
        self.staged[key] = None

    def commit(self) -> None:
        self.write(self.staged.items())
        self.staged = {}

    def write(self, entries: Iterable[tuple[bytes, bytes | None]]) -> None:
        """Stores entries that are already committed, all or none."""
        batch = rocksdict.WriteBatch(raw_mode=True)
        for key, value in entries:
            if value is None:
                batch.delete(key)
                self._deletes += 1
            else:
                batch.put(key, value)
        with self._explaining():
            self._db.write(batch, self._unlogged)
            if self._deletes >= DELETES_PER_FLUSH:
                self._deletes = 0
                self._db.flush(wait=False)

    def size_bytes(self) -> int:
        parts = ("rocksdb.total-sst-files-size", "rocksdb.cur-size-all-mem-tables")
        return sum(self._db.property_int_value(name) or 0 for name in parts)

    def interrupt(self) -> None:
        """Makes reads fail, which ends a restore that runs on another thread."""
        self._interrupted = True

    def close(self) -> None:
        with self._explaining():
            self._db.close()

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # rocksdict raises nothing narrower
            if "Corruption" in str(error) or "No such file" in str(error):
                raise DamagedTableError(f"{self.path} is damaged: {error}") from error
            raise StateError(
                f"cannot use {self.path}: {error}. Check the disk's free space, then start the "
                "worker again; nothing that was committed is lost."
            ) from error
