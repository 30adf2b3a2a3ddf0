"""How the gateway says no."""

from collections.abc import Callable
from typing import Any, TypeVar

import msgspec
import orjson
from aiohttp import web

T = TypeVar("T")


class Refusal(Exception):
    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status

    def response(self) -> web.Response:
        response = json_response({"error": str(self)}, self.status)
        if self.status in (429, 503):
            response.headers["Retry-After"] = "1"
        if self.status == 401:
            response.headers["WWW-Authenticate"] = "Bearer"
        return response


def json_response(document: Any, status: int = 200) -> web.Response:
    return web.Response(body=orjson.dumps(document), status=status, content_type="application/json")


def decode_body(body: bytes, type_: type[T], make: Callable[[type, Any], Any] | None = None) -> T:
    try:
        return msgspec.json.decode(body, type=type_, dec_hook=make)
    except RecursionError:
        raise Refusal(400, "the body is nested too deeply") from None
    except ValueError as error:
        raise Refusal(400, f"the body is not as /openapi.json describes: {error!s:.300}") from None
