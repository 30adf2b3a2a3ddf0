"""Merges rows that share an id, so that the result depends only on the set of events."""

from hashlib import blake2b
from typing import NamedTuple

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from engine.attribution import outcomes as states
from engine.attribution.decisions import DECISION_SCHEMA, NO_IMPRESSION, TermsColumn, parse_terms
from engine.attribution.outcomes import Outcomes, first_copies, outcomes_of, with_outcomes
from state import columns
from state.columns import Ints
from state.hashing import group_by_key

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
    outcomes = _last_word_by_user(outcomes_of(rows), owners)
    outcomes, crowded = _within_limit(first_copies(outcomes))
    changed = winners >= len(stored)
    # Another impression may mean another campaign, and so other prices.
    outcomes.items["standing"][changed[outcomes.owners]] = states.UNPRICED
    merged = with_outcomes(rows.take(winners), outcomes)

    # A withdrawal of what has expired leaves nothing to store.
    changed &= (merged["ts"].to_numpy() != NO_IMPRESSION) | (
        pc.binary_length(merged["outcomes"]).to_numpy() > 0
    )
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
    for name in ("ts", "arm", "slice", "group", "user", "cost_micros"):
        plainly |= unequal(rows[name])
    # A copy sent again after its campaign changed has another cell, yet is the same event.
    return plainly | ~unequal(rows["terms"]) & (unequal(rows["cell"]) | unequal(rows["detail"]))


def content_hash(row: dict[str, object]) -> bytes:
    """Settles which of two impressions with the same id and time counts."""
    campaign = parse_terms(str(row["terms"])).campaign
    content = orjson.dumps([campaign, row["arm"], row["slice"], row["group"], row["cell"]])
    rest = repr([row["cost_micros"], row["user"], row["detail"]]).encode()
    return blake2b(content).digest() + blake2b(rest).digest()


def _last_word_by_user(outcomes: Outcomes, owners: Ints) -> Outcomes:
    """Each row that comes by user holds all revisions of an order, and replaces earlier ones."""
    items, rows = outcomes
    kept = items["way"] != states.WITHDRAWN
    routed = np.flatnonzero(items["way"] != states.BY_ID)
    firsts, orders = group_by_key(np.stack([owners[rows[routed]], items["key"][routed]]))
    last_rows = np.zeros(len(firsts), np.int64)
    np.maximum.at(last_rows, orders, rows[routed])
    kept[routed] &= rows[routed] == last_rows[orders]
    return Outcomes(items, owners[rows]).pick(kept)


def _within_limit(outcomes: Outcomes) -> tuple[Outcomes, Ints]:
    """The earliest of each owner and kind, and the owners of the rest."""
    runs = outcomes.owners * 2 + outcomes.items["kind"]
    beyond = np.arange(len(runs)) - np.searchsorted(runs, runs) >= MAX_OUTCOMES
    if not beyond.any():
        return outcomes, outcomes.owners[:0]
    kept = np.ones(len(runs), bool)
    kept[np.lexsort((outcomes.items["ts"], runs))[beyond]] = False
    return outcomes.pick(kept), outcomes.owners[~kept]
