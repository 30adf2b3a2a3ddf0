"""Finds decisions for the conversions that name only a user, and sends them back to attribute."""

import pyarrow as pa

from engine.matching.notes import KEYED_SCHEMA, Ask, Note, keyed_rows, read_keyed
from engine.matching.orders import Orders
from engine.matching.touches import TOUCH_SCHEMA
from engine.matching.users import Users
from engine.stages import blocks
from engine.stages.accepted import Accepted
from engine.stages.expiring import Expiring
from engine.stages.marks import Mark, Marks
from engine.stages.stored import Stored
from engine.stages.totalling import publish_totals
from engine.stages.totals import Totals
from engine.topics import Topics
from state import columns
from streams.stage import Batch, Outbox, Seat


class Match(Expiring):
    def __init__(self, seat: Seat, topics: Topics, accepted: Accepted, min_stay_ms: int) -> None:
        self._seat = seat
        self._topics = topics
        self._accepted = accepted
        self._users = Users(seat.table, min_stay_ms)
        self._orders = Orders(seat.table, min_stay_ms)
        self._shelvings = [*self._users.shelvings, self._orders.shelving]
        self._marks = Stored(seat.table, b"marks", Marks)
        self._totals = Stored(seat.table, b"totals", Totals)

    def step(self, batch: Batch, out: Outbox) -> None:
        now_ms = self._now_ms = batch.now_ms
        received = [blocks.unpack(value, Mark) for value in batch.records.values if value]
        batches = [it.rows for it in received if it.rows]

        def rows(schema: pa.Schema) -> pa.RecordBatch:
            return columns.concat([it for it in batches if it.schema == schema], schema)

        notes = list(read_keyed(rows(KEYED_SCHEMA), Note))
        marks, waits, totals = self._marks.value, self._accepted.waits, self._totals.value
        for mark, _ in received:
            if mark:
                marks.note(mark)
        partition, partitions = self._seat.partition, self._seat.partitions
        touches, blocks_ = self._topics.touches.name, self._topics.blocks.name

        users_ts = marks.reached("attribute", partitions[blocks_])
        asks = [(key, note) for key, note in notes if isinstance(note, Ask)]
        answers = self._users.take(rows(TOUCH_SCHEMA), asks, waits, users_ts, now_ms)
        self._users.expire(users_ts, now_ms)
        proposals = keyed_rows(answers.proposals)
        blocks.spread(out, touches, "id", proposals, marks.next("users", partition, users_ts))

        orders_ts = marks.reached("users", partitions[touches])
        said = [(key, note) for key, note in notes if not isinstance(note, Ask)]
        rulings = self._orders.take(said, waits, now_ms)
        orphans = self._orders.expire(waits, orders_ts, now_ms)
        blocks.spread(
            out, blocks_, "id", rulings.rows(), marks.next("orders", partition, orders_ts)
        )

        totals.count("conversions", "waiting", rulings.waiting - orphans)
        totals.count("conversions", "orphan", orphans)
        totals.note("crowded_users", answers.crowded, "", now_ms)
        totals.note("contested_orders", rulings.contested, "", now_ms)
        self._marks.save()
        publish_totals(self._totals, f"match/{partition}", self._topics, out)
