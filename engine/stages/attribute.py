"""Joins outcomes to their impressions, and tells the learner what changed."""

import numpy as np
import pyarrow as pa

from engine import metrics
from engine.attribution.clock import Clock, Patience, Report
from engine.attribution.decisions import DECISION_SCHEMA, NO_IMPRESSION
from engine.attribution.exploration import exploration_records
from engine.attribution.judge import Fates, judge
from engine.attribution.merge import merge
from engine.attribution.outcomes import CLICK, outcomes_of
from engine.attribution.pending import Pending
from engine.attribution.pricing import price
from engine.attribution.tallying import signed_tallies
from engine.campaigns import DEFAULT_WINDOWS
from engine.stages import blocks
from engine.stages.accepted import Accepted
from engine.stages.messages import Advance
from engine.stages.stored import Stored
from engine.stages.totals import Totals
from engine.topics import Topics
from state import columns
from streams.stage import Batch, Outbox, Seat, Stage


class Attribute(Stage):
    def __init__(self, seat: Seat, topics: Topics, accepted: Accepted, patience: Patience) -> None:
        self._seat = seat
        self._topics = topics
        self._accepted = accepted
        self._patience = patience
        self._pending = Pending(seat.table, patience.min_stay_ms)
        self._clock = Stored(seat.table, b"clock", Clock)
        self._totals = Stored(seat.table, b"totals", Totals)
        self._now_ms = 0

    def due(self, now_ms: int, at_end: bool, hurry: bool) -> bool:
        expiry_ms = self._pending.next_expiry_ms
        # Not segment by segment: each commit has a fixed cost.
        paced = hurry or self.busy() or now_ms >= self._now_ms + 1_000
        return not self._now_ms or (expiry_ms is not None and expiry_ms <= now_ms and paced)

    def busy(self) -> bool:
        return (self._pending.next_expiry_ms or np.inf) <= self._now_ms

    def step(self, batch: Batch, out: Outbox) -> None:
        self._now_ms = batch.now_ms
        received = [blocks.unpack(value, Report) for value in batch.records.values if value]
        arrived = columns.concat([it.rows for it in received if it.rows], DECISION_SCHEMA)
        tallies = self._join(arrived, out) if len(arrived) else None

        clock, totals = self._clock.value, self._totals.value
        clock.advance([it.header for it in received if it.header], self._patience)
        self._give_up_on(self._pending.expire(clock.ts, batch.now_ms))
        if shed := self._pending.shed_overdue(clock.progress.impressions_ms):
            self._give_up_on(shed)
            totals.note("overdue", shed.total(), "", batch.now_ms)

        moved = clock.progress != totals.progress
        advance = Advance(self._seat.partition, clock.progress) if moved else None
        target = self._topics.tallies.name
        lanes = self._seat.partitions[target]
        for lane, share in enumerate(blocks.by_lane(tallies, "campaign", lanes)):
            if share or advance:
                out.send(target, lane, blocks.pack(advance, share, "lz4"))

        totals.pending = len(self._pending.store)
        totals.clock_ts, totals.progress = clock.ts, clock.progress
        self._clock.save()
        key = f"attribute/{self._seat.partition}"
        if changed := self._totals.save():
            out.send(self._topics.totals.name, 0, [(key.encode(), changed)])
        metrics.observe_totals(key, totals)

    def _join(self, arrived: pa.RecordBatch, out: Outbox) -> pa.RecordBatch | None:
        store, totals = self._pending.store, self._totals.value
        self._count_received(arrived)
        arrived = self._without_expired(arrived)
        if not len(arrived):
            return None
        ids = arrived["id"].dictionary_encode()
        found = store.find(ids.dictionary)
        merged = merge(
            found.rows, found.places, arrived, columns.codes_of(ids), len(ids.dictionary)
        )
        for name, culprits in (("conflicts", merged.conflicts), ("crowded", merged.crowded)):
            if len(culprits):
                totals.note(name, len(culprits), culprits[-1].as_py(), self._now_ms)

        merged, _ = price(merged, self._accepted.campaigns)
        replaced = merged.changed[found.places]
        before = judge(found.rows.filter(replaced))
        after = judge(merged.rows if merged.changed.all() else merged.rows.filter(merged.changed))
        not_before = np.zeros(len(merged.rows), np.int64)
        not_before[found.places] = store.deadlines(found.locations)
        store.forget(before.rows["id"], found.locations[replaced])
        self._pending.put(after, not_before[merged.changed], self._wait_ms(), self._now_ms)

        for (kind, fate), events in after.fates.items():
            totals.count(kind, fate, events - before.fates[kind, fate])
        records = exploration_records(before, after)
        out.send(self._topics.exploration.name, self._seat.partition, records)
        return signed_tallies(before, after)

    def _count_received(self, arrived: pa.RecordBatch) -> None:
        kinds = outcomes_of(arrived).items["kind"]
        clicks = int(np.count_nonzero(kinds == CLICK))
        totals = self._totals.value
        totals.count("impressions", "received", len(arrived) - len(kinds))
        totals.count("clicks", "received", clicks)
        totals.count("conversions", "received", len(kinds) - clicks)

    def _without_expired(self, arrived: pa.RecordBatch) -> pa.RecordBatch:
        """An impression older than what has expired may be a copy, so it cannot count."""
        old = self._pending.too_old(arrived)
        if not old.any():
            return arrived
        still_held = self._pending.store.find(arrived["id"].filter(old)).rows["ts"].to_numpy()
        copies = np.count_nonzero(still_held != NO_IMPRESSION)
        self._totals.value.count("impressions", "late", int(old.sum() - copies))
        return arrived.filter(~old)

    def _wait_ms(self) -> int:
        """An outcome does not say its campaign, so it waits as long as any would need."""
        windows = {DEFAULT_WINDOWS, *(it.windows for it in self._accepted.campaigns.values())}
        return max(it.impression_ms for it in windows) + max(it.lateness_ms for it in windows)

    def _give_up_on(self, waiting: Fates) -> None:
        for (kind, _), events in waiting.items():
            self._totals.value.count(kind, "waiting", -events)
            self._totals.value.count(kind, "orphan", events)
