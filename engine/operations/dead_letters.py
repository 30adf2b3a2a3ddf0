"""Reads the events that were refused, and sends again those that would now be taken."""

import codecs
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

import msgspec

from engine.errors import InputError
from engine.events.dead_letters import Letter, Wrapping
from engine.topics import Topics
from streams.log import Log
from streams.topics import Chunk

if TYPE_CHECKING:
    from engine.sources.feeds import SourceFeed

_BATCH = 2_000


def read_letters(log: Log, topics: Topics) -> Generator[Letter]:
    for chunk in log.read(topics.dead_letters):
        yield from (msgspec.json.decode(it, type=Letter) for it in chunk.values if it)


def parse_letters(lines: Iterable[bytes], place: str) -> Iterator[Letter]:
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                entry: Any = msgspec.json.decode(line.removeprefix(codecs.BOM_UTF8))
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
    log: Log,
    topics: Topics,
    letters: Iterable[Letter],
    now_ms: int,
    sources: "Sequence[SourceFeed]" = (),
) -> tuple[int, Counter[str]]:
    """Returns how many were sent, and why the rest would only be refused again."""
    from engine.events.admission import Admission
    from engine.events.decode import decode
    from engine.reports import read_campaigns

    admission = Admission(read_campaigns(log, topics).values())
    sent, still_bad = 0, Counter[str]()
    letters = iter(letters)
    while batch := list(islice(letters, _BATCH)):
        events = _as_own_events(batch, topics, sources, still_bad)
        for kind, topic in topics.events.items():
            values = events[kind]
            reasons = dict(admission.admit(kind, decode(kind, values, now_ms)).rejects)
            still_bad.update(reasons.values())
            if good := [value for place, value in enumerate(values) if place not in reasons]:
                log.append(topic, good)
                sent += len(good)
    return sent, still_bad


def _as_own_events(
    letters: list[Letter], topics: Topics, sources: "Sequence[SourceFeed]", still_bad: Counter[str]
) -> dict[str, list[bytes | None]]:
    """A source's topic is not ours to write to, so its letters are mapped here."""
    events: dict[str, list[bytes | None]] = {
        kind: [it.original for it in letters if it.topic == topic.name]
        for kind, topic in topics.events.items()
    }
    known = {it.name for it in topics.events.values()} | {it.topic.name for it in sources}
    still_bad.update(
        f"{it.topic} is no event topic, nor a source in --config"
        for it in letters
        if it.topic not in known
    )
    for source in sources:
        own = [it for it in letters if it.topic == source.topic.name]
        records = Chunk(0, len(own), [it.original for it in own])
        records.envelopes = [it.envelope or Wrapping() for it in own]
        source.await_schemas(records)
        for mapped, unparsed, skipped in source.map(records):
            still_bad.update([why for _, why in unparsed] + ["it matches no `when`"] * skipped)
            for it in mapped:
                reasons = dict(it.rejects[::-1])
                still_bad.update(reasons.values())
                pairs = zip(it.positions, it.as_events(), strict=True)
                events[it.kind] += [event for position, event in pairs if position not in reasons]
    return events
