"""Users and orders are known by 64-bit keys, which differ from one advertiser to the next."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from engine.attribution.decisions import TermsColumn
from state import columns
from state.columns import Ints
from state.hashing import hash_texts


def advertiser_keys(terms: TermsColumn) -> Ints:
    """For each row; 0 where it has no advertiser."""
    names = [it.advertiser for it in terms.distinct]
    hashes = hash_texts(pa.array(names, pa.string())).view("i8")
    return np.where(list(map(bool, names)), hashes, 0)[terms.codes]


def key_column(keys: Ints | Sequence[int]) -> pa.Array:
    data = np.asarray(keys, "<i8").tobytes()
    return columns.from_parts(np.arange(len(keys) + 1) * 8, data, pa.binary())


def keys_of(rows: pa.RecordBatch) -> Ints:
    offsets, data = columns.parts(rows["id"])
    return data[offsets[0] : offsets[-1]].view("<i8")
