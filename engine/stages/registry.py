"""Checks each record of the campaigns topic, and keeps the last good one of each campaign."""

import logging

import msgspec
import orjson

from engine.campaigns import parse_campaign
from engine.errors import InputError
from engine.events.schema import MAX_NAME_BYTES
from engine.stages.accepted import CAMPAIGN, CURSOR, Answer
from engine.topics import Topics
from streams.stage import Batch, Outbox, Seat, Stage
from streams.topics import MAX_RECORD_BYTES, Record

logger = logging.getLogger(__name__)

MAX_REASON_CHARACTERS = 2_000


class Registry(Stage):
    def __init__(self, seat: Seat, topics: Topics) -> None:
        self._table = seat.table
        self._topics = topics
        self._announced = False

    def due(self, now_ms: int, at_end: bool, hurry: bool) -> bool:
        return not self._announced

    def step(self, batch: Batch, out: Outbox) -> None:
        answers: list[Record] = []
        for key, value in zip(batch.records.keys, batch.records.values, strict=True):
            name = (key or b"").decode(errors="backslashreplace")[: MAX_NAME_BYTES + 1]
            place = CAMPAIGN + name.encode()
            if value is None:
                self._table.delete(place)
            else:
                self._table.put(place, msgspec.json.encode(self._answer(name, place, value)))
            answers.append((place, self._table.get(place)))
        answers.append((CURSOR, b"%d" % batch.records.position))
        out.send(self._topics.accepted.name, 0, answers)
        self._announced = True

    def _answer(self, name: str, place: bytes, value: bytes) -> Answer:
        try:
            spec = parse_campaign(name, orjson.loads(value)).spec
            if len(orjson.dumps(spec)) > MAX_RECORD_BYTES - 100_000:
                raise InputError(f"{name} is too large for a record; give its arms fewer settings")
            return Answer(spec)
        except orjson.JSONDecodeError as error:
            reason = f"the record is not JSON: {error}"
        except InputError as error:
            reason = str(error)[:MAX_REASON_CHARACTERS]
        logger.warning("refused the campaign %r: %s", name, reason)
        last = msgspec.json.decode(self._table.get(place) or b"{}", type=Answer)
        return Answer(last.spec, reason)
