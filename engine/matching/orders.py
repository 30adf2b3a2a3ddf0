"""Each order's revisions, and the one decision that they are sent to."""

from collections import defaultdict
from dataclasses import dataclass, field

import msgspec
import numpy as np
import pyarrow as pa

from engine.attribution.decisions import outcome_only_rows
from engine.attribution.merge import MAX_OUTCOMES
from engine.attribution.outcomes import BY_USER, OUTCOME, WITHDRAWN, Items, Outcomes, first_copies
from engine.attribution.shelving import WAITING
from engine.attribution.waits import Waits
from engine.events.users import NO_USER
from engine.matching.keyed import Keyed, Stay
from engine.matching.notes import Claim, Proposal
from engine.matching.touches import Touch
from state.table import Table

# Users, or decisions, that may name one order. More mean that its id is a placeholder.
MAX_CLAIMANTS = 20


class _Order(msgspec.Struct, array_like=True):
    ts: int = 0  # the latest that it has heard of
    outcomes: bytes = b""  # those that came without an id
    proposals: dict[int, tuple[int, Touch | None]] = {}
    claims: list[str] = []
    sent_to: str | None = None

    @property
    def items(self) -> Items:
        return np.frombuffer(self.outcomes, OUTCOME)

    @property
    def waiting(self) -> int:
        return 0 if self.sent_to else len(self.outcomes) // OUTCOME.itemsize

    def decision(self) -> str | None:
        """An id settles it. Else it is up to the user of the earliest revision."""
        if self.claims:
            return self.claims[0]
        earliest = min((ts for ts, _ in self.proposals.values()), default=0)
        touches = [touch for ts, touch in self.proposals.values() if touch and ts == earliest]
        return max(touches)[2] if touches else None

    def take(self, note: Proposal | Claim) -> None:
        self.ts = max(self.ts, note.ts)
        if isinstance(note, Claim):
            others = set(self.claims) - {note.decision}
            self.claims = sorted([*others, note.decision] if note.stands else others)
            del self.claims[MAX_CLAIMANTS:]
            return
        # A revision that comes long after is asked about afresh, but the first answer holds.
        if note.user != NO_USER and note.ts <= self.proposals.get(note.user, (note.ts,))[0]:
            self.proposals[note.user] = note.ts, note.touch
            if len(self.proposals) > MAX_CLAIMANTS:
                del self.proposals[max(self.proposals, key=lambda it: self.proposals[it][0])]
        self.outcomes += note.outcomes


@dataclass
class Rulings:
    decisions: list[str] = field(default_factory=list)
    outcomes: list[tuple[bytes, int]] = field(default_factory=list)  # with their way
    waiting: int = 0  # how many more conversions than before have no decision
    contested: int = 0  # conversions whose order too many users name

    def rows(self) -> pa.RecordBatch:
        items = np.frombuffer(bytearray().join(data for data, _ in self.outcomes), OUTCOME)
        sizes = [len(data) // OUTCOME.itemsize for data, _ in self.outcomes]
        owners = np.repeat(np.arange(len(sizes)), np.array(sizes, np.int64))
        items["way"] = np.array([way for _, way in self.outcomes])[owners]
        return outcome_only_rows(pa.array(self.decisions, pa.string()), Outcomes(items, owners))


class Orders:
    def __init__(self, table: Table, min_stay_ms: int) -> None:
        self._orders = Keyed(table, b"o", _Order, min_stay_ms)
        self.shelving = self._orders.shelving

    def take(self, notes: list[tuple[int, Proposal | Claim]], waits: Waits, now_ms: int) -> Rulings:
        by_order = defaultdict(list)
        for key, note in notes:
            by_order[key].append(note)
        found, rulings, entries = self._orders.get(list(by_order)), Rulings(), {}
        for key, its_notes in by_order.items():
            order = found.get(key) or _Order()
            _rule(order, its_notes, rulings)
            entries[key] = order, _stay(order, waits)
        self._orders.put(entries, now_ms)
        return rulings

    def expire(self, waits: Waits, clock_ts: int, now_ms: int) -> int:
        """Returns how many conversions found no decision in time."""
        unmatched: dict[int, _Order] = {}
        for segment in self.shelving.due(clock_ts, now_ms):
            if segment.shelf.kind == WAITING:
                unmatched |= self._orders.drop(segment)
            else:
                self.shelving.store.drop(segment, ["id"])
        orphans = sum(order.waiting for order in unmatched.values())
        # They are remembered, or a later revision would go to a touch from after the sale.
        for order in unmatched.values():
            order.outcomes = b""
        self._orders.put({key: (it, _stay(it, waits)) for key, it in unmatched.items()}, now_ms)
        return orphans


def _rule(order: _Order, notes: list[Proposal | Claim], rulings: Rulings) -> None:
    old_outcomes, old_decision = order.outcomes, order.sent_to
    rulings.waiting -= order.waiting
    for note in notes:
        order.take(note)
    if len(order.outcomes) > max(len(old_outcomes), OUTCOME.itemsize):
        items = order.items
        distinct = first_copies(Outcomes(items, np.zeros(len(items), np.int64))).items
        order.outcomes = distinct[:MAX_OUTCOMES].tobytes()
        rulings.contested += len(notes) * (len(order.proposals) >= MAX_CLAIMANTS)
    order.sent_to = order.decision() if order.outcomes else None
    rulings.waiting += order.waiting
    if old_decision and old_decision != order.sent_to:
        rulings.decisions.append(old_decision)
        rulings.outcomes.append((old_outcomes[: OUTCOME.itemsize], WITHDRAWN))
    if order.sent_to and (order.sent_to, order.outcomes) != (old_decision, old_outcomes):
        rulings.decisions.append(order.sent_to)
        rulings.outcomes.append((order.outcomes, BY_USER))


def _stay(order: _Order, waits: Waits) -> Stay:
    if order.waiting:
        return Stay(order.ts, waits.impression_ms, waiting=True)
    return Stay(order.ts, waits.revision_ms)
