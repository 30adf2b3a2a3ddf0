"""POST /v1/events. Requests that arrive together are stored together."""

import asyncio
import logging
from contextlib import closing

import msgspec
from aiohttp import web

from engine.backend import Backend
from engine.events.kinds import KINDS
from engine.gateway import metrics
from engine.gateway.bodies import Bodies
from engine.gateway.errors import Refusal, decode_body, json_response
from engine.gateway.log_thread import LogThread
from streams.log import Log
from streams.topics import MAX_RECORD_BYTES

logger = logging.getLogger(__name__)

MAX_BODY_BYTES = 4 << 20
MAX_EVENTS = 200_000
STORE_SECONDS = 8
# For the start of a surrogate's escape. Each is as long, and is in no valid UTF-8.
_STAND_INS = {rb"\ud": b"\\n\xfe", rb"\uD": b"\\n\xff"}


class _Kind:
    """A key of the body. No two are equal, so one that is written twice loses no events."""

    def __init__(self, _: type, name: str) -> None:
        if name not in KINDS:
            raise ValueError(f"unknown key {name!r:.60}; use {', '.join(KINDS)}")
        self.name = name


# Each event stays unparsed: the workers judge it, as they do one from any producer.
Events = dict[_Kind, list[msgspec.Raw] | None]
Values = dict[str, list[bytes]]


class Intake:
    def __init__(self, backend: Backend, bodies: Bodies) -> None:
        self._backend = backend
        self._bodies = bodies
        self._waiting: dict[asyncio.Future[bool], Values] = {}
        self._arrived = asyncio.Event()

    async def post(self, request: web.Request) -> web.Response:
        async with self._bodies.read(request, MAX_BODY_BYTES) as body:
            values = _read(body)
            with metrics.STORE_SECONDS.time():
                if not await self._stored(values):
                    raise Refusal(503, "the events may not be stored; sending them again is safe")
        for kind in KINDS:
            metrics.EVENTS.labels(kind).inc(len(values[kind]))
        return json_response({"stored": {kind: len(values[kind]) for kind in KINDS}})

    async def run(self) -> None:
        with closing(LogThread(self._backend)) as thread:
            while await self._arrived.wait():
                self._arrived.clear()
                await self._store_waiting(thread)

    async def _stored(self, values: Values) -> bool:
        done: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._waiting[done] = values
        self._arrived.set()
        try:
            return await asyncio.wait_for(done, STORE_SECONDS)
        except TimeoutError:
            return False
        finally:
            self._waiting.pop(done, None)

    async def _store_waiting(self, thread: LogThread) -> None:
        taken, self._waiting = self._waiting, {}

        def append(log: Log) -> bool:
            for kind, topic in self._backend.topics.events.items():
                if values := [value for request in taken.values() for value in request[kind]]:
                    log.append(topic, values)
            return True

        try:
            stored = await thread.call(append)
        except Exception as error:  # whatever it is, the senders try again
            logger.warning("cannot store events: %s", error)
            stored = False
        for done in taken:
            if not done.done():
                done.set_result(stored)


def _read(body: bytes) -> Values:
    try:
        events = decode_body(body, Events, _Kind)
    except Refusal:
        if any(it in body for it in _STAND_INS.values()):
            raise
        return _read_past_surrogates(body)
    return _values(events)


def _read_past_surrogates(body: bytes) -> Values:
    """Text that was cut within an emoji stops the decoder, and must cost only its own event."""

    def restored(value: bytes) -> bytes:
        for escape, stand_in in _STAND_INS.items():
            value = value.replace(stand_in, escape)
        return value

    for escape, stand_in in _STAND_INS.items():
        body = body.replace(escape, stand_in)
    values = _values(decode_body(body, Events, _Kind))
    return {kind: list(map(restored, some)) for kind, some in values.items()}


def _values(events: Events) -> Values:
    listed: dict[str, list[msgspec.Raw]] = {kind: [] for kind in KINDS}
    for key, found in events.items():
        listed[key.name] += found or []
    if sum(map(len, listed.values())) > MAX_EVENTS:
        raise Refusal(413, f"the body holds over {MAX_EVENTS:,} events; send fewer at a time")
    for kind, raws in listed.items():
        if max(map(len, raws), default=0) > MAX_RECORD_BYTES:
            raise Refusal(413, f"one of the {kind} is over {MAX_RECORD_BYTES:,} bytes")
    return {kind: list(map(bytes, raws)) for kind, raws in listed.items()}
