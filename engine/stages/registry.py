"""Answers each record of the campaigns topic, and keeps the last good one of each campaign."""

import logging

import msgspec

from engine.operations.answers import Answer, answer, campaign_name
from engine.stages.accepted import CAMPAIGN, CURSOR
from engine.topics import Topics
from streams.stage import Batch, Outbox, Seat, Stage
from streams.topics import Record

logger = logging.getLogger(__name__)


class Registry(Stage):
    def __init__(self, seat: Seat, topics: Topics) -> None:
        self._table = seat.table
        self._topics = topics
        self._announced = False

    def due(self, now_ms: int, at_end: bool, hurry: bool) -> bool:
        return not self._announced

    def step(self, batch: Batch, out: Outbox) -> None:
        records = batch.records
        answers: dict[bytes | None, bytes | None] = {}
        history: list[Record] = []
        for key, value, offset in zip(records.keys, records.values, records.offsets(), strict=True):
            name = campaign_name(key)
            place = CAMPAIGN + name.encode()
            last = msgspec.json.decode(self._table.get(place) or b"{}", type=Answer)
            now = answer(name, last, value, offset, batch.now_ms)
            if now.refused:
                logger.warning("refused the campaign %r: %s", name, now.refused)
            answers[place] = encoded = msgspec.json.encode(now)
            self._table.put(place, encoded)
            entry = {"campaign": name, **msgspec.to_builtins(now.receipts[-1])}
            history.append((b"%s/%d" % (name.encode(), now.answered), msgspec.json.encode(entry)))
        answers[CURSOR] = b"%d" % records.position
        out.send(self._topics.accepted.name, 0, answers.items())
        out.send(self._topics.history.name, 0, history)
        self._announced = True
