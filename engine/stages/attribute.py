"""Joins outcomes to their impressions, and tells the learner what changed."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from engine.attribution.clock import Clock, Patience, Report
from engine.attribution.decisions import DECISION_SCHEMA, NO_IMPRESSION
from engine.attribution.exploration import archive_records, exploration_records
from engine.attribution.judge import Fates, judge
from engine.attribution.merge import Merged, merge
from engine.attribution.outcomes import BY_ID, CLICK, outcomes_of
from engine.attribution.pending import Pending
from engine.attribution.pricing import price
from engine.attribution.refusals import refusals
from engine.attribution.tallying import signed_tallies
from engine.experiments.measuring import signed_measures
from engine.sources.feeds import Feed
from engine.stages import blocks
from engine.stages.accepted import Accepted
from engine.stages.by_user import ByUser
from engine.stages.expiring import Expiring
from engine.stages.marks import Mark
from engine.stages.messages import Advance
from engine.stages.stored import Stored
from engine.stages.totalling import publish_totals
from engine.stages.totals import Totals
from engine.topics import Topics
from state import columns
from streams.stage import Batch, Outbox, Seat


class Attribute(Expiring):
    def __init__(
        self,
        seat: Seat,
        topics: Topics,
        accepted: Accepted,
        patience: Patience,
        sources: Sequence[Feed] = (),
    ) -> None:
        self._seat = seat
        self._topics = topics
        self._accepted = accepted
        self._patience = patience
        self._sources = sources
        self._pending = Pending(seat.table, patience.min_stay_ms)
        self._shelvings = [self._pending.shelving]
        self._by_user = ByUser(seat, topics, accepted)
        self._clock = Stored(seat.table, b"clock", Clock)
        self._totals = Stored(seat.table, b"totals", Totals)

    def step(self, batch: Batch, out: Outbox) -> None:
        self._now_ms = batch.now_ms
        values = filter(None, batch.records.values)
        received = [blocks.unpack(value, Report | Mark) for value in values]  # type: ignore[arg-type]
        arrived = columns.concat([it.rows for it in received if it.rows], DECISION_SCHEMA)
        tallies = self._join(arrived, out) if len(arrived) else None

        clock, totals = self._clock.value, self._totals.value
        headers: list[object] = [block.header for block in received]
        reports = [header for header in headers if isinstance(header, Report)]
        marks = [header for header in headers if isinstance(header, Mark)]
        clock.advance(reports, self._patience, {it.name: it.kinds for it in self._sources})
        settled_ts = self._by_user.settled_ts(clock.ts, marks, out)
        self._give_up_on(self._pending.expire(settled_ts, batch.now_ms))
        if shed := self._pending.shed_overdue(clock.progress.impressions_ms):
            self._give_up_on(shed)
            totals.note("overdue", shed.total(), "", batch.now_ms)

        moved = clock.progress != totals.progress
        advance = Advance(self._seat.partition, clock.progress) if moved else None
        blocks.spread(out, self._topics.tallies.name, "campaign", tallies, advance)

        totals.pending = len(self._pending.store)
        totals.clock_ts, totals.progress = clock.ts, clock.progress
        self._clock.save()
        publish_totals(self._totals, f"attribute/{self._seat.partition}", self._topics, out)

    def _join(self, arrived: pa.RecordBatch, out: Outbox) -> pa.RecordBatch | None:
        store, totals = self._pending.store, self._totals.value
        self._count_received(arrived)
        arrived = self._without_expired(self._by_user.hand_over(arrived, out))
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

        merged = self._priced(merged, out)
        replaced = merged.changed[found.places]
        before = judge(found.rows.filter(replaced))
        after = judge(merged.rows if merged.changed.all() else merged.rows.filter(merged.changed))
        not_before = np.zeros(len(merged.rows), np.int64)
        not_before[found.places] = store.deadlines(found.locations)
        store.forget(before.rows["id"], found.locations[replaced])
        self._pending.put(after, not_before[merged.changed], self._accepted.waits, self._now_ms)

        for (kind, fate), events in after.fates.items():
            totals.count(kind, fate, events - before.fates[kind, fate])
        records = exploration_records(before, after)
        out.send(self._topics.exploration.name, self._seat.partition, records)
        if archived := archive_records(before, after):
            out.send(self._topics.archive.name, self._seat.partition, archived)
        known = np.zeros(len(merged.rows), bool)
        known[found.places] = found.rows["ts"].to_numpy() != NO_IMPRESSION
        measures = signed_measures(before, after, known[merged.changed])
        blocks.spread(out, self._topics.tallies.name, "campaign", measures)
        self._by_user.report(before, after, out)
        return signed_tallies(before, after)

    def _priced(self, merged: Merged, out: Outbox) -> Merged:
        merged, refused = price(merged, self._accepted.campaigns)
        if len(refused.owners):
            topics = [self._topics.events["conversions"], *(it.topic for it in self._sources)]
            letters = list(refusals(merged.rows, refused, [it.name for it in topics]))
            out.send(self._topics.dead_letters.name, 0, (it.record for it in letters))
            example = f"conversions: {letters[-1].reason}"
            self._totals.value.note("invalid", len(letters), example, self._now_ms)
        return merged

    def _count_received(self, arrived: pa.RecordBatch) -> None:
        items = outcomes_of(arrived).items
        # Those that come back by user were counted on their way out.
        kinds = items["kind"][items["way"] == BY_ID]
        clicks = int(np.count_nonzero(kinds == CLICK))
        totals = self._totals.value
        totals.count("impressions", "received", int(np.count_nonzero(arrived["ts"].to_numpy())))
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

    def _give_up_on(self, waiting: Fates) -> None:
        for (kind, _), events in waiting.items():
            self._totals.value.count(kind, "waiting", -events)
            self._totals.value.count(kind, "orphan", events)
