"""Reads requests' bodies within one budget of memory, so that overload grows no queue."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from engine.gateway.errors import Refusal

BUDGET_BYTES = 64 << 20
# What a request costs besides its body, which also bounds how many are held at once.
OVERHEAD_BYTES = 16 << 10
READ_SECONDS = 15


class Bodies:
    def __init__(self) -> None:
        self._held = 0

    @asynccontextmanager
    async def read(self, request: web.Request, limit: int) -> AsyncIterator[bytes]:
        """The body, which counts against the budget until the block ends."""
        too_large = Refusal(413, f"the body is over {limit:,} bytes; send less at a time")
        size = request.content_length
        if size is not None and size > limit:
            raise too_large
        unknown = size is None or "Content-Encoding" in request.headers
        cost = OVERHEAD_BYTES + (limit if unknown else size or 0)
        if self._held + cost > BUDGET_BYTES:
            raise Refusal(429, "the gateway is busy; send this again in a moment")
        self._held += cost
        try:
            try:
                async with asyncio.timeout(READ_SECONDS):
                    body = await request.clone(client_max_size=limit + 1).read()
            except web.HTTPRequestEntityTooLarge:
                raise too_large from None
            except web.RequestPayloadError:
                raise Refusal(400, "the body does not match its length or encoding") from None
            except TimeoutError:
                raise Refusal(408, f"the body took over {READ_SECONDS} seconds") from None
            yield body
        finally:
            self._held -= cost
