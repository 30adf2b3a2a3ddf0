"""Decodes events, and routes them by id, so that users' topics need no co-partitioning."""

import numpy as np

from engine import metrics
from engine.attribution.clock import Patience, Report
from engine.events.admission import Admission
from engine.events.dead_letters import dead_letter
from engine.events.decode import decode
from engine.events.parse import Reject
from engine.events.rows import Origin, click_rows, conversion_rows, impression_rows
from engine.stages import blocks
from engine.stages.accepted import Accepted
from engine.stages.stored import Stored
from engine.stages.totals import Totals
from engine.topics import Topics
from streams.stage import Batch, Outbox, Seat, Stage


class Ingest(Stage):
    def __init__(
        self, seat: Seat, kind: str, topics: Topics, accepted: Accepted, patience: Patience
    ) -> None:
        self._seat = seat
        self._kind = kind
        self._topics = topics
        self._accepted = accepted
        self._heartbeat_ms = patience.heartbeat_ms
        self._totals = Stored(seat.table, b"totals", Totals)
        self._reported_ms = 0
        self._reported_end = False

    def due(self, now_ms: int, at_end: bool, hurry: bool) -> bool:
        silent = now_ms >= self._reported_ms + self._heartbeat_ms
        return at_end and (silent or not self._reported_end)

    def busy(self) -> bool:
        return not self._reported_ms

    def step(self, batch: Batch, out: Outbox) -> None:
        decoded = decode(self._kind, batch.records.values, batch.now_ms)
        if self._kind == "conversions":
            decoded = Admission(self._accepted.campaigns.values()).admit(decoded)
        report = Report(
            self._kind, self._seat.partition, batch.partitions, batch.now_ms, batch.at_end_ms
        )
        rows = None
        if decoded:
            if self._kind == "impressions":
                rows = impression_rows(decoded, self._accepted.campaigns, self._seat.secret)
            elif self._kind == "clicks":
                rows = click_rows(decoded)
            else:
                topic = self._topics.events[self._kind].name
                origin = Origin(topic, self._seat.partition, batch.records.offsets())
                rows = conversion_rows(decoded, origin, self._seat.secret)
            ts = decoded.columns["ts"].to_numpy()
            middle = (len(ts) - 1) // 2
            report.median_ts, report.max_ts = int(np.partition(ts, middle)[middle]), int(ts.max())
        target = self._topics.blocks.name
        for lane, share in enumerate(blocks.by_lane(rows, "id", self._seat.partitions[target])):
            out.send(target, lane, blocks.pack(report, share))
        if decoded.rejects:
            self._refuse(decoded.rejects, batch, out)
        self._reported_ms, self._reported_end = batch.now_ms, batch.at_end_ms is not None

    def _refuse(self, rejects: list[Reject], batch: Batch, out: Outbox) -> None:
        topic, partition = self._topics.events[self._kind].name, self._seat.partition
        offsets, values = batch.records.offsets(), batch.records.values
        letters = (
            dead_letter(topic, partition, offsets[at], values[at], why) for at, why in rejects
        )
        out.send(self._topics.dead_letters.name, partition, letters)
        totals = self._totals.value
        totals.count(self._kind, "received", len(rejects))
        totals.count(self._kind, "invalid", len(rejects))
        totals.note("invalid", len(rejects), f"{self._kind}: {rejects[-1].reason}", batch.now_ms)
        key = f"{self._kind}/{partition}"
        out.send(self._topics.totals.name, 0, [(key.encode(), self._totals.save())])
        metrics.observe_totals(key, totals)
