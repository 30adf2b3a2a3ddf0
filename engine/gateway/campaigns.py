"""The dashboard's API: campaigns' status, and changes to them."""

import asyncio
from collections import Counter
from typing import Any, Literal

import msgspec
import orjson
from aiohttp import web

from engine.backend import Backend
from engine.errors import InputError
from engine.gateway import metrics
from engine.gateway.bodies import Bodies
from engine.gateway.derived import Derived
from engine.gateway.errors import Refusal, decode_body, json_response
from engine.gateway.log_thread import LogThread
from engine.gateway.mirror import Mirror
from engine.operations import edits
from engine.operations.desk import Desk
from engine.operations.differences import describe
from streams.errors import StreamError

MAX_CHANGE_BYTES = 300_000
MAX_WAITING_CHANGES = 16
CHANGE_SECONDS = 20
HEALTHS = ("refused", "not applied", "paused", "warning", "frozen", "healthy")


class Order(msgspec.Struct, forbid_unknown_fields=True):
    campaign: str
    action: Literal["pause", "resume", "freeze", "unfreeze", "rollback"]
    arms: list[str] = []
    version: int = 0
    by: str = "gateway"
    comment: str | None = None


class Campaigns:
    def __init__(self, backend: Backend, mirror: Mirror, bodies: Bodies) -> None:
        self._backend = backend
        self._mirror = mirror
        self._bodies = bodies
        self._thread = LogThread(backend)
        self._summaries = Derived(lambda raw: _summary(orjson.loads(raw)))
        self._turns = asyncio.Semaphore(MAX_WAITING_CHANGES)

    def close(self) -> None:
        self._thread.close()

    def measure(self) -> None:
        metrics.CONNECTED.set(self._mirror.connected)
        counts = Counter(it["health"] for it in (self._listed() if self._mirror.loaded else ()))
        for health in HEALTHS:
            metrics.CAMPAIGNS.labels(health).set(counts[health])

    async def get_all(self, request: web.Request) -> web.Response:
        extra = {"campaigns": self._listed(), "connected": self._mirror.connected}
        return _compressed(self._mirror.overview | extra)

    async def get_one(self, request: web.Request) -> web.Response:
        status = self._status(request.query.get("name", ""))
        if not status:
            raise Refusal(404, "no campaign of that name has a status")
        return _compressed(
            status | {"health": _health(status), "connected": self._mirror.connected}
        )

    async def change(self, request: web.Request) -> web.Response:
        async with self._bodies.read(request, MAX_CHANGE_BYTES) as body:
            order = decode_body(body, Order)
        if self._turns.locked():
            raise Refusal(429, "too many changes are under way; try again in a moment")
        wanted = {order.campaign: self._edit(order)}
        try:
            async with self._turns, asyncio.timeout(CHANGE_SECONDS):
                outcomes = await self._thread.call(
                    lambda log: Desk(self._backend, log, order.by, order.comment).submit(wanted)
                )
        except InputError as error:
            raise Refusal(400, str(error)) from None
        except (StreamError, TimeoutError):
            raise Refusal(503, "the change may not be stored; asking again is safe") from None
        outcome = outcomes[order.campaign]
        return json_response({"changes": describe(outcome.before, outcome.after)})

    def _edit(self, order: Order) -> edits.Edit:
        if order.action == "rollback":
            return edits.roll_back(order.version, self._status(order.campaign))
        if order.action in ("pause", "resume"):
            return edits.set_paused(order.arms, order.action == "pause")
        return edits.freeze() if order.action == "freeze" else edits.unfreeze()

    def _status(self, name: str) -> dict[str, Any]:
        return orjson.loads(self._mirror.statuses.get(name.encode(errors="replace"), b"{}"))

    def _listed(self) -> list[dict[str, Any]]:
        statuses = self._mirror.statuses
        return [
            {"name": key.decode(), **self._summaries.of(statuses, key)} for key in sorted(statuses)
        ]


def _compressed(document: dict[str, Any]) -> web.Response:
    response = json_response(document)
    response.enable_compression()
    return response


def _health(status: dict[str, Any]) -> str:
    signs = (
        status.get("refused"),
        not status["applied"],
        status["paused"],
        status["warnings"],
        status.get("frozen"),
        True,
    )
    return next(health for health, sign in zip(HEALTHS, signs, strict=True) if sign)


def _summary(status: dict[str, Any]) -> dict[str, Any]:
    arms = status["arms"]
    leader = max(arms, key=lambda name: arms[name]["probability"], default=None)
    share = arms[leader]["probability"] if leader else 0
    return {
        "health": _health(status),
        "goal": status["goal"],
        "version": status["version"],
        "arms": len(arms),
        **{
            count: sum(arm[count] for arm in arms.values())
            for count in ("impressions", "clicks", "conversions", "value")
        },
        "leader": {"arm": leader, "probability": share} if share else None,
        "gain": status.get("gain"),
        "warning": next(iter(status["warnings"]), None),
    }
