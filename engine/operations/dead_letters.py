"""Reads the events that were refused, and sends again those that would now be taken."""

import base64
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import msgspec

from engine.errors import InputError
from engine.topics import Topics
from streams.log import Log

_BATCH = 2_000


class Letter(msgspec.Struct, omit_defaults=True):
    topic: str
    partition: int
    offset: int
    reason: str
    value: str | None = None
    value_base64: str | None = None
    truncated_from: int | None = None

    @property
    def kind(self) -> str:
        return self.topic.rpartition(".")[2]

    @property
    def original(self) -> bytes | None:
        if self.value_base64 is not None:
            return base64.b64decode(self.value_base64)
        return None if self.value is None else self.value.encode()


def read_letters(log: Log, topics: Topics) -> Iterator[Letter]:
    for chunk in log.read(topics.dead_letters):
        yield from (msgspec.json.decode(it, type=Letter) for it in chunk.values if it)


def parse_letters(lines: Iterable[bytes], place: str) -> Iterator[Letter]:
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                entry: Any = msgspec.json.decode(line)
                # Someone who mends an event may well leave it as an object.
                if isinstance(entry, dict) and isinstance(entry.get("value"), dict):
                    entry["value"] = msgspec.json.encode(entry["value"]).decode()
                letter = msgspec.convert(entry, Letter)
                _ = letter.original
            except (ValueError, RecursionError) as error:
                raise InputError(
                    f"{place}:{number}: {error}; give lines as `dead-letters --json` prints them"
                ) from None
            yield letter


def resend(
    log: Log, topics: Topics, letters: Iterable[Letter], now_ms: int
) -> tuple[int, Counter[str]]:
    """Returns how many were sent, and why the rest would only be refused again."""
    from engine.events.decode import decode

    sent, still_bad = 0, Counter[str]()
    letters = iter(letters)
    while batch := list(islice(letters, _BATCH)):
        still_bad.update("not from an event topic" for it in batch if it.kind not in topics.events)
        for kind, topic in topics.events.items():
            values = [it.original for it in batch if it.kind == kind]
            reasons = dict(decode(kind, values, now_ms).rejects)
            still_bad.update(reasons.values())
            if good := [value for place, value in enumerate(values) if place not in reasons]:
                log.append(topic, good)
                sent += len(good)
    return sent, still_bad
