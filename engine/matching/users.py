"""Each user's touches, and the touch that each of their recent conversions goes to."""

from collections import Counter, defaultdict
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from engine.attribution.shelving import Shelving
from engine.attribution.waits import Waits
from engine.matching.keyed import Keyed, Stay
from engine.matching.keys import key_column, keys_of
from engine.matching.notes import Addressed, Ask, Proposal
from engine.matching.touches import TOUCH_SCHEMA, Touch
from state.columns import Ints
from state.segments import SegmentStore
from state.table import Table

# Held at once, for one user and advertiser. Beyond either, the id is taken for a placeholder:
# crediting its last touch would credit a stranger's.
MAX_TOUCHES = MAX_CONVERSIONS = 1_000


class _Asked(msgspec.Struct, array_like=True):
    ts: int  # of the order's earliest revision
    stored_ms: int
    touch: Touch | None = None


class _User(msgspec.Struct, array_like=True):
    orders: dict[int, _Asked] = {}
    crowded: bool = False


class Answers(NamedTuple):
    proposals: Addressed
    crowded: int  # the users that went beyond a limit just now


class Users:
    def __init__(self, table: Table, min_stay_ms: int) -> None:
        self._touches = Shelving(SegmentStore(table, TOUCH_SCHEMA, b"t", unique=False), min_stay_ms)
        self._users = Keyed(table, b"u", _User, min_stay_ms)
        self._min_stay_ms = min_stay_ms
        self.shelvings = (self._touches, self._users.shelving)

    def take(
        self,
        touches: pa.RecordBatch,
        asks: list[tuple[int, Ask]],
        waits: Waits,
        clock_ts: int,
        now_ms: int,
    ) -> Answers:
        keys, ts = keys_of(touches), touches["ts"].to_numpy()
        encoded = pa.array(keys).dictionary_encode()
        distinct, codes = encoded.dictionary.to_numpy(), encoded.indices.to_numpy()
        users = defaultdict(_User, self._users.get(distinct))
        users |= self._users.get(list({key for key, _ in asks} - users.keys()))
        were_crowded = sum(user.crowded for user in users.values())
        for key in self._with_too_many(distinct, np.bincount(codes, minlength=len(distinct))):
            users[key].crowded = True

        news: dict[int, dict[int, bytes]] = defaultdict(lambda: defaultdict(bytes))
        for key, ask in asks:
            user = users[key]
            asked = user.orders.setdefault(ask.order, _Asked(ask.ts, now_ms))
            asked.ts = min(asked.ts, ask.ts)
            news[key][ask.order] += ask.outcome
            user.crowded |= len(user.orders) > MAX_CONVERSIONS
        crowded = [key for key, user in users.items() if user.crowded]
        kept = touches.filter(~np.isin(keys, crowded)) if crowded else touches
        starts = kept["ts"].to_numpy()
        self._touches.put(kept, starts, kept["expires_ts"].to_numpy() - starts, now_ms)

        # Only a touch from before a conversion can move its credit.
        theirs = np.isin(distinct, list(users))[codes]
        stirred = {*news, *crowded}
        for key, at in zip(keys[theirs].tolist(), ts[theirs].tolist(), strict=True):
            if key not in stirred and any(at <= it.ts for it in users[key].orders.values()):
                stirred.add(key)
        proposals = self._answer({key: users[key] for key in sorted(stirred)}, news)

        newest_ts = int(ts.max(initial=clock_ts))
        entries = {}
        for key in sorted(stirred):
            user = users[key]
            last_ts = max((it.ts for it in user.orders.values()), default=newest_ts)
            self._forget_settled(user, clock_ts - waits.impression_ms, now_ms)
            lifetime_ms = waits.revision_ms if user.crowded else waits.impression_ms
            entries[key] = user, Stay(last_ts, lifetime_ms)
        self._users.put(entries, now_ms)
        return Answers(proposals, len(crowded) - were_crowded)

    def expire(self, clock_ts: int, now_ms: int) -> None:
        for shelving in self.shelvings:
            for segment in shelving.due(clock_ts, now_ms):
                shelving.store.drop(segment, ["id"])

    def _with_too_many(self, keys: Ints, arriving: Ints) -> list[int]:
        store = self._touches.store
        suspects = np.flatnonzero(store.count_at_most(key_column(keys)) + arriving > MAX_TOUCHES)
        found = store.find(key_column(keys[suspects]), ["id"])
        held = np.bincount(found.places, minlength=len(suspects))
        return keys[suspects[held + arriving[suspects] > MAX_TOUCHES]].tolist()

    def _answer(self, users: dict[int, _User], news: dict[int, dict[int, bytes]]) -> Addressed:
        touches = self._touches_of([key for key, user in users.items() if not user.crowded])
        proposals: Addressed = []
        for key, user in users.items():
            for order, asked in user.orders.items():
                touch = None if user.crowded else _last_touch(touches[key], asked)
                if (outcomes := news[key][order]) or touch != asked.touch:
                    proposals.append((order, Proposal(key, asked.ts, touch, outcomes)))
                    asked.touch = touch
        return proposals

    def _touches_of(self, keys: list[int]) -> dict[int, Counter[tuple[Touch, int]]]:
        """How often each touch stands, with the end of its window."""
        rows = self._touches.store.find(key_column(keys)).rows
        names = ("clicked", "ts", "decision", "closes_ts", "sign")
        found: dict[int, Counter[tuple[Touch, int]]] = defaultdict(Counter)
        listed = zip(keys_of(rows).tolist(), *(rows[it].to_pylist() for it in names), strict=True)
        for key, clicked, ts, decision, closes_ts, sign in listed:
            found[key][(clicked, ts, decision), closes_ts] += sign
        return found

    def _forget_settled(self, user: _User, before_ts: int, now_ms: int) -> None:
        user.orders = {
            order: it
            for order, it in user.orders.items()
            if not user.crowded
            and (it.ts >= before_ts or it.stored_ms + self._min_stay_ms > now_ms)
        }


def _last_touch(touches: Counter[tuple[Touch, int]], asked: _Asked) -> Touch | None:
    open_ = [
        touch for (touch, closes_ts), net in touches.items() if net > 0 and asked.ts <= closes_ts
    ]
    # The touch that has the credit keeps its claim after it expires, unless it was taken back.
    if asked.touch and all(touch != asked.touch for touch, _ in touches):
        open_.append(asked.touch)
    return max((touch for touch in open_ if touch[1] <= asked.ts), default=None)
