"""The tallies that campaigns learn from once they have been reset. Lifetime tallies stay whole."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from engine.campaigns import Campaign
from engine.stages.journal import Journal
from engine.stages.stored import Stored
from policies.tallies import Tallies
from state import columns
from state.table import Table

_NEVER = np.iinfo(np.int64).max


class Resets:
    def __init__(self, table: Table, partition: int, campaigns: Mapping[str, Campaign]) -> None:
        self.journal = Journal(table, partition, campaigns, Tallies, b"r")
        # For each campaign: the reset that was last obeyed, and the first cohort that counts.
        self._starts = Stored(table, b"afresh", dict[str, tuple[int, int]])

    def obey(self, name: str, reset_ms: int | None, lifetime: Tallies | None) -> bool:
        """True if this reset is new."""
        if reset_ms is None or self._starts.value.get(name, (None, 0))[0] == reset_ms:
            return False
        # Whole cohorts are left out, or their late outcomes would count with no impressions. A
        # backfill is behind the wall clock, so it starts again from where it has got to.
        counted_ms = lifetime.summary.now_ms if lifetime else 0
        self._starts.value[name] = reset_ms, min(reset_ms, counted_ms + 1)
        self._starts.save()
        self.journal.forget(name)
        return True

    def add(self, rows: pa.RecordBatch) -> None:
        if not (starts := self._starts.value):
            return
        names = rows["campaign"].dictionary.to_pylist()
        firsts = np.array([starts[name][1] if name in starts else _NEVER for name in names])
        fresh = rows["cohort_ms"].to_numpy() >= firsts[columns.codes_of(rows["campaign"])]
        if fresh.any():
            self.journal.add(columns.trim(rows.filter(fresh)))
