"""A topic that is read as events: one of the engine's own, or a source."""

import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

from engine.errors import InputError
from engine.events.check import Decoded, check
from engine.events.decode import decode
from engine.events.gather import Gathered
from engine.events.parse import Reject
from engine.sources.formats import Format
from engine.sources.json_format import JsonFormat
from engine.sources.mapping import Mapped, map_records
from engine.sources.registry import UNKNOWN_SECONDS, Registry
from engine.sources.settings import Source
from engine.topics import Topics
from streams.errors import Postponed
from streams.log import Log
from streams.topics import Chunk, Topic


class Reading(NamedTuple):
    decoded: list[tuple[str, Decoded]]  # with their kind
    skipped: int = 0  # records that are no events of ours


class Feed(Protocol):
    name: str  # as the clock knows it
    topic: Topic
    kinds: tuple[str, ...]
    reads_envelope: bool

    def read(self, records: Chunk, now_ms: int) -> Reading:
        """Raises `Postponed` if some record cannot be judged yet."""


class OwnFeed:
    def __init__(self, kind: str, topic: Topic) -> None:
        self.name = kind
        self.topic = topic
        self.kinds: tuple[str, ...] = (kind,)
        self.reads_envelope = False

    def read(self, records: Chunk, now_ms: int) -> Reading:
        return Reading([(self.name, decode(self.name, records.values, now_ms))])


class SourceFeed:
    def __init__(self, source: Source, registry: Registry | None) -> None:
        self.name = f"source:{source.topic}"
        self.topic = Topic(source.topic, 1)
        self.kinds = source.kinds
        self.reads_envelope = source.reads_envelope
        self._source = source
        self._format = _format(source, registry)

    def map(self, records: Chunk) -> Iterator[tuple[list[Mapped], list[Reject], int]]:
        """For each piece: what the rules took, what could not be parsed, and the number skipped."""
        for parsed, positions, rejects in self._format.parse(records.values):
            mapped, skipped = map_records(
                self._source, self._format, parsed, positions, records.envelopes
            )
            yield mapped, rejects, skipped

    def await_schemas(self, records: Chunk) -> None:
        """For commands, which wait for the registry as long as a sound one could need."""
        give_up = time.monotonic() + UNKNOWN_SECONDS + 5
        while True:
            try:
                self._format.parse(records.values)
                return
            except Postponed as pause:
                if time.monotonic() > give_up:
                    cause = pause.reason or "the schema registry does not answer"
                    raise InputError(f"sources.{self.topic.name}: {cause}") from None
                time.sleep(1 if pause.reason else 0.05)

    def read(self, records: Chunk, now_ms: int) -> Reading:
        gathered, all_skipped = {kind: Gathered() for kind in self.kinds}, 0
        for mapped, unparsed, skipped in self.map(records):
            for it in mapped:
                gathered[it.kind].add(it.fields, it.positions, it.rejects)
            # Nothing tells what kind these were meant to be.
            gathered[self.kinds[0]].rejects += unparsed
            all_skipped += skipped
        return Reading(
            [(kind, check(kind, it, now_ms)) for kind, it in gathered.items()], all_skipped
        )


def own_feeds(topics: Topics) -> list[OwnFeed]:
    return [OwnFeed(kind, topic) for kind, topic in topics.events.items()]


def source_feeds(
    sources: Sequence[Source], registry: Registry | None, topics: Topics
) -> list[SourceFeed]:
    for name in {it.topic for it in sources} & {it.name for it in topics.all()}:
        raise InputError(f"sources.{name} is one of the engine's own topics; change --prefix")
    return [SourceFeed(source, registry) for source in sources]


def require_topics(log: Log, feeds: Sequence[Feed]) -> dict[str, int]:
    """Their partition counts. We never create them, so that a slip in a name is seen."""
    partitions = log.partitions([it.topic for it in feeds])
    for name in sorted({it.topic.name for it in feeds} - partitions.keys()):
        raise InputError(f"sources.{name}: there is no such topic, or no right to see it")
    return partitions


def _format(source: Source, registry: Registry | None) -> Format:
    if source.format.startswith("json"):
        return JsonFormat(source)
    if not registry:
        raise InputError(f"sources.{source.topic} is {source.format}; give --registry URL")
    from engine.sources.framed import FramedFormat

    return FramedFormat(registry)
