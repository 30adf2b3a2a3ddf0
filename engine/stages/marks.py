"""Carries the clock through attribution by user, so that lag on the way makes no miss.

Attribute marks its clock to the users, they to the orders, and those back to attribute. A mark
follows everything that its sender has to say about the events before it.
"""

import msgspec

# Marks go to every partition, so they move in steps.
MARK_MS = 10_000


class Mark(msgspec.Struct, tag=True):
    sender: str  # "attribute", "users" or "orders"
    partition: int
    ts: int


class Marks(msgspec.Struct):
    received: dict[str, dict[int, int]] = {}
    sent: dict[str, int] = {}

    def note(self, mark: Mark) -> None:
        self.received.setdefault(mark.sender, {})[mark.partition] = mark.ts

    def reached(self, sender: str, partitions: int) -> int:
        marks = self.received.get(sender, {})
        return min(marks.values()) if len(marks) >= partitions else 0

    def next(self, sender: str, partition: int, ts: int) -> Mark | None:
        ts -= ts % MARK_MS
        if ts <= self.sent.get(sender, 0):
            return None
        self.sent[sender] = ts
        return Mark(sender, partition, ts)
