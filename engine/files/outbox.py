"""Checked events, kept on disk until every file has passed, so that a refusal sends nothing."""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from heapq import nsmallest
from typing import IO, NamedTuple

import msgspec
import pyarrow as pa

from engine.errors import InputError
from engine.events.decode import decode
from engine.files.events import likely_columns, read_events, unused_columns
from engine.files.spelling import Spelling
from engine.files.tables import open_table

EXAMPLES_SHOWN = 5
# Far over the limit for an event, but under Kafka's for a record: a longer row is cut to this,
# and so still becomes a dead letter.
MAX_RECORD_BYTES = 500_000


@dataclass
class Findings:
    name: str
    unused_columns: list[str]
    rows: int = 0
    invalid: int = 0
    examples: list[str] = field(default_factory=list)

    def describe_invalid(self) -> str:
        more = self.invalid - len(self.examples)
        lines = [*self.examples, f"and {more:,} more"] if more else self.examples
        return "".join(f"\n  {line}" for line in lines)


class Parcel(NamedTuple):
    values: list[bytes]
    ends_at: str  # the file and line of its last row


class _Stored(NamedTuple):
    packed_bytes: int
    plain_bytes: int
    ends_at: str


class Outbox:
    """`spool` is a private, empty, temporary file."""

    def __init__(self, spool: IO[bytes], kind: str, sources: Mapping[str, str], spelling: Spelling):
        self._spool = spool
        self._kind = kind
        self._sources = sources
        self._spelling = spelling
        self._stored: list[_Stored] = []
        self.rows = 0

    def add(self, path: str, on_progress: Callable[[float], None]) -> Findings:
        """Reads and checks a file. Raises InputError if it is wrong as a whole."""
        with open_table(path, self._spelling, likely_columns(self._kind, self._sources)) as table:
            findings = Findings(table.name, unused_columns(table, self._kind, self._sources))
            for events in read_events(table, self._kind, self._sources):
                values = events.values
                rejects = decode(self._kind, values, time.time_ns() // 1_000_000).rejects
                findings.rows += len(values)
                findings.invalid += len(rejects)
                causes = ((events.lines[i], events.hints.get(i, why)) for i, why in rejects)
                for line, cause in nsmallest(EXAMPLES_SHOWN - len(findings.examples), causes):
                    findings.examples.append(f"{table.row_word} {line}: {cause}")
                for position, _ in rejects:
                    values[position] = values[position][:MAX_RECORD_BYTES]
                self._store(Parcel(values, table.place(events.lines.max())))
                on_progress(events.progress)
        if findings.rows and findings.invalid == findings.rows:
            raise InputError(
                f"{findings.name}: no row is a valid {self._kind.removesuffix('s')}:"
                + findings.describe_invalid()
            )
        return findings

    def parcels(self) -> Iterator[Parcel]:
        self._spool.seek(0)
        for packed_bytes, plain_bytes, ends_at in self._stored:
            encoded = pa.decompress(self._spool.read(packed_bytes), plain_bytes, "lz4")
            yield Parcel(msgspec.msgpack.decode(encoded), ends_at)

    def _store(self, parcel: Parcel) -> None:
        encoded = msgspec.msgpack.encode(parcel.values)
        packed_bytes = self._spool.write(pa.compress(encoded, "lz4"))
        self._stored.append(_Stored(packed_bytes, len(encoded), parcel.ends_at))
        self.rows += len(parcel.values)
