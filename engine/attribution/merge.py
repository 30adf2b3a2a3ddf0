"""Merges rows that share an id, so that the result depends only on the set of events."""

from hashlib import blake2b
from typing import NamedTuple

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from engine.attribution.decisions import (
    DECISION_SCHEMA,
    NO_IMPRESSION,
    Outcomes,
    TermsColumn,
    outcomes_column,
    outcomes_of,
    parse_terms,
)
from state import columns
from state.columns import Ints

# Of each kind, for one id. Without a limit an id such as "unknown" would grow for ever.
MAX_OUTCOMES = 1_000

_NEVER = np.iinfo(np.int64).max


class Merged(NamedTuple):
    rows: pa.RecordBatch  # one for each id
    changed: NDArray[np.bool_]  # whether it differs from what was stored
    conflicts: pa.Array  # the id of each impression that differs from another with that id
    crowded: pa.Array  # the id of each outcome beyond MAX_OUTCOMES


def merge(
    stored: pa.RecordBatch, stored_ids: Ints, arrived: pa.RecordBatch, arrived_ids: Ints, ids: int
) -> Merged:
    """Rows come with their ids as numbers below `ids`. Each number has arrived at least once."""
    rows = columns.concat([stored, arrived], DECISION_SCHEMA)
    owners = np.concatenate([stored_ids, arrived_ids])
    winners, conflicts = _choose_impressions(rows, owners, ids)
    outcomes, crowded = _distinct_outcomes(outcomes_of(rows), owners)
    merged = rows.take(winners)
    place = DECISION_SCHEMA.get_field_index("outcomes")
    merged = merged.set_column(place, "outcomes", outcomes_column(outcomes, ids))

    changed = winners >= len(stored)
    more = pc.not_equal(merged["outcomes"].take(stored_ids), stored["outcomes"])
    changed[stored_ids] |= more.to_numpy(zero_copy_only=False)
    return Merged(merged, changed, rows["id"].take(conflicts), merged["id"].take(crowded))


def _choose_impressions(rows: pa.RecordBatch, owners: Ints, ids: int) -> tuple[Ints, Ints]:
    """The row that stands for each id, and the rows that contradict it."""
    ts = rows["ts"].to_numpy()
    rank = np.where(ts == NO_IMPRESSION, _NEVER, ts)
    earliest = np.full(ids, _NEVER)
    np.minimum.at(earliest, owners, rank)
    tied = np.flatnonzero(rank == earliest[owners])
    winners = np.full(ids, _NEVER)
    np.minimum.at(winners, owners[tied], tied)

    losing = ts != NO_IMPRESSION
    losing[winners] = False
    rivals = np.flatnonzero(losing)
    if not len(rivals):
        return winners, rivals
    holders = winners[owners[rivals]]
    conflicts = rivals[_differ(rows, rivals, holders)]
    contested = conflicts[ts[conflicts] == earliest[owners[conflicts]]]
    if len(contested):
        entrants = np.union1d(contested, winners[owners[contested]])
        hashes = map(content_hash, rows.take(entrants).to_pylist())
        for _, row in sorted(zip(hashes, entrants.tolist(), strict=True), reverse=True):
            winners[owners[row]] = row
    return winners, conflicts


def _differ(rows: pa.RecordBatch, rivals: Ints, holders: Ints) -> NDArray[np.bool_]:
    def unequal(column: pa.Array) -> NDArray[np.bool_]:
        plain = column.indices if isinstance(column, pa.DictionaryArray) else column
        return pc.not_equal(plain.take(rivals), plain.take(holders)).to_numpy(zero_copy_only=False)

    plainly = unequal(TermsColumn(rows).campaigns())
    for name in ("ts", "arm", "slice", "group"):
        plainly |= unequal(rows[name])
    # A copy sent again after its campaign changed has another cell, yet is the same event.
    return plainly | ~unequal(rows["terms"]) & (unequal(rows["cell"]) | unequal(rows["detail"]))


def content_hash(row: dict[str, object]) -> bytes:
    """Settles which of two impressions with the same id and time counts."""
    campaign = parse_terms(str(row["terms"])).campaign
    content = orjson.dumps([campaign, row["arm"], row["slice"], row["group"], row["cell"]])
    return blake2b(content).digest() + blake2b(row["detail"]).digest()  # type: ignore[arg-type]


def _distinct_outcomes(outcomes: Outcomes, owners: Ints) -> tuple[Outcomes, Ints]:
    """The first copy of each, by owner, kind and time; and the owners of those over the limit."""
    items, owner = outcomes.items, owners[outcomes.owners]
    order = np.lexsort((items["value_micros"], items["ts"], items["key"], items["kind"], owner))
    items, owner = items[order], owner[order]
    run = owner * 2 + items["kind"]
    first = np.ones(len(items), bool)
    first[1:] = (run[1:] != run[:-1]) | (items["key"][1:] != items["key"][:-1])
    items, owner, run = items[first], owner[first], run[first]

    order = np.lexsort((items["ts"], run))
    items, owner = items[order], owner[order]
    kept = np.arange(len(run)) - np.searchsorted(run, run) < MAX_OUTCOMES
    return Outcomes(items[kept], owner[kept]), owner[~kept]
