"""The decisions whose windows may still be open: when each is due, and what expiry leaves."""

import struct
from collections import Counter

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from engine.attribution.decisions import DECISION_SCHEMA, NO_IMPRESSION, TermsColumn
from engine.attribution.judge import NONE, Fates, Verdicts, judge
from engine.attribution.shelving import WAITING, Shelving
from engine.attribution.waits import Waits
from engine.events.kinds import SKEW_MS
from state.columns import Ints
from state.segments import Segment, SegmentStore
from state.table import Table

# Outcomes whose impression should have come by now, in one partition.
MAX_OVERDUE = 5_000_000
# Campaigns whose expiry is remembered by name. The rest share one mark.
MAX_MARKS = 50_000

_MARK = b"m"
_TS = struct.Struct(">q")


class Pending:
    def __init__(self, table: Table, min_stay_ms: int) -> None:
        self.shelving = Shelving(SegmentStore(table, DECISION_SCHEMA), min_stay_ms)
        self.store = self.shelving.store
        self._table = table
        # The newest impression of each campaign that has expired. Copies of it cannot be told.
        self._marks = {key.decode(): _TS.unpack(ts)[0] for key, ts in table.scan(_MARK)}

    def too_old(self, rows: pa.RecordBatch) -> NDArray[np.bool_]:
        if not self._marks:
            return np.zeros(len(rows), bool)
        terms, ts = TermsColumn(rows), rows["ts"].to_numpy()
        shared = self._marks.get("", 0)
        marks = np.array([self._marks.get(it.campaign, shared) for it in terms.distinct])
        return (ts != NO_IMPRESSION) & (ts <= marks[terms.codes])

    def put(self, verdicts: Verdicts, not_before: Ints, waits: Waits, now_ms: int) -> None:
        terms = verdicts.terms
        seen = np.maximum(terms.impression_ms, terms.view_ms)
        spans = np.stack([seen, np.maximum(seen, terms.conversion_ms)]) + terms.lateness_ms
        waiting = verdicts.ts == NO_IMPRESSION
        clicked = (verdicts.click_ts != NONE).view(np.int8)
        lifetimes = np.where(waiting, waits.impression_ms, spans[clicked, terms.codes])
        revisable = verdicts.conversions.owners[~waiting[verdicts.conversions.owners]]
        refund_spans = np.maximum(seen, terms.refund_ms) + terms.lateness_ms
        # Its credit can move to another campaign, and must be here to be taken back.
        shared = np.array([bool(it.advertiser) for it in terms.distinct], bool)
        refund_spans[shared] = np.maximum(refund_spans[shared], waits.revision_ms)
        lifetimes[revisable] = refund_spans[terms.codes[revisable]]
        starts = np.where(waiting, verdicts.last_outcome_ts, verdicts.ts)
        self.shelving.put(
            verdicts.rows, starts, lifetimes, now_ms, not_before=not_before, waiting=waiting
        )

    def expire(self, clock_ts: int, now_ms: int) -> Fates:
        """Drops what is due, and returns the outcomes that were still waiting."""
        return sum(map(self._drop, self.shelving.due(clock_ts, now_ms)), Counter())

    def shed_overdue(self, impressions_ts: int) -> Fates:
        """Gives up on the oldest outcomes that the impression feed has passed, beyond the limit."""
        orphans: Fates = Counter()
        if self.store.live_by_kind[WAITING] <= MAX_OVERDUE:
            return orphans
        waiting = [it for it in self.store.oldest_first() if it.shelf.kind == WAITING]
        overdue = {it.first_page for it in waiting if it.newest_ms + SKEW_MS < impressions_ts}
        excess = sum(self.store.live_rows(it) for it in waiting if it.first_page in overdue)
        for segment in waiting:
            if excess <= MAX_OVERDUE or segment.first_page not in overdue:
                break
            excess -= self.store.live_rows(segment)
            orphans += self._drop(segment)
        return orphans

    def _drop(self, segment: Segment) -> Fates:
        if segment.shelf.kind == WAITING:
            return judge(self.store.drop(segment)).fates
        rows = self.store.drop(segment, ["id", "ts", "terms"])
        terms = TermsColumn(rows)
        newest = np.zeros(len(terms.distinct), np.int64)
        np.maximum.at(newest, terms.codes, rows["ts"].to_numpy())
        for it, ts in zip(terms.distinct, newest.tolist(), strict=True):
            name = it.campaign if it.campaign in self._marks or len(self._marks) < MAX_MARKS else ""
            if ts > self._marks.get(name, 0):
                self._marks[name] = ts
                self._table.put(_MARK + name.encode(), _TS.pack(ts))
        return Counter()
