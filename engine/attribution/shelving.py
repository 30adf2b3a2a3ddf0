"""Rows that stay until the clock has passed their deadline, and for a while in any case."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from state import columns
from state.columns import Ints
from state.segments import Segment, SegmentStore, Share, Shelf

# A waiting row holds outcomes that are orphans if it expires.
SETTLED, WAITING = 0, 1

EXPIRED_PER_STEP = 500_000


class Shelving:
    def __init__(self, store: SegmentStore, min_stay_ms: int) -> None:
        store.restore()
        self.store = store
        self.next_expiry_ms: int | None = None  # in wall time, if the clock stands still
        self._min_stay_ms = min_stay_ms

    def put(
        self,
        rows: pa.RecordBatch,
        starts: Ints,
        lifetimes: Ints,
        now_ms: int,
        *,
        not_before: Ints | int = 0,
        waiting: np.ndarray | bool = False,
    ) -> None:
        # Rounded up by at most a sixteenth of the lifetime, so that many rows share a deadline.
        shift = np.maximum(np.frexp(lifetimes)[1] - 5, 10)
        deadlines = np.maximum((starts + lifetimes >> shift) + 1 << shift, not_before)
        shares = [
            Share(places, Shelf(key % 2, key // 2), int(starts[places].max()))
            for key, places in columns.split_by(deadlines * 2 + waiting)
        ]
        if shares:
            self.store.add(rows, shares, now_ms)

    def due(self, clock_ts: int, now_ms: int) -> Iterator[Segment]:
        """A step's worth of segments, for the caller to drop as they come."""
        room, self.next_expiry_ms = EXPIRED_PER_STEP, None
        for segment in self.store.oldest_first(clock_ts):
            ready_ms = segment.stored_ms + self._min_stay_ms
            if ready_ms <= now_ms and room > 0:
                yield segment
                room -= segment.rows + 500  # a segment has a fixed cost too
            else:
                self.next_expiry_ms = min(ready_ms, self.next_expiry_ms or ready_ms)
