"""GET /v1/policies and POST /v1/choose."""

import asyncio
import gzip
from contextlib import suppress
from functools import lru_cache
from hashlib import blake2b
from typing import Annotated, Any

import msgspec
from aiohttp import web

from banditstream import Client, NoChoice
from engine.gateway import metrics
from engine.gateway.bodies import Bodies
from engine.gateway.derived import Derived
from engine.gateway.errors import Refusal, decode_body
from engine.gateway.mirror import Mirror

MAX_WAIT_SECONDS = 60
MAX_LONG_POLLS = 10_000
MAX_CHOICE_BYTES = 100_000
# Clients that follow the same campaigns share one body.
BODIES_KEPT = 16
# What so many ETags stood for is remembered, so that their holders are sent only what is new.
TAGS_KEPT = 1024

Keys = frozenset[bytes] | None


class Question(msgspec.Struct, forbid_unknown_fields=True):
    campaign: str | int
    id: str | int
    context: dict[str, Any] | None = None
    candidates: list[str | int] | None = None
    user: str | int | None = None
    ts: int | None = None
    default: str | int | None = None
    seen: dict[str, Annotated[int, msgspec.Meta(ge=0)]] | None = None


class Policies:
    def __init__(self, mirror: Mirror, bodies: Bodies) -> None:
        self._mirror = mirror
        self._bodies = bodies
        self._digests = Derived(lambda document: blake2b(document, digest_size=12).digest())
        self._clients = Derived(lambda document: Client.from_documents([document]))
        self._tags = lru_cache(1024)(self._work_out_tag)
        self._answers: dict[tuple[str, str | None, bool], asyncio.Future[bytes]] = {}
        self._served: dict[str, frozenset[bytes]] = {}
        self._waiting = 0
        self._closing = False

    def close(self) -> None:
        self._closing = True
        self._mirror.wake()

    async def get(self, request: web.Request) -> web.Response:
        names = request.query.getall("campaign", [])
        keys = frozenset(name.encode(errors="replace") for name in names) or None
        held = {tag.value for tag in request.if_none_match or ()}
        if (seconds := _wait_seconds(request)) and self._tag(keys) in held:
            await self._wait(keys, held, seconds)
        tag = self._tag(keys)
        self._remember(keys, tag)
        headers = {"ETag": f'W/"{tag}"'}
        if tag in held:
            # A 304 would tell the client that its policy is current, which we cannot know.
            if not self._mirror.connected:
                raise Refusal(503, "the gateway is cut off from its back end")
            return web.Response(status=304, headers=headers)
        if packed := _takes_gzip(request):
            headers["Content-Encoding"] = "gzip"
        since = request.query.get("since", "").removeprefix("W/").strip('"')
        known = since if since in self._served else None
        body = await asyncio.shield(self._answer(keys, tag, known, packed))
        return web.Response(body=body, headers=headers, content_type="application/json")

    async def choose(self, request: web.Request) -> web.Response:
        async with self._bodies.read(request, MAX_CHOICE_BYTES) as body:
            question = decode_body(body, Question)
        key, policies = str(question.campaign).encode(), self._mirror.policies
        client = self._clients.of(policies, key) if key in policies else Client()
        try:
            choice = client.choose(**msgspec.structs.asdict(question))
        except NoChoice as error:
            raise Refusal(404, error.reason) from None
        except (TypeError, ValueError) as error:
            raise Refusal(400, str(error)) from None
        answer = {name: getattr(choice, name) for name in ("arm", "propensity", "slice", "version")}
        answer |= {"parts": dict(choice.parts)} if choice.parts else {}
        # Encoded by msgspec, which takes the integers beyond 64 bits that it decodes.
        body = msgspec.json.encode(answer | {"impression": choice.impression()})
        return web.Response(body=body, content_type="application/json")

    async def _wait(self, keys: Keys, held: set[str], seconds: float) -> None:
        if self._waiting >= MAX_LONG_POLLS:
            raise Refusal(503, f"{MAX_LONG_POLLS:,} clients are waiting already; add a gateway")
        self._waiting += 1
        try:
            with metrics.LONG_POLLS.track_inprogress(), suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    while self._tag(keys) in held and not self._closing:
                        await self._mirror.changed.wait()
        finally:
            self._waiting -= 1

    def _tag(self, keys: Keys) -> str:
        return self._tags(keys, self._mirror.generation)

    def _work_out_tag(self, keys: Keys, generation: int) -> str:
        """From the content alone, so that all gateways agree."""
        return blake2b(b"".join(self._present(keys).values()), digest_size=12).hexdigest()

    def _present(self, keys: Keys) -> dict[bytes, bytes]:
        """The digest of each policy, in order of campaign."""
        policies = self._mirror.policies
        found = sorted(policies if keys is None else (key for key in keys if key in policies))
        return {key: self._digests.of(policies, key) for key in found}

    def _remember(self, keys: Keys, tag: str) -> None:
        known = self._served.pop(tag, None)
        self._served[tag] = known or frozenset(self._present(keys).values())
        if len(self._served) > TAGS_KEPT:
            del self._served[next(iter(self._served))]

    def _answer(
        self, keys: Keys, tag: str, since: str | None, packed: bool
    ) -> "asyncio.Future[bytes]":
        wanted = tag, since, packed
        if wanted not in self._answers:
            held, present = self._served.get(since or "", ()), self._present(keys).items()
            documents = [self._mirror.policies[key] for key, it in present if it not in held]
            unchanged = [key.decode(errors="replace") for key, it in present if it in held]
            building = asyncio.ensure_future(asyncio.to_thread(_body, documents, unchanged, packed))
            self._answers = dict([*self._answers.items(), (wanted, building)][-BODIES_KEPT:])
        return self._answers[wanted]


def _body(documents: list[bytes], unchanged: list[str], packed: bool) -> bytes:
    rest = b',"unchanged":%s' % msgspec.json.encode(unchanged) if unchanged else b""
    body = b'{"policies":[%s]%s}' % (b",".join(documents), rest)
    return gzip.compress(body, compresslevel=1, mtime=0) if packed else body


def _takes_gzip(request: web.Request) -> bool:
    for offer in request.headers.get("Accept-Encoding", "").lower().replace(" ", "").split(","):
        coding, _, weight = offer.partition(";q=")
        if coding == "gzip":
            return not weight or bool(weight.strip("0."))
    return False


def _wait_seconds(request: web.Request) -> float:
    with suppress(ValueError):
        if (seconds := float(request.query.get("wait", 0))) >= 0:
            return min(seconds, MAX_WAIT_SECONDS)
    raise Refusal(400, f"wait must be a number of seconds, up to {MAX_WAIT_SECONDS}")
