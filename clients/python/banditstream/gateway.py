"""Makes requests to the engine's HTTP gateway."""

import gzip
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import urlsplit


class Answer(NamedTuple):
    status: int
    etag: str | None
    body: bytes

    def complaint(self) -> str:
        if 300 <= self.status < 400:
            return "the gateway's address redirects; give the final one"
        hint = "; check the token" if self.status in (401, 403) else ""
        return f"the gateway answered {self.status}{hint}"


@dataclass(frozen=True)
class Gateway:
    url: str
    token: str | None = field(repr=False)

    def __post_init__(self) -> None:
        # Neither message repeats the value, which may hold a secret.
        parts = urlsplit(self.url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.username:
            raise ValueError("url must be the gateway's root, such as http://localhost:8080")
        if self.token and not (self.token.isascii() and self.token.isprintable()):
            raise ValueError("token must be printable ASCII; does it end in a newline?")

    def call(
        self, path: str, headers: dict[str, str], timeout: float, body: bytes | None = None
    ) -> Answer:
        # Slow to import, and most users of this package never get here.
        from urllib.error import HTTPError
        from urllib.request import Request, urlopen

        request = Request(self.url.rstrip("/") + path, body, {"Accept-Encoding": "gzip", **headers})
        if self.token:
            request.add_unredirected_header("Authorization", f"Bearer {self.token}")
        try:
            response = urlopen(request, timeout=timeout)
        except HTTPError as error:
            error.close()
            return Answer(error.code, None, b"")
        with response:
            # urllib follows a redirect with a GET and no body, so a 200 would not mean "stored".
            if body is not None and response.url != request.full_url:
                return Answer(302, None, b"")
            content = response.read()
            if response.headers.get("Content-Encoding") == "gzip":
                content = gzip.decompress(content)
            return Answer(response.status, response.headers.get("ETag"), content)
