"""A back end as commands see it."""

import secrets
from collections.abc import Iterator, Sequence
from typing import Protocol

from streams.topics import Chunk, Topic


class Log(Protocol):
    def create(self, topics: Sequence[Topic]) -> None:
        """Creates those that are missing."""

    def partitions(self, topics: Sequence[Topic]) -> dict[str, int]:
        """The partition count of each that exists."""

    def append(
        self, topic: Topic, values: Sequence[bytes | None], keys: Sequence[bytes] | None = None
    ) -> None:
        """Returns once the records are stored."""

    def read(self, topic: Topic) -> Iterator[Chunk]:
        """All that is committed now, with keys. The records of one key come in order."""

    def sample(self, topic: Topic, records: int) -> Iterator[Chunk]:
        """About this many of the latest records, with their envelopes."""

    def lag(self, topics: Sequence[Topic]) -> dict[str, int]:
        """How many offsets of each the workers have yet to commit."""

    def close(self) -> None: ...


def latest(log: Log, topic: Topic) -> dict[bytes, bytes]:
    """The current value of each key."""
    values: dict[bytes | None, bytes | None] = {}
    for chunk in log.read(topic):
        values.update(zip(chunk.keys, chunk.values, strict=True))
    return {key: value for key, value in values.items() if key is not None and value is not None}


def shared_secret(log: Log, topic: Topic) -> bytes:
    """The first record of a topic of one partition, so that workers that race still agree."""
    if not latest(log, topic):
        log.append(topic, [secrets.token_bytes(32)], [secrets.token_hex(8).encode()])
    return next(iter(latest(log, topic).values()))
