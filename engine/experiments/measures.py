"""The sums that tallies lack: those weighted by propensity, and those by bucket of users."""

from collections.abc import Collection
from dataclasses import dataclass, field
from enum import IntEnum

import cramjam
import msgspec
import numpy as np
import pyarrow as pa

from policies.arrays import Floats, Ints, sum_rows_by
from policies.settings import HOUR_MS, Span
from policies.tallies.grids import bucket_of, period_starts
from policies.tallies.limits import MAX_GROUPS
from state import columns

FORMAT = 1
MAX_ARMS = 2_000
_MAX_WAITING = 32

# A row's kind. Users' rows have no arm, and bucket b is the kind USERS + b.
WEIGHED, NO_PROPENSITY, USERS = range(3)


class Sum(IntEnum):
    """W is a sum of weights, which are 1 / propensity or else 1. WW is one of their squares."""

    ROWS = 0
    W, WW = 1, 2
    CLICKS_W, CLICKS_WW = 3, 4
    CONVERSIONS_W, CONVERSIONS_WW = 5, 6
    VALUE_W, VALUE_WW = 7, 8
    VALUE_SQUARED_W, VALUE_SQUARED_WW = 9, 10
    # For the mismatch test: impressions whose candidates were read, and those that list none.
    LISTED_ROWS, LISTED_W, LISTED_WW = 11, 12, 13
    UNLISTED_ROWS, UNLISTED_W, UNLISTED_WW = 14, 15, 16
    ELIGIBLE = 17  # the listed impressions, of any arm, for which this one was a candidate
    COST_W, COST_WW = 18, 19
    COST_SQUARED_W, COST_SQUARED_WW = 20, 21
    COST_VALUE_W, COST_VALUE_WW = 22, 23


MEASURE_SCHEMA = pa.schema(
    [
        ("campaign", columns.LABEL),
        ("group", columns.LABEL),
        ("arm", columns.LABEL),
        ("kind", pa.int64()),
        ("hour", pa.int64()),  # since 1970
        ("sums", pa.list_(pa.float64(), len(Sum))),
    ]
)


@dataclass(frozen=True, eq=False)
class Sheet:
    """Summed rows. An hour stands for its whole period, and periods widen with age."""

    groups: list[str] = field(default_factory=list)
    arms: list[str] = field(default_factory=list)
    keys: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    sums: Floats = field(default_factory=lambda: np.zeros((0, len(Sum))))

    @property
    def start_ms(self) -> Ints:
        return (self.keys >> 32) * HOUR_MS

    @property
    def end_ms(self) -> Ints:
        starts = _first_hours(self.keys)
        return np.append(starts[1:], starts[-1] + 1)[bucket_of(self.keys >> 32, starts)] * HOUR_MS

    @property
    def arm(self) -> Ints:
        return self.keys >> 16 & 0xFFFF

    @property
    def group(self) -> Ints:
        return self.keys >> 8 & 0xFF

    @property
    def kind(self) -> Ints:
        return self.keys & 0xFF

    def without(self, spans: Collection[Span]) -> "Sheet":
        """Leaves out every period that one of them touches."""
        kept = np.ones(len(self.keys), bool)
        for span in spans:
            kept &= (self.end_ms <= span.from_ms) | (self.start_ms >= span.until_ms)
        return Sheet(self.groups, self.arms, self.keys[kept], self.sums[kept]) if spans else self

    def plus(self, rows: pa.RecordBatch, applied: Collection[str]) -> "Sheet":
        groups, group = _renumbered(self.groups, rows["group"], MAX_GROUPS, ())
        arms, arm = _renumbered(self.arms, rows["arm"], MAX_ARMS, applied)
        kept = (group >= 0) & (arm >= 0)
        new = rows["hour"].to_numpy() << 32 | arm << 16 | group << 8 | rows["kind"].to_numpy()
        keys = np.r_[self.keys, new[kept]]
        amounts = rows["sums"].flatten().to_numpy().reshape(-1, len(Sum))[kept]
        starts = _first_hours(keys)
        keys = starts[bucket_of(keys >> 32, starts)] << 32 | keys & 0xFFFFFFFF
        distinct, like = np.unique(keys, return_inverse=True)
        sums = sum_rows_by(like, np.concatenate([self.sums, amounts]), len(distinct))
        return Sheet(groups, arms, distinct, sums)


class Measures:
    """An immutable sum of `MEASURE_SCHEMA` rows, which a journal keeps as it does `Tallies`."""

    def __init__(
        self,
        sheet: Sheet | None = None,
        waiting: tuple[pa.Table, ...] = (),
        applied: Collection[str] = (),
    ) -> None:
        # One attribute, replaced whole: threads that race to sum it get equal results.
        self._state = sheet or Sheet(), waiting, applied

    def add(
        self,
        rows: pa.Table,
        now_ms: int,
        arms: Collection[str] = (),
        apart: Collection[Span] = (),
        sampled: bool = False,
    ) -> "Measures":
        sheet, waiting, _ = self._state
        added = Measures(sheet, (*waiting, rows), arms)
        return added if len(waiting) < _MAX_WAITING else Measures(added.sheet)

    @property
    def sheet(self) -> Sheet:
        sheet, waiting, applied = self._state
        if waiting:
            batches = [batch for table in waiting for batch in table.to_batches()]
            sheet = sheet.plus(columns.concat(batches, MEASURE_SCHEMA), applied)
            self._state = sheet, (), ()
        return sheet

    def to_bytes(self) -> bytes:
        it = self.sheet
        arrays = it.keys.astype("<i8").tobytes(), it.sums.T.astype("<f8").tobytes()
        body = msgspec.msgpack.encode([it.groups, it.arms, *arrays])
        return bytes([FORMAT]) + bytes(cramjam.zstd.compress(body, level=1))

    @classmethod
    def from_bytes(cls, data: bytes) -> "Measures":
        if data and data[0] > FORMAT:
            raise ValueError(
                f"their format, {data[0]}, is newer than {FORMAT}; upgrade Banditstream"
            )
        try:
            groups, arms, keys, sums = msgspec.msgpack.decode(cramjam.zstd.decompress(data[1:]))
        except (cramjam.DecompressionError, msgspec.DecodeError) as error:
            raise ValueError(f"they are damaged: {error}") from None
        amounts = np.frombuffer(sums, "<f8").reshape(len(Sum), -1).T
        return cls(Sheet(groups, arms, np.frombuffer(keys, "<i8"), amounts))


def _first_hours(keys: Ints) -> Ints:
    return np.unique(period_starts((int(keys.max(initial=0)) >> 32) * HOUR_MS) // HOUR_MS)


def _renumbered(
    known: list[str], labels: pa.DictionaryArray, limit: int, always: Collection[str]
) -> tuple[list[str], Ints]:
    """The names with the new ones added, and each row's place in them: -1 beyond the limit."""
    places, always = {name: place for place, name in enumerate(known)}, {"", *always}
    texts = labels.dictionary.to_pylist()
    for name in texts:
        if len(places) < (0xFFFF if name in always else limit):
            places.setdefault(name, len(places))
    return list(places), np.array([places.get(it, -1) for it in texts])[columns.codes_of(labels)]
