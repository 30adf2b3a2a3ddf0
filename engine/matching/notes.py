"""What is said of conversions on the touches topic. They are few, so each is a small object."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from engine.attribution.decisions import NO_IMPRESSION, TermsColumn
from engine.attribution.judge import Verdicts
from engine.attribution.outcomes import BY_ID, outcomes_of
from engine.events.users import NO_USER
from engine.matching.keys import advertiser_keys, key_column, keys_of
from engine.matching.touches import Touch

KEYED_SCHEMA = pa.schema([("id", pa.binary()), ("body", pa.binary())])


class Ask(msgspec.Struct, tag=1, array_like=True):
    """To a user: which of your touches earned this conversion?"""

    order: int
    ts: int
    outcome: bytes


class Proposal(msgspec.Struct, tag=2, array_like=True):
    """To an order: its user's answer so far, with any revisions that are new."""

    user: int
    ts: int
    touch: Touch | None
    outcomes: bytes


class Claim(msgspec.Struct, tag=3, array_like=True):
    """To an order: it came with this decision's id."""

    decision: str
    ts: int
    stands: bool


Note = Ask | Proposal | Claim
Addressed = list[tuple[int, Note]]


def keyed_rows(pairs: Iterable[tuple[int, Any]]) -> pa.RecordBatch:
    listed = list(pairs)
    bodies = [msgspec.msgpack.encode(body) for _, body in listed]
    return pa.record_batch([key_column([key for key, _ in listed]), bodies], schema=KEYED_SCHEMA)


def read_keyed(rows: pa.RecordBatch, type_: Any) -> Iterator[tuple[int, Any]]:
    bodies = map(msgspec.msgpack.Decoder(type_).decode, rows["body"].to_pylist())
    return zip(keys_of(rows).tolist(), bodies, strict=True)


def asks(conversions: pa.RecordBatch) -> Addressed:
    """For rows that hold one conversion and no id."""
    items, users = outcomes_of(conversions).items, conversions["user"].to_numpy()
    advertisers = advertiser_keys(TermsColumn(conversions))
    orders = items["key"] ^ advertisers ^ np.where(items["named"], 0, users)
    users = np.where(users == NO_USER, NO_USER, users ^ advertisers)
    listed = (users.tolist(), orders.tolist(), items["ts"].tolist())
    return [
        # A refund may name nothing but its order.
        (order, Proposal(user, ts, None, outcome))
        if user == NO_USER
        else (user, Ask(order, ts, outcome))
        for user, order, ts, outcome in zip(
            *listed, conversions["outcomes"].to_pylist(), strict=True
        )
    ]


def claims(before: Verdicts, after: Verdicts) -> Addressed:
    old, new = _claimed(before), _claimed(after)
    changes = [(it, False) for it in sorted(old - new)] + [(it, True) for it in sorted(new - old)]
    return [(order, Claim(id_, ts, stands)) for (order, id_, ts), stands in changes]


def _claimed(verdicts: Verdicts) -> set[tuple[int, str, int]]:
    items, owners = verdicts.conversions
    advertisers = advertiser_keys(verdicts.terms)[owners]
    joined = (advertisers != 0) & (verdicts.ts[owners] != NO_IMPRESSION)
    chosen = joined & (items["named"] == 1) & (items["way"] == BY_ID)
    orders, rows = (items["key"] ^ advertisers)[chosen], owners[chosen]
    ids = verdicts.rows["id"].take(rows).to_pylist()
    return set(zip(orders.tolist(), ids, verdicts.ts[rows].tolist(), strict=True))
