"""Whatever a batch holds comes back from a block, and from pages, bit for bit."""

import random

import numpy as np
import pyarrow as pa
import pytest

from engine.stages import blocks
from state.columns import LABEL
from state.flat import Flat
from state.pages import Pages
from state.rows import Rows
from state.table import Table
from streams.packed import Packed
from streams.topics import MAX_RECORD_BYTES

POOLS = {
    pa.field("id", pa.string()): ["", "a", "é\0" * 40, "x" * 300],
    pa.field("small", pa.int8()): [-128, -1, 0, 127],
    pa.field("tag", LABEL): ["", "red", "ü" * 200],
    pa.field("wide", pa.int64()): [-(2**63), -1, 0, 255, 256, 2**40, 2**63 - 1],
    pa.field("share", pa.float32()): [-1.5, -0.0, 0.25, float("inf"), float("nan")],
    pa.field("other", LABEL): ["red", *map(str, range(300))],
    pa.field("blob", pa.binary()): [b"", b"\xff", bytes(70_000)],
    pa.field("sums", pa.list_(pa.float64(), 2)): [[0.0, -1e300], [0.0, 2.5]],
}


def random_batch(dice):
    count = dice.choice([1, 2, 128, 129, 300])
    drawn = [
        dice.choices(dice.sample(it, dice.randint(1, len(it))), k=count + 3)
        for it in POOLS.values()
    ]
    return pa.record_batch(drawn, schema=pa.schema(list(POOLS)))[3:]


def shown(*batches):
    return [repr(row) for batch in batches for row in batch.to_pylist()]


@pytest.mark.parametrize("seed", range(25))
def test_a_batch_survives_blocks_and_pages(seed, tmp_path):
    dice = random.Random(seed)
    batch = random_batch(dice)
    sent = [value for _, value in blocks.pack(7, batch)]
    received = [blocks.unpack(value, int) for value in sent]
    assert max(map(len, sent)) <= MAX_RECORD_BYTES
    assert [it.header for it in received] == [None] * (len(sent) - 1) + [7]
    assert shown(*(it.rows for it in received)) == shown(batch)

    table = Table(tmp_path)
    rows, places = Rows(Pages(table), batch.schema), np.arange(len(batch))[::-1].copy()
    written = rows.write(Flat(batch).select(places), 5)
    locations, stored = rows.read_all(written.row_pages)
    assert locations.tolist() == written.locations.tolist()
    assert shown(stored) == shown(batch.take(places))
    some, names = dice.choices(range(len(batch)), k=9), ["other", "wide", "id"]
    assert shown(rows.read(locations[some])) == shown(stored.take(some))
    assert shown(rows.read(locations[some], names)) == shown(stored.take(some).select(names))
    table.close()


def test_packed_values_read_as_the_list_would():
    dice, packed, plain = random.Random(0), Packed(), []
    for size in (3, 0, 1, 40, 7):
        values, more = [dice.choice([None, b"", dice.randbytes(5)]) for _ in range(size)], Packed()
        more.add(values)
        packed.add(more if size % 2 else values)
        plain += values
    assert list(packed) == plain == [packed[it] for it in range(-len(plain), 0)]
    for _ in range(200):
        part = slice(dice.randint(-60, 60), dice.randint(-60, 60), dice.choice([1, 1, -2]))
        assert packed[part] == plain[part]
