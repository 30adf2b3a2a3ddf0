"""A worker's /metrics, /healthz and /readyz."""

import time
from collections.abc import Callable, Iterable
from wsgiref.types import StartResponse, WSGIEnvironment

from prometheus_client import REGISTRY, make_wsgi_app, start_wsgi_server

STUCK_SECONDS = 120
# A worker that the group has given nothing for this long is a spare, not one that is joining.
SPARE_SECONDS = 30

_READY = "banditstream_partition_ready"


def serve_probes(host: str, port: int, stopped: Callable[[], bool]) -> Callable[[], bool]:
    """Returns `stopped`, for the worker's loop to call: each call is a sign of life."""
    beats: list[float] = []  # the first and the latest
    metrics = make_wsgi_app()

    def beat() -> bool:
        now = time.monotonic()
        beats[:] = beats[0] if beats else now, now
        return stopped()

    def stuck() -> str | None:
        silent = time.monotonic() - beats[-1] if beats else 0
        return f"stuck for {silent:.0f} seconds" if silent > STUCK_SECONDS else None

    def unready() -> str | None:
        families = REGISTRY.restricted_registry([_READY]).collect()
        ready = [sample.value for family in families for sample in family.samples]
        if not beats or not (ready or beats[-1] - beats[0] > SPARE_SECONDS):
            return "starting"
        return stuck() if all(ready) else f"restoring {ready.count(0)} partitions"

    def answer(request: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        if request["PATH_INFO"] == "/metrics":
            return metrics(request, start)
        check = {"/healthz": stuck, "/readyz": unready}.get(request["PATH_INFO"])
        problem = check() if check else "try /metrics, /healthz or /readyz"
        status = "503 Service Unavailable" if problem else "200 OK"
        start(status if check else "404 Not Found", [("Content-Type", "text/plain")])
        return [f"{problem or 'ok'}\n".encode()]

    server, _ = start_wsgi_server(port, host)
    server.set_app(answer)
    return beat
