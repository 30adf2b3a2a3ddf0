"""Tallies that are cheap to add to."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import pyarrow as pa

from policies.settings import Span
from policies.tallies.packing import pack, unpack
from policies.tallies.rows import TALLY_SCHEMA, add_rows
from policies.tallies.sample import Sample
from policies.tallies.summary import ArmTotals, Summary

# Summing has a fixed cost, so rows wait until they are read or there are enough of them.
_MAX_WAITING_ROWS = 100_000
_MAX_WAITING_TABLES = 32


@dataclass(frozen=True)
class _Waiting:
    earlier: "Tallies"
    rows: pa.Table
    now_ms: int
    arms: Collection[str]
    apart: Collection[Span]
    sampled: bool


class Tallies:
    """An immutable sum of `TALLY_SCHEMA` rows, which any thread may read.

    Within the limits on cells, arms and groups, it depends only on the set of rows and the latest
    time, not on their order or batching.
    """

    def __init__(self, state: Summary | _Waiting | None = None) -> None:
        # One attribute, replaced whole: threads that race to sum it get equal results.
        self._state = state or Summary()

    def add(
        self,
        rows: pa.Table,
        now_ms: int,
        arms: Collection[str] = (),
        apart: Collection[Span] = (),
        sampled: bool = False,
    ) -> "Tallies":
        """These tallies plus `rows`, coarsened for event time `now_ms`.

        `arms` are the applied arms, which no flood of unknown ones may push out. The spans
        `apart` are merged no further with the times around them, so they can be excluded.
        `sampled` starts a sample of the rows, which is kept up from then on.
        """
        added = Tallies(_Waiting(self, rows, now_ms, arms, apart, sampled))
        _, waiting = added._unwind()
        size = sum(len(batch.rows) for batch in waiting)
        if size >= _MAX_WAITING_ROWS or len(waiting) >= _MAX_WAITING_TABLES:
            return Tallies(added.summary)
        return added

    @property
    def summary(self) -> Summary:
        summary, waiting = self._unwind()
        if waiting:
            rows = pa.concat_tables(batch.rows.select(TALLY_SCHEMA.names) for batch in waiting)
            now_ms = max(batch.now_ms for batch in waiting)
            summary, sample = summary.fenced(waiting[0].apart), summary.sample
            if sample is None and waiting[0].sampled:
                # Whole cohorts only, or their late outcomes would come with no impressions.
                sample = Sample.starting(summary.now_ms + 1 if len(summary.cohorts.keys) else 0)
            if sample is not None:
                rows = rows.combine_chunks()
                summary = replace(summary, sample=sample.add(rows) if len(rows) else sample)
            self._state = summary = add_rows(summary, rows, now_ms, waiting[0].arms)
        return summary

    def totals(self, slice_name: str | None = None) -> dict[str, ArmTotals]:
        """Exact lifetime totals of each arm. Arms beyond the limit share the empty name."""
        return self.summary.totals(slice_name)

    def to_bytes(self) -> bytes:
        return pack(self.summary)

    @classmethod
    def from_bytes(cls, data: bytes) -> "Tallies":
        return cls(unpack(data))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tallies) and self.to_bytes() == other.to_bytes()

    def _unwind(self) -> tuple[Summary, list[_Waiting]]:
        """The latest summary, and the batches since, newest first."""
        state, waiting = self._state, []
        while isinstance(state, _Waiting):
            waiting.append(state)
            state = state.earlier._state
        return state, waiting
