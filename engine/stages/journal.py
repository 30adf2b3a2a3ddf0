"""A learn partition's tallies, stored as a journal of changes and an occasional snapshot."""

import struct
from collections.abc import Mapping
from typing import Generic

import numpy as np
import pyarrow as pa

from engine.campaigns import Campaign
from engine.stages import blocks
from engine.stages.snapshots import Head, Snapshots, Sums
from state import columns
from state.table import Table

# In one partition. Events of further campaigns that are not applied are counted under OTHERS.
MAX_UNAPPLIED = 1_000
OTHERS = "(other campaigns {})"

# The journal is folded away once it outgrows both this and the snapshots, or has many entries.
JOURNAL_BYTES = 16 << 20
JOURNAL_ENTRIES = 500
SNAPSHOT_BYTES_PER_STEP = 8 << 20

# Up to this many labels, it is quicker for each campaign's rows to keep those of all the others.
SHARED_LABELS = 500

_NUMBER = struct.Struct(">Q")


class Journal(Generic[Sums]):
    def __init__(
        self,
        table: Table,
        partition: int,
        campaigns: Mapping[str, Campaign],
        kind: type[Sums],
        prefix: bytes = b"",
    ) -> None:
        self.others = OTHERS.format(partition)
        self._table = table
        self._entry = prefix + b"j"
        self._campaigns = campaigns
        self._kind: type[Sums] = kind
        self._snapshots: Snapshots[Sums] = Snapshots(table, prefix + b"s", kind)
        self.tallies: dict[str, Sums] = {
            name: self._snapshots.load(name) for name in self._snapshots.heads
        }
        self._last = max((head.through for head in self._snapshots.heads.values()), default=0)
        self._sizes: dict[int, int] = {}
        self._unsaved: set[str] = set()
        self._to_save: list[str] = []
        self._saving_through = 0
        for key, block in table.scan(self._entry):
            (number,) = _NUMBER.unpack(key)
            self._sizes[number], self._last = len(block), max(self._last, number)
            self._fold(blocks.unpack(block, int).rows, number)

    def add(self, rows: pa.RecordBatch) -> set[str]:
        """Returns the campaigns that changed."""
        rows = self._within_limit(rows)
        for _, block in blocks.pack(None, rows):
            assert block
            self._last += 1
            self._sizes[self._last] = len(block)
            self._table.put(self._entry + _NUMBER.pack(self._last), block)
        return self._fold(rows, self._last)

    def forget(self, name: str) -> None:
        self.tallies[name] = self._kind()
        self._snapshots.save(name, self.tallies[name].to_bytes(), self._last)

    def compact(self) -> None:
        """Saves a few snapshots, and drops the journal once they cover it."""
        if not self._saving_through and self._is_long():
            self._to_save, self._saving_through = sorted(self._unsaved), self._last
        room = SNAPSHOT_BYTES_PER_STEP
        while self._to_save and room > 0:
            name = self._to_save.pop()
            data = self.tallies[name].to_bytes()
            self._snapshots.save(name, data, self._last)
            self._unsaved.discard(name)
            room -= len(data)
        if self._saving_through and not self._to_save:
            for number in [number for number in self._sizes if number <= self._saving_through]:
                self._table.delete(self._entry + _NUMBER.pack(number))
                del self._sizes[number]
            self._saving_through = 0

    def _is_long(self) -> bool:
        saved = sum(head.size for head in self._snapshots.heads.values())
        many = len(self._sizes) > max(JOURNAL_ENTRIES, saved // 10_000)
        return many or sum(self._sizes.values()) > max(JOURNAL_BYTES, saved)

    def _within_limit(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        names = rows["campaign"].dictionary.to_pylist()
        new = [name for name in names if name not in self.tallies and name not in self._campaigns]
        if not new:
            return rows
        room = max(MAX_UNAPPLIED - len(self.tallies.keys() - self._campaigns.keys()), 0)
        beyond = set(new[room:])
        renamed = pa.array(
            [self.others if name in beyond else name for name in names]
        ).dictionary_encode()
        codes = columns.codes_of(renamed)[columns.codes_of(rows["campaign"])]
        return rows.set_column(0, "campaign", columns.labels(codes, renamed.dictionary))

    def _fold(self, rows: pa.RecordBatch, number: int) -> set[str]:
        names = rows["campaign"].dictionary.to_pylist()
        codes = columns.codes_of(rows["campaign"])
        groups = columns.split_by(codes.astype(np.min_scalar_type(len(names))))
        ordered = rows.take(np.concatenate([places for _, places in groups]))
        crowded = any(
            len(it.dictionary) > SHARED_LABELS
            for it in ordered.columns[1:]
            if it.type == columns.LABEL
        )
        changed, start = set(), 0
        for code, places in groups:
            name, share = names[code], ordered.slice(start, len(places))
            start += len(places)
            if number > self._snapshots.heads.get(name, Head()).through:
                table = pa.Table.from_batches([columns.trim(share) if crowded else share])
                applied = self._campaigns.get(name)
                arms, apart = (applied.arm_names, applied.excluded_spans) if applied else ((), ())
                sampled = bool(applied and applied.sampled)
                sums = self.tallies.get(name) or self._kind()
                self.tallies[name] = sums.add(table, 0, arms, apart, sampled)
                changed.add(name)
        self._unsaved |= changed
        return changed
