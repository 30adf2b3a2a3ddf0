"""Attribute's side of attribution by user. It does nothing while no campaign has an advertiser."""

import pyarrow as pa

from engine.attribution.judge import Verdicts
from engine.events.check import filled
from engine.matching.notes import asks, claims, keyed_rows
from engine.matching.touches import signed_touches
from engine.stages import blocks
from engine.stages.accepted import Accepted
from engine.stages.marks import Mark, Marks
from engine.stages.stored import Stored
from engine.topics import Topics
from streams.stage import Outbox, Seat


class ByUser:
    def __init__(self, seat: Seat, topics: Topics, accepted: Accepted) -> None:
        self._seat = seat
        self._touches = topics.touches.name
        self._accepted = accepted
        self._marks = Stored(seat.table, b"by-user", Marks)

    def hand_over(self, arrived: pa.RecordBatch, out: Outbox) -> pa.RecordBatch:
        """Sends on the conversions that have no id, and returns the other rows."""
        named = filled(arrived["id"])
        if named.all():
            return arrived
        blocks.spread(out, self._touches, "id", keyed_rows(asks(arrived.filter(~named))))
        return arrived.filter(named)

    def report(self, before: Verdicts, after: Verdicts, out: Outbox) -> None:
        if any(it.advertiser for it in [*before.terms.distinct, *after.terms.distinct]):
            blocks.spread(out, self._touches, "id", signed_touches(before, after))
            blocks.spread(out, self._touches, "id", keyed_rows(claims(before, after)))

    def settled_ts(self, clock_ts: int, received: list[Mark], out: Outbox) -> int:
        """The clock, held back to what has been matched."""
        marks = self._marks.value
        for mark in received:
            marks.note(mark)
        if self._accepted.admission.advertisers:
            ours = marks.next("attribute", self._seat.partition, clock_ts)
            blocks.spread(out, self._touches, "id", None, ours)
            clock_ts = min(clock_ts, marks.reached("orders", self._seat.partitions[self._touches]))
        self._marks.save()
        return clock_ts
