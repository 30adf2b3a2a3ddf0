"""Topics and their records."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Protocol

from streams.packed import Packed

HOUR_MS = 3_600_000
DAY_MS = 24 * HOUR_MS
# Kafka refuses records over 1 MB by default.
MAX_RECORD_BYTES = 900_000

# A key and a value. No value is a tombstone.
Record = tuple[bytes | None, bytes | None]


@dataclass(frozen=True)
class Topic:
    name: str
    partitions: int  # when it is created; a topic that exists keeps its own count
    compacted: bool = False
    retention_ms: int | None = None  # None is for ever
    tombstone_ms: int = DAY_MS


class Envelope(Protocol):
    """What a Kafka record has beside its value."""

    @property
    def key(self) -> bytes | None: ...

    @property
    def headers(self) -> Sequence[tuple[str, bytes | None]]: ...

    @property
    def timestamp(self) -> int | None: ...


@dataclass
class Chunk:
    """The committed records of one partition, from offset `start` up to `position`."""

    start: int
    position: int
    values: list[bytes | None] | Packed = field(default_factory=list)
    keys: list[bytes | None] = field(default_factory=list)  # empty unless they were asked for
    offset_runs: list[Sequence[int]] = field(default_factory=list)
    size: int = 0
    envelopes: list[Envelope] = field(default_factory=list)  # as for keys

    def offsets(self) -> list[int]:
        return list(chain.from_iterable(self.offset_runs))

    def extend(self, following: "Chunk") -> None:
        self.position = following.position
        if not self.values:
            self.values = following.values
        elif isinstance(self.values, Packed):
            self.values.add(following.values)
        else:
            self.values += following.values
        self.keys += following.keys
        self.envelopes += following.envelopes
        self.offset_runs += following.offset_runs
        self.size += following.size
