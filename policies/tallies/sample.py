"""A bounded sample of tally rows with their whole contexts, for the models that need rows.

Impressions, clicks and conversions are sampled apart, and so is the explore slice, so outcomes and
uniform decisions stay plentiful. A row's fate is a hash of its arm, cell and minute against a bar
that only falls: a correction always meets the row that it corrects, in any order.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from hashlib import blake2b

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from policies.arrays import Flags, Floats, Ints
from policies.settings import DAY_MS

SHOWN, CLICKED, CONVERTED = range(3)
ROOM = (60_000, 20_000, 20_000)
"""Rows of each kind: in the explore slice, and as many again outside it."""

_RECENCY_MS = 14 * DAY_MS
"""Once there is no room for all, a row that is this much newer is e times as likely to stay."""
_TEXTS = ("arm", "cell", "group")
_SCHEMA = pa.schema(
    [
        *((name, pa.large_string()) for name in _TEXTS),
        ("cohort_ms", pa.int64()),
        ("key", pa.uint64()),  # its lowest three bits are the stratum: 3 × explored + the kind
        ("count", pa.int64()),
        ("micros", pa.int64()),  # the cost of impressions, or the value of conversions
    ]
)
_STRATUM_BITS = np.uint64(7)

Hashes = NDArray[np.uint64]


@dataclass(frozen=True, eq=False)
class Sample:
    since_ms: int
    """It covers the cohorts from here on."""
    rows: pa.Table
    bars: tuple[float, ...] = (math.inf,) * 6

    @classmethod
    def starting(cls, since_ms: int) -> "Sample":
        return cls(since_ms, _SCHEMA.empty_table())

    @property
    def kinds(self) -> Ints:
        return _strata(self.rows["key"].to_numpy()) % 3

    @property
    def explored(self) -> Flags:
        return _strata(self.rows["key"].to_numpy()) >= 3

    def chances(self, kind: int) -> Floats:
        """For each row, the chance that one of this kind, of its slice and time, is kept."""
        bars = np.array(self.bars)[3 * self.explored + kind]
        return np.exp(np.minimum(bars + self.rows["cohort_ms"].to_numpy() / _RECENCY_MS, 0))

    def where(self, wanted: Flags) -> "Sample":
        return replace(self, rows=self.rows.filter(wanted))

    def of_groups(self, groups: Collection[str]) -> "Sample":
        wanted = pc.is_in(self.rows["group"], pa.array(groups, pa.large_string()))
        return self.where(wanted.to_numpy())

    def add(self, tallies: pa.Table) -> "Sample":
        """Takes rows of `TALLY_SCHEMA`, in one chunk."""
        rows = pa.concat_tables([self.rows, self._admitted(tallies)])
        keys, first, index = np.unique(
            rows["key"].to_numpy(), return_index=True, return_inverse=True
        )
        sums = np.zeros((2, len(keys)), np.int64)
        for total, name in zip(sums, ("count", "micros"), strict=True):
            np.add.at(total, index, rows[name].to_numpy())
        kept, strata, bars = sums.any(0), _strata(keys), list(self.bars)
        ranks = _ranks(keys, rows["cohort_ms"].to_numpy()[first])
        for stratum, room in enumerate(2 * ROOM):
            if len(own := ranks[kept & (strata == stratum)]) > room:
                bars[stratum] = float(np.partition(own, room)[room])
        kept &= ranks < np.array(bars)[strata]
        columns = [*rows.take(first[kept]).columns[:-2], *sums[:, kept]]
        return Sample(self.since_ms, pa.table(columns, schema=_SCHEMA), tuple(bars))

    def _admitted(self, tallies: pa.Table) -> pa.Table:
        cohort_ms, decisions, click_ms, conversion_ms, value, cost = (
            tallies[name].to_numpy()
            for name in (
                "cohort_ms",
                "decisions",
                "click_delay_ms",
                "conversion_delay_ms",
                "value_micros",
                "cost_micros",
            )
        )
        hashes = _mixed(cohort_ms.astype(np.uint64))
        for name in _TEXTS:
            hashes = _mixed(hashes ^ _hashes(tallies[name].chunk(0)))
        slices = tallies["slice"].chunk(0)
        explores = np.array([name == "explore" for name in slices.dictionary.to_pylist()])
        kinds, row = np.nonzero(
            np.stack([(decisions != 0) | (cost != 0), click_ms >= 0, conversion_ms >= 0])
            & (cohort_ms >= self.since_ms)
        )
        strata = 3 * explores[slices.indices.to_numpy()[row]] + kinds
        keys = hashes[row] & ~_STRATUM_BITS | strata.astype(np.uint64)
        wanted = _ranks(keys, cohort_ms[row]) < np.array(self.bars)[strata]
        row, count = row[wanted], decisions[row[wanted]]
        texts = (tallies[name].take(row).cast(pa.large_string()) for name in _TEXTS)
        worth = np.choose(kinds[wanted], [cost[row], 0, count * value[row]])
        return pa.table([*texts, cohort_ms[row], keys[wanted], count, worth], schema=_SCHEMA)

    def to_bytes(self) -> bytes:
        bars = [None if math.isinf(bar) else bar for bar in self.bars]
        rows = self.rows.combine_chunks().to_batches()
        body = rows[0].serialize().to_pybytes() if rows and len(rows[0]) else b""
        return orjson.dumps([self.since_ms, bars]) + b"\n" + body

    @classmethod
    def from_bytes(cls, data: bytes) -> "Sample":
        head, _, body = data.partition(b"\n")
        since_ms, bars = orjson.loads(head)
        rows = pa.Table.from_batches(
            [pa.ipc.read_record_batch(body, _SCHEMA)] if body else [], _SCHEMA
        )
        return cls(since_ms, rows, tuple(math.inf if bar is None else bar for bar in bars))


def twins(keys: Hashes) -> Hashes:
    """What an impression's row shares with the rows of its outcomes."""
    return (keys >> np.uint64(3)) * np.uint64(2) + (_strata(keys) >= 3)


def _strata(keys: Hashes) -> Ints:
    return (keys & _STRATUM_BITS).astype(np.int64)


def _ranks(keys: Hashes, cohort_ms: Ints) -> Floats:
    return np.log(((keys >> np.uint64(12)) + 0.5) / 2.0**52) - cohort_ms / _RECENCY_MS


def _hashes(labels: pa.DictionaryArray) -> Hashes:
    texts = labels.dictionary.cast(pa.binary()).to_pylist()
    digests = b"".join([blake2b(text, digest_size=8).digest() for text in texts])
    return np.frombuffer(digests, "<u8")[labels.indices.to_numpy()]


def _mixed(hashes: Hashes) -> Hashes:
    hashes = (hashes ^ (hashes >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    hashes = (hashes ^ (hashes >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return hashes ^ (hashes >> np.uint64(31))
