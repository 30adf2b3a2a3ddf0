"""A user's impressions and clicks, as signed rows: a change takes the old one back."""

import numpy as np
import pyarrow as pa

from engine.attribution.judge import NONE, Verdicts
from engine.events.users import NO_USER
from engine.matching.keys import advertiser_keys, key_column, keys_of
from state import columns
from state.hashing import group_by_key, hash_texts

TOUCH_SCHEMA = pa.schema(
    [
        ("id", pa.binary()),  # the user's key
        ("clicked", pa.int8()),
        ("ts", pa.int64()),
        ("decision", pa.string()),
        ("closes_ts", pa.int64()),  # the last moment at which a conversion can be its
        ("expires_ts", pa.int64()),
        ("sign", pa.int8()),
    ]
)

# Whether it is a click, its time and its decision: the greatest in reach gets the credit.
Touch = tuple[int, int, str]


def signed_touches(before: Verdicts, after: Verdicts) -> pa.RecordBatch:
    rows = columns.concat([*_touches(before, -1), *_touches(after, +1)], TOUCH_SCHEMA)
    if not (rows["sign"].to_numpy() < 0).any():
        return rows
    numbers = [rows[name].to_numpy() for name in ("clicked", "ts", "closes_ts")]
    decisions = hash_texts(rows["decision"]).view("i8")
    _, groups = group_by_key(np.stack([keys_of(rows), decisions, *numbers]))
    return rows.filter(np.bincount(groups)[groups] == 1)


def _touches(verdicts: Verdicts, sign: int) -> list[pa.RecordBatch]:
    terms, advertisers = verdicts.terms, advertiser_keys(verdicts.terms)
    users = verdicts.rows["user"].to_numpy()
    known = (advertisers != 0) & (users != NO_USER)
    kinds = (
        (terms.view_ms[terms.codes] > 0, verdicts.ts, terms.view_ms),
        (verdicts.click_ts != NONE, verdicts.click_ts, terms.conversion_ms),
    )
    batches = []
    for clicked, (present, ts, window_ms) in enumerate(kinds):
        rows = np.flatnonzero(known & present)
        closes_ts = verdicts.ts[rows] + window_ms[terms.codes[rows]]
        touches = {
            "id": key_column(users[rows] ^ advertisers[rows]),
            "clicked": np.full(len(rows), clicked, np.int8),
            "ts": ts[rows],
            "decision": verdicts.rows["id"].take(rows),
            "closes_ts": closes_ts,
            "expires_ts": closes_ts + terms.lateness_ms[terms.codes[rows]],
            "sign": np.full(len(rows), sign, np.int8),
        }
        batches.append(pa.record_batch(touches, schema=TOUCH_SCHEMA))
    return batches
