"""Adds signed tally rows to a summary."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from policies.arrays import Ints, sum_by
from policies.settings import MINUTE_MS
from policies.tallies import grids, limits
from policies.tallies.ledger import Axis, Ledger
from policies.tallies.summary import (
    CLICK_CONVERSIONS,
    CLICKS,
    COST_HIGH,
    IMPRESSIONS,
    LOW_BITS,
    SLICES,
    Summary,
)

_TEXT = pa.dictionary(pa.int32(), pa.string())

TALLY_SCHEMA = pa.schema(
    [
        ("arm", _TEXT),
        ("cell", _TEXT),  # a JSON object of the declared context fields, with sorted keys
        ("slice", _TEXT),
        ("group", _TEXT),
        ("cohort_ms", pa.int64()),  # the impression's time, floored to the minute
        ("click_delay_ms", pa.int64()),  # -1 without a click
        ("conversion_delay_ms", pa.int64()),  # from the impression; -1 without a conversion
        ("value_micros", pa.int64()),  # of each decision
        ("decisions", pa.int64()),  # how many more, or fewer, are in this state
        ("cost_micros", pa.int64()),  # the signed sum over them; it counts even if they sum to 0
    ]
)

_COLUMNS = {Axis.CELL: "cell", Axis.ARM: "arm", Axis.GROUP: "group"}
_ROOM = {
    Axis.CELL: limits.MAX_FIELD_VALUES,
    Axis.ARM: limits.MAX_UNAPPLIED_ARMS,
    Axis.GROUP: limits.MAX_GROUPS,
}


@dataclass(frozen=True)
class _Labels:
    """A dictionary column. Only the entries that its rows use become Python strings."""

    codes: Ints
    used: Ints
    names: list[str]
    impressions: list[float]

    @classmethod
    def of(cls, column: pa.ChunkedArray, decisions: Ints) -> "_Labels":
        array = column.chunk(0)
        codes = array.indices.to_numpy().astype(np.intp)
        used = np.flatnonzero(np.bincount(codes))
        impressions = sum_by(codes, decisions, 0)[used].tolist()
        return cls(codes, used, array.dictionary.take(used).to_pylist(), impressions)

    def per_row(self, per_name: Ints) -> Ints:
        by_code = np.zeros(self.used[-1] + 1, np.int64)
        by_code[self.used] = per_name
        return by_code[self.codes]


def add_rows(summary: Summary, rows: pa.Table, now_ms: int, arms: Collection[str]) -> Summary:
    if not len(rows):
        return _carried(summary.relabelled(max(now_ms, summary.now_ms), summary.names, {}))
    rows = rows.combine_chunks()
    decisions = rows["decisions"].to_numpy()
    # The clock waits for the slowest feed, and the size of the tallies must not.
    now_ms = max(now_ms, summary.now_ms, int(rows["cohort_ms"].to_numpy().max()))
    crowded = set(summary.crowded_fields)
    names, moves, keys, withdrawn = {}, {}, {}, False
    for axis, column in _COLUMNS.items():
        labels = _Labels.of(rows[column], decisions)
        renamed, fields = _fold(summary, axis, labels, arms)
        crowded |= fields
        old = [renamed.get(name, name) for name in summary.names[axis]]
        new = [renamed.get(name, name) for name in labels.names]
        # Sorted names make the result, and so every seeded fit, independent of arrival order.
        names[axis] = tuple(sorted(dict.fromkeys(old + new)))
        place = {name: index for index, name in enumerate(names[axis])}
        moves[axis] = np.array([place[name] for name in old], np.int64)
        keys[axis] = labels.per_row(axis.pack(np.array([place[name] for name in new])))
        known = set(old)
        withdrawn |= any(
            count < 0 or (count == 0 and name not in known)
            for name, count in zip(new, labels.impressions, strict=True)
        )
    summary = replace(
        summary.relabelled(now_ms, names, moves), crowded_fields=tuple(sorted(crowded))
    )
    summary = _count(summary, rows, keys[Axis.ARM] | keys[Axis.GROUP], keys[Axis.CELL])
    summary = _carried(summary)
    return summary.without_unused_names() if withdrawn else summary


def _fold(
    summary: Summary, axis: Axis, labels: _Labels, arms: Collection[str]
) -> tuple[dict[str, str], set[str]]:
    old = summary.names[axis]
    everything = {*old, *labels.names}
    if len(everything) <= _ROOM[axis] or len(everything) == len(old):
        return {}, set()
    ledger = summary.cells if axis is Axis.CELL else summary.cohorts
    seen = sum_by(ledger[axis], ledger.counts[:, IMPRESSIONS], len(old)).tolist()
    traffic: Counter[str] = Counter()
    for name, count in zip([*old, *labels.names], seen + labels.impressions, strict=True):
        traffic[name] += count
    if axis is Axis.CELL:
        return limits.fold_cells(traffic)
    return limits.fold_names(traffic, _ROOM[axis], arms if axis is Axis.ARM else ()), set()


def _count(summary: Summary, rows: pa.Table, owners: Ints, cells: Ints) -> Summary:
    decisions, cohort_ms, click_ms, conversion_ms, value = (
        rows[name].to_numpy()
        for name in (
            "decisions",
            "cohort_ms",
            "click_delay_ms",
            "conversion_delay_ms",
            "value_micros",
        )
    )
    slices = _Labels.of(rows["slice"], decisions)
    slice_of = slices.per_row(np.array([SLICES.index(name) for name in slices.names]))
    starts = summary.cohort_starts
    cohort = grids.bucket_of(cohort_ms, starts)
    periods = Axis.TIME.pack(grids.bucket_of(starts, summary.period_starts))
    cohort_keys = Axis.TIME.pack(cohort) | owners | slice_of
    period_keys = periods[cohort] | owners
    cell_keys = period_keys | cells

    # Most rows are plain impressions, so the wide sums below see only the few with an outcome.
    hit = np.flatnonzero((click_ms >= 0) | (conversion_ms >= 0))
    count, value = decisions[hit], value[hit]
    clicked, converted = click_ms[hit] >= 0, conversion_ms[hit] >= 0
    zero = np.zeros_like(count)
    outcomes = (count * clicked, count * (converted & clicked), count * (converted & ~clicked))
    halves = [count * half for half in _halves(value)]
    served = Ledger.of(cohort_keys, decisions, decisions * (cohort_ms // MINUTE_MS))
    nothing = np.zeros((len(served.keys), 3), np.int64)
    served = Ledger(served.keys, np.hstack([served.counts[:, :1], nothing, served.counts[:, 1:]]))

    clicks, conversions = hit[clicked], hit[converted]
    both = np.concatenate([clicks, conversions])
    kinds = np.concatenate([np.full(len(clicks), CLICKS), CLICK_CONVERSIONS + ~clicked[converted]])
    bins, places = grids.bin_delays(np.concatenate([click_ms[clicks], conversion_ms[conversions]]))
    delay_keys = period_keys[both] | (kinds * grids.DELAY_BINS + bins)
    octaves, sizes = grids.bin_values(value[converted])
    cost = rows["cost_micros"].to_numpy()
    if len(paid := np.flatnonzero(cost)):
        spent = Ledger.of(cohort_keys[paid], *_halves(cost[paid]))
        served += Ledger(spent.keys, np.pad(spent.counts, ((0, 0), (COST_HIGH, 0))))
        costs = summary.costs + Ledger.of(cell_keys[paid], *_halves(cost[paid]))
        summary = replace(summary, costs=costs)
    return replace(
        summary,
        cohorts=summary.cohorts
        + (served + Ledger.of(cohort_keys[hit], zero, *outcomes, zero, *halves)),
        cells=summary.cells
        + (Ledger.of(cell_keys, decisions) + Ledger.of(cell_keys[hit], zero, *outcomes)),
        delays=summary.delays + _moments(delay_keys, decisions[both], places),
        values=summary.values + _moments(cell_keys[conversions] | octaves, count[converted], sizes),
    )


def _carried(summary: Summary) -> Summary:
    """Costs come as sums, so without the carry their halves would depend on the batching."""

    def carried(ledger: Ledger) -> Ledger:
        carry, low = _halves(ledger.counts[:, -1])
        if not carry.any():
            return ledger
        counts = np.column_stack([ledger.counts[:, :-2], ledger.counts[:, -2] + carry, low])
        return Ledger(ledger.keys, counts).without_zeros()

    return replace(summary, cohorts=carried(summary.cohorts), costs=carried(summary.costs))


def _halves(micros: Ints) -> tuple[Ints, Ints]:
    return micros >> LOW_BITS, micros & ((1 << LOW_BITS) - 1)


def _moments(keys: Ints, counts: Ints, sizes: Ints) -> Ledger:
    return Ledger.of(keys, counts, counts * sizes, counts * sizes * sizes)
