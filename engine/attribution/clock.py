"""Event time: how far the feeds have been read, from what ingest reports in band."""

from collections.abc import Mapping
from dataclasses import dataclass

import msgspec

from engine.events.kinds import KINDS
from policies.settings import HOUR_MS, MINUTE_MS, Progress


@dataclass(frozen=True)
class Patience:
    """How long to wait, in wall time."""

    partition_idle_ms: int = HOUR_MS
    topic_idle_ms: int = 96 * HOUR_MS
    min_stay_ms: int = 10 * MINUTE_MS

    @property
    def heartbeat_ms(self) -> int:
        return min(MINUTE_MS, self.partition_idle_ms // 4)


class Report(msgspec.Struct, tag=True):
    """One step of ingest on one source partition. It follows that step's events."""

    feed: str  # a kind, for the engine's own topics
    partition: int
    partitions: int
    now_ms: int
    at_end_ms: int | None  # when nothing more was there to read
    # Event times of the step, or 0. A backlog goes by the median, which no stray row can move.
    median_ts: int = 0
    max_ts: int = 0
    kinds: tuple[str, ...] = ()


class _Source(msgspec.Struct):
    at_end_ms: int | None = None
    last_event_ms: int = 0
    median_ts: int = 0
    max_ts: int = 0

    @property
    def reached_ts(self) -> int:
        return self.median_ts if self.at_end_ms is None else self.max_ts


class _Feed(msgspec.Struct):
    kinds: tuple[str, ...]
    partitions: int = 1
    sources: dict[int, _Source] = {}
    last_event_ms: int = 0
    awake_since_ms: int = 0
    reported_ms: int = 0

    @property
    def complete(self) -> bool:
        return len(self.sources) >= self.partitions


class Clock(msgspec.Struct):
    """`ts` is the time before which every feed has delivered. It never falls."""

    ts: int = 0
    feeds: dict[str, _Feed] = msgspec.field(default_factory=lambda: {k: _Feed((k,)) for k in KINDS})
    progress_ts: dict[str, int] = {}
    first_event_ms: int = 0
    now_ms: int = 0  # ingest's wall time, so that our own lag makes nothing idle

    @property
    def progress(self) -> Progress:
        """How far each feed is. This ages cohorts, so it need not wait for quiet partitions."""
        return Progress(*(self.progress_ts.get(kind, 0) for kind in KINDS))

    def advance(
        self,
        reports: list[Report],
        patience: Patience,
        configured: Mapping[str, tuple[str, ...]] | None = None,
    ) -> None:
        """`configured` has the kinds of each feed beyond the engine's own topics."""
        for report in reports:
            # Resent events must not hide how far a report in the same step had come.
            if self._goes_back(report):
                self._settle(patience, configured or {})
            self._note(report, patience)
        self._settle(patience, configured or {})

    def _goes_back(self, report: Report) -> bool:
        feed = self.feeds.get(report.feed)
        source = feed.sources.get(report.partition) if feed else None
        return source is not None and 0 < report.max_ts < source.max_ts

    def _settle(self, patience: Patience, configured: Mapping[str, tuple[str, ...]]) -> None:
        self._expect(configured, patience)
        for kind in KINDS:
            feeds = [feed for feed in self.feeds.values() if kind in feed.kinds]
            if all(feed.complete for feed in feeds):
                sources = [source for feed in feeds for source in feed.sources.values()]
                behind = [source.median_ts for source in sources if source.at_end_ms is None]
                reached = min(behind) if behind else max(source.max_ts for source in sources)
                self.progress_ts[kind] = max(self.progress_ts.get(kind, 0), reached)
        awaited = (feed for name, feed in self.feeds.items() if not self._replaced(name))
        delivered = [self._delivered(feed, patience) for feed in awaited]
        self.ts = max(self.ts, min((ts for ts in delivered if ts is not None), default=0))

    def _expect(self, configured: Mapping[str, tuple[str, ...]], patience: Patience) -> None:
        for name, kinds in configured.items():
            self.feeds.setdefault(name, _Feed(kinds))
        # Not at once: a worker may have been started without its configuration by mistake.
        for name in self.feeds.keys() - configured.keys() - set(KINDS):
            if self.now_ms - self.feeds[name].reported_ms >= patience.topic_idle_ms:
                del self.feeds[name]

    def _replaced(self, name: str) -> bool:
        """Whether it is a topic of ours that was never used, since a source has its events."""
        feed = self.feeds[name]
        read = feed.complete and all(it.at_end_ms for it in feed.sources.values())
        others = (it for it in self.feeds.values() if it is not feed)
        return read and not feed.last_event_ms and any(name in it.kinds for it in others)

    def _note(self, report: Report, patience: Patience) -> None:
        feed = self.feeds.setdefault(report.feed, _Feed(report.kinds))
        feed.kinds, feed.reported_ms = report.kinds or feed.kinds, report.now_ms
        feed.partitions = max(feed.partitions, report.partitions)
        source = feed.sources.setdefault(report.partition, _Source())
        source.at_end_ms = report.at_end_ms
        self.now_ms = max(self.now_ms, report.now_ms)
        if report.max_ts:
            # A topic that wakes gives each of its partitions a fresh wait.
            if report.now_ms - feed.last_event_ms >= patience.partition_idle_ms:
                feed.awake_since_ms = report.now_ms
            feed.last_event_ms = max(feed.last_event_ms, report.now_ms)
            source.last_event_ms = report.now_ms
            source.median_ts, source.max_ts = report.median_ts, report.max_ts
            self.first_event_ms = self.first_event_ms or report.now_ms

    def _delivered(self, feed: _Feed, patience: Patience) -> int | None:
        """None if the whole feed is idle."""
        if not feed.complete or not self.first_event_ms:
            return 0

        def idle(source: _Source, since_ms: int, wait_ms: int) -> bool:
            seen_ms = source.at_end_ms or 0
            # A partition whose worker has gone quiet may have input by now.
            recent = seen_ms >= self.now_ms - 3 * patience.heartbeat_ms
            return recent and seen_ms - since_ms >= wait_ms

        sources = feed.sources.values()
        silent_since_ms = feed.last_event_ms or self.first_event_ms
        if all(idle(source, silent_since_ms, patience.topic_idle_ms) for source in sources):
            return None
        active = [
            source.reached_ts
            for source in sources
            if not idle(
                source, max(source.last_event_ms, feed.awake_since_ms), patience.partition_idle_ms
            )
        ]
        return min(active) if active else max(source.reached_ts for source in sources)
