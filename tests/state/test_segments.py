import random

import numpy as np
import pyarrow as pa
import pytest

from state import segments
from state.columns import LABEL
from state.errors import StateError
from state.hashing import group_by_key, hash_texts
from state.index import HashIndex
from state.segments import SegmentStore, Share, Shelf
from state.table import Table

SCHEMA = pa.schema([("id", pa.string()), ("n", pa.int64()), ("tag", LABEL), ("blob", pa.binary())])


def test_the_hash_of_an_id_never_changes():
    assert hash_texts(pa.array(["", "req-1", "é", "a longer id, of several words"])).tolist() == [
        16294208416658607535,
        206861209711643078,
        6764256505181634929,
        11158094424126489143,
    ]


def test_sums_by_key_equal_a_plain_count():
    keys = np.random.default_rng(0).integers(-2, 3, (3, 5_000))
    firsts, groups = group_by_key(keys)
    sums = np.bincount(groups)
    distinct, counts = np.unique(keys, axis=1, return_counts=True)
    found = dict(zip(map(tuple, keys.T[firsts]), sums, strict=True))
    assert found == dict(zip(map(tuple, distinct.T), counts, strict=True))


def test_the_index_agrees_with_a_set_as_it_grows_wraps_and_shrinks():
    dice, index, held = np.random.default_rng(1), HashIndex(), set()
    # Few tags, some at the very end of the table, so that runs are long and wrap around.
    pool = np.concatenate([dice.integers(1, 2**32, 900), 2**32 - np.arange(1, 30)]).astype(
        np.uint32
    )
    for step in range(30):
        if step < 15:
            tags, locations = dice.choice(pool, 400), 2**40 + step * 400 + np.arange(400)
            index.insert(tags, locations)
            held |= set(zip(tags.tolist(), locations.tolist(), strict=True))
        leaving = sorted(held, key=lambda it: it[1] * 7919 % 1009)[: len(held) // 4]
        tags, locations = np.array(leaving).T.copy()
        assert index.remove(tags.astype(np.uint32), locations).all()
        assert not index.remove(tags.astype(np.uint32), locations).any()
        index.shrink()
        held -= set(leaving)
        places, found = index.find(pool)
        assert set(zip(pool[places].tolist(), found.tolist(), strict=True)) == held
    assert index.nbytes < 11_000


@pytest.mark.parametrize("colliding", [False, True])
def test_the_store_agrees_with_a_dict_through_updates_merges_expiry_and_restores(
    tmp_path, monkeypatch, colliding
):
    if colliding:
        tags_of = segments.tags_of
        monkeypatch.setattr(segments, "tags_of", lambda hashes: tags_of(hashes) & 0xFF << 24 | 1)
    dice, table, model = random.Random(2), Table(tmp_path), {}
    store, everyone = SegmentStore(table, SCHEMA), pa.array([f"id-{n}" for n in range(900)])
    for now in range(150):
        ids = pa.array(dice.sample(everyone.to_pylist(), dice.choice([1, 5, 200])))
        found = store.find(ids)
        deadline = max([now // 40 * 40 + 60, *store.deadlines(found.locations).tolist()])
        store.forget(found.rows["id"], found.locations)
        blob = b"x" * dice.choice([0, 9, 2_000])
        rows = [{"id": id_, "n": now, "tag": id_[-1], "blob": blob} for id_ in ids.to_pylist()]
        share = Share(np.arange(len(rows)), Shelf(0, deadline), now)
        store.add(pa.RecordBatch.from_pylist(rows, SCHEMA), [share], now)
        model |= {row["id"]: (row, deadline) for row in rows}
        for segment in list(store.oldest_first(now)):
            store.drop(segment)
        model = {id_: entry for id_, entry in model.items() if entry[1] >= now}
        table.commit()
        if now % 13 == 0:
            store = SegmentStore(table, SCHEMA)
            store.restore()
        held = {row["id"]: row for row in store.find(everyone).rows.to_pylist()}
        assert held == {id_: row for id_, (row, _) in model.items()}
        assert len(store) == store.live_by_kind[0] == len(model)
    assert len(list(store.oldest_first())) < 60, "small segments were merged"
    table.close()


def test_a_missing_page_is_an_error_and_not_an_unknown_id(tmp_path):
    table = Table(tmp_path)
    store = SegmentStore(table, SCHEMA)
    row = {"id": "a", "n": 1, "tag": "t", "blob": b""}
    store.add(pa.RecordBatch.from_pylist([row], SCHEMA), [Share(np.arange(1), Shelf(0, 1), 0)], 0)
    table.staged = dict.fromkeys(table.staged)
    with pytest.raises(StateError, match="lacks a page"):
        store.find(pa.array(["a"]))
    table.close()
