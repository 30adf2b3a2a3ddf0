"""What is kept of an event that was refused."""

import base64
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec

from streams.topics import Chunk, Record

# Above the limit on events, and small enough that escaping it stays within a record.
MAX_KEPT_BYTES = 128 << 10
MAX_ENVELOPE_BYTES = 16 << 10


class Origin(NamedTuple):
    """A batch, and where it was read."""

    topic: str
    partition: int
    records: Chunk


class Wrapping(msgspec.Struct):
    """The rest of the Kafka record, kept when a source's mapping reads it."""

    key: bytes | None = None
    headers: list[tuple[str, bytes | None]] = []
    timestamp: int | None = None


class Letter(msgspec.Struct, omit_defaults=True, gc=False):
    topic: str
    partition: int
    offset: int
    reason: str
    value: str | None
    kind: str = ""
    value_base64: str | None = None
    truncated_from: int | None = None
    envelope: Wrapping | None = None

    @property
    def original(self) -> bytes | None:
        if self.value_base64 is not None:
            return base64.b64decode(self.value_base64)
        return None if self.value is None else self.value.encode()

    @property
    def record(self) -> Record:
        return f"{self.topic}/{self.partition}/{self.offset}".encode(), msgspec.json.encode(self)


def dead_letters(kind: str, origin: Origin, rejects: Iterable[tuple[int, str]]) -> Iterator[Record]:
    topic, partition, records = origin
    offsets = records.offsets()
    for position, reason in rejects:
        letter = Letter(topic, partition, offsets[position], reason, None, kind)
        value = records.values[position]
        if value and len(value) > MAX_KEPT_BYTES:
            letter.truncated_from, value = len(value), value[:MAX_KEPT_BYTES]
        try:
            letter.value = None if value is None else value.decode()
        except UnicodeDecodeError:
            letter.value_base64 = base64.b64encode(value or b"").decode()
        if records.envelopes:
            it = records.envelopes[position]
            envelope = Wrapping(it.key, list(it.headers), it.timestamp)
            if len(msgspec.json.encode(envelope)) <= MAX_ENVELOPE_BYTES:
                letter.envelope = envelope
        yield letter.record
