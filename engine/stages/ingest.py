"""Decodes events, and routes them by id, so that users' topics need no co-partitioning."""

import logging

import numpy as np
import pyarrow as pa

from engine.attribution.clock import Patience, Report
from engine.attribution.decisions import DECISION_SCHEMA
from engine.events.check import Decoded
from engine.events.dead_letters import Origin, dead_letters
from engine.events.parse import Reject
from engine.events.rows import event_rows
from engine.sources.feeds import Feed, OwnFeed, Reading
from engine.stages import blocks
from engine.stages.accepted import Accepted
from engine.stages.stored import Stored
from engine.stages.totalling import publish_totals
from engine.stages.totals import Totals
from engine.topics import Topics
from state import columns
from streams.errors import Postponed
from streams.stage import Batch, Outbox, Seat, Stage

logger = logging.getLogger(__name__)


class Ingest(Stage):
    def __init__(
        self, seat: Seat, feed: Feed, topics: Topics, accepted: Accepted, patience: Patience
    ) -> None:
        self._seat = seat
        self._feed = feed
        self._topics = topics
        self._accepted = accepted
        self._heartbeat_ms = patience.heartbeat_ms
        self._totals = Stored(seat.table, b"totals", Totals)
        self._totals.value.source = None if isinstance(feed, OwnFeed) else feed.topic.name
        self._reported_ms = 0
        self._reported_end = False
        self._paused: str | None = None

    def due(self, now_ms: int, at_end: bool, hurry: bool) -> bool:
        if self._paused != self._totals.value.paused:
            return True
        silent = now_ms >= self._reported_ms + self._heartbeat_ms
        return at_end and (silent or not self._reported_end)

    def busy(self) -> bool:
        return not self._reported_ms

    def step(self, batch: Batch, out: Outbox) -> None:
        reading, feed, totals = self._read(batch), self._feed, self._totals.value
        origin = Origin(feed.topic.name, self._seat.partition, batch.records)
        found: list[pa.RecordBatch] = []
        times = []
        for kind, decoded in reading.decoded:
            decoded = self._accepted.admission.admit(kind, decoded)
            if decoded:
                found.append(self._rows(kind, decoded, origin))
                times.append(decoded.columns["ts"].to_numpy())
            if decoded.rejects:
                self._refuse(kind, decoded.rejects, origin, batch.now_ms, out)

        report = Report(
            feed.name, origin.partition, batch.partitions, batch.now_ms, batch.at_end_ms
        )
        report.kinds = feed.kinds
        if times:
            ts = np.concatenate(times)
            middle = (len(ts) - 1) // 2
            report.median_ts, report.max_ts = int(np.partition(ts, middle)[middle]), int(ts.max())
        rows = columns.concat(found, DECISION_SCHEMA) if found else None
        blocks.spread(out, self._topics.blocks.name, "id", rows, report)
        totals.skipped += reading.skipped
        totals.paused = self._paused
        publish_totals(self._totals, f"{feed.name}/{origin.partition}", self._topics, out)
        self._reported_ms, self._reported_end = batch.now_ms, batch.at_end_ms is not None

    def _read(self, batch: Batch) -> Reading:
        if not batch.records.values:
            return Reading([])
        try:
            reading = self._feed.read(batch.records, batch.now_ms)
        except Postponed as pause:
            if pause.reason and pause.reason != self._paused:
                logger.warning("%s is paused: %s", self._feed.topic.name, pause.reason)
                self._paused = pause.reason
            raise
        self._paused = None
        return reading

    def _rows(self, kind: str, decoded: Decoded, origin: Origin) -> pa.RecordBatch:
        return event_rows(kind, decoded, origin, self._accepted.campaigns, self._seat.secret)

    def _refuse(
        self, kind: str, rejects: list[Reject], origin: Origin, now_ms: int, out: Outbox
    ) -> None:
        letters = dead_letters(kind, origin, rejects)
        out.send(self._topics.dead_letters.name, origin.partition, letters)
        totals = self._totals.value
        totals.count(kind, "received", len(rejects))
        totals.count(kind, "invalid", len(rejects))
        totals.note("invalid", len(rejects), f"{kind}: {rejects[-1].reason}", now_ms)
