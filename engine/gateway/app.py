"""The routes, the right that each needs, and what every request goes through."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from engine.backend import Backend
from engine.errors import InputError
from engine.gateway import metrics
from engine.gateway.access import Access, Right
from engine.gateway.bodies import Bodies
from engine.gateway.campaigns import Campaigns
from engine.gateway.errors import Refusal
from engine.gateway.events import Intake
from engine.gateway.mirror import Mirror
from engine.gateway.policies import Policies

logger = logging.getLogger(__name__)

STATIC = Path(__file__).with_name("static")
# Room for a client to name some hundreds of campaigns.
MAX_URL_BYTES = 64 << 10
GOODBYE_SECONDS = 3

RIGHTS = {
    "/v1/policies": Right.READ,
    "/v1/choose": Right.READ,
    "/v1/events": Right.WRITE,
    "/v1/campaigns": Right.OPERATE,
    "/v1/campaign": Right.OPERATE,
    "/v1/changes": Right.OPERATE,
}
_HEADERS = {
    "Cache-Control": "no-cache",
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "Vary": "Accept-Encoding, Authorization, Origin",
    "X-Content-Type-Options": "nosniff",
}
_CROSS_ORIGIN = {
    "Access-Control-Allow-Headers": "Authorization, Content-Type, Content-Encoding, If-None-Match",
    "Access-Control-Allow-Methods": "GET, POST",
    "Access-Control-Expose-Headers": "ETag, Retry-After",
    "Access-Control-Max-Age": "3600",
}


@asynccontextmanager
async def serving(backend: Backend, access: Access, host: str, port: int) -> AsyncIterator[str]:
    """Serves until the block ends, and gives the gateway's URL."""
    access.check_settings(host)
    runner = web.AppRunner(
        build_app(backend, access),
        access_log=None,
        handler_cancellation=True,
        max_line_size=MAX_URL_BYTES,
        shutdown_timeout=GOODBYE_SECONDS,
    )
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port, backlog=1024).start()
        except OSError as error:
            raise InputError(f"{error.strerror}; use another --port or --host") from None
        yield f"http://{f'[{host}]' if ':' in host else host}:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


def build_app(backend: Backend, access: Access) -> web.Application:
    mirror, bodies = Mirror(backend), Bodies()
    policies, intake = Policies(mirror, bodies), Intake(backend, bodies)
    campaigns = Campaigns(backend, mirror, bodies)

    async def alive(request: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def ready(request: web.Request) -> web.Response:
        # It stays ready in an outage, since a client that starts then needs the last policies.
        if not mirror.loaded:
            raise Refusal(503, "loading the policies")
        return web.Response(text="ok\n")

    async def measures(request: web.Request) -> web.Response:
        campaigns.measure()
        return web.Response(
            body=generate_latest(), headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4}
        )

    async def close(app: web.Application) -> None:
        policies.close()
        campaigns.close()

    app = web.Application(middlewares=[_gate(access)])
    app.add_routes(
        [
            web.get("/v1/policies", policies.get),
            web.post("/v1/choose", policies.choose),
            web.post("/v1/events", intake.post),
            web.get("/v1/campaigns", campaigns.get_all),
            web.get("/v1/campaign", campaigns.get_one),
            web.post("/v1/changes", campaigns.change),
            web.get("/healthz", alive),
            web.get("/readyz", ready),
            web.get("/metrics", measures),
            web.get("/", _file(STATIC / "index.html")),
            web.get("/openapi.json", _file(STATIC.with_name("openapi.json"))),
            web.static("/static", STATIC),
        ]
    )
    app.cleanup_ctx.extend(map(_in_background, (mirror.run, intake.run)))
    app.on_shutdown.append(close)
    return app


def _gate(access: Access) -> Middleware:
    @web.middleware
    async def gate(request: web.Request, handler: Handler) -> web.StreamResponse:
        resource = request.match_info.route.resource
        # A preflight matches no route, so it is known by its path.
        route = resource.canonical if resource else request.path
        right, origin = RIGHTS.get(route), None
        response: web.StreamResponse
        try:
            access.check_host(request)
            origin = access.foreign_origin(request, right)
            if origin and request.method == "OPTIONS":
                response = web.Response(status=204)
            else:
                if right:
                    access.check_token(request, right)
                response = await handler(request)
        except Refusal as refusal:
            response = refusal.response()
        except web.HTTPException as error:
            response = Refusal(error.status, f"{error.reason}; see /openapi.json").response()
        except Exception:
            logger.exception("a request to %r failed", route)
            response = Refusal(500, "the gateway failed; its log says why").response()
        response.headers.update(_HEADERS)
        if origin:
            response.headers.update(_CROSS_ORIGIN | {"Access-Control-Allow-Origin": origin})
        metrics.REQUESTS.labels(route if resource or right else "other", response.status).inc()
        return response

    return gate


def _file(path: Path) -> Handler:
    async def handler(request: web.Request) -> web.FileResponse:
        return web.FileResponse(path)

    return handler


def _in_background(
    work: Callable[[], Coroutine[Any, Any, None]],
) -> Callable[[web.Application], AsyncIterator[None]]:
    async def context(app: web.Application) -> AsyncIterator[None]:
        task = asyncio.create_task(work())
        yield
        task.cancel()
        await asyncio.wait([task], timeout=GOODBYE_SECONDS)

    return context
