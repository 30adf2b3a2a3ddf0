"""Who may do what: tokens, origins and host names."""

import hmac
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from enum import Enum
from ipaddress import ip_address
from urllib.parse import urlsplit

from aiohttp import web

from engine.errors import InputError
from engine.gateway.errors import Refusal

MIN_TOKEN_CHARACTERS = 16


class Right(Enum):
    READ = "read"
    WRITE = "write"
    OPERATE = "operate"


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ip_address(host or "").is_loopback
    except ValueError:
        return False


@dataclass(frozen=True)
class Access:
    """With no tokens at all, any program on this host may do anything, but no foreign page."""

    tokens: Mapping[Right, Collection[str]] = field(default_factory=dict, repr=False)
    origins: Collection[str] = ()

    @property
    def open(self) -> bool:
        return not any(self.tokens.values())

    def check_settings(self, host: str) -> None:
        if self.open and not is_loopback(host):
            raise InputError(
                f"--host {host!r} can be reached from other machines, so it needs tokens: set "
                "BANDITSTREAM_READ_TOKEN, BANDITSTREAM_WRITE_TOKEN or BANDITSTREAM_OPERATE_TOKEN"
            )
        shortest = 1 if is_loopback(host) else MIN_TOKEN_CHARACTERS
        for right, tokens in self.tokens.items():
            for token in tokens:
                if len(token) < shortest or not all("!" <= letter <= "~" for letter in token):
                    raise InputError(
                        f"--{right.value}-token must be at least {MIN_TOKEN_CHARACTERS} ASCII "
                        "characters with no spaces; `openssl rand -hex 16` makes one"
                    )
        for origin in self.origins:
            parts = urlsplit(origin)
            if origin != "*" and origin != f"{parts.scheme}://{parts.netloc}".lower():
                raise InputError(
                    f"--allow-origin is {origin!r}; use a lower-case scheme and host with no path, "
                    "such as https://shop.example.com, or *"
                )

    def foreign_origin(self, request: web.Request, right: Right | None) -> str | None:
        """The origin of the page that asks, if it is another one. Refuses those not allowed."""
        origin = request.headers.get("Origin")
        # Behind a proxy the Host header may differ from the page's, so the browser's word counts.
        if origin is None or request.headers.get("Sec-Fetch-Site") == "same-origin":
            return None
        if origin.partition("://")[2] == request.host:
            return None
        if right not in (Right.READ, Right.WRITE) or not {origin, "*"} & {*self.origins}:
            raise Refusal(403, "pages on that origin may not do this; see --allow-origin")
        return origin

    def check_host(self, request: web.Request) -> None:
        """Any site can point its own name at 127.0.0.1, and then counts as our origin."""
        host = request.host.lower()
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        if self.open and not is_loopback(name):
            raise Refusal(403, "with no tokens set, the gateway answers only as localhost")

    def check_token(self, request: web.Request, right: Right) -> None:
        if self.open:
            return
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        offered = given.encode(errors="replace") if scheme.lower() == "bearer" else b""
        rights = {
            granted
            for granted, tokens in self.tokens.items()
            for token in tokens
            if hmac.compare_digest(offered, token.encode())
        }
        if right not in rights:
            reason = f"this needs `Authorization: Bearer` and one of the {right.value} tokens"
            raise Refusal(403 if rights else 401, reason)
