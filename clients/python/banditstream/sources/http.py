"""Follows the gateway's policies by long polling."""

from collections.abc import Sequence
from urllib.parse import urlencode

from banditstream.errors import Unavailable
from banditstream.gateway import Gateway
from banditstream.parsing import decode
from banditstream.sources.source import Source

WAIT_SECONDS = 20
# A cache in front of the gateway may answer at once; don't spin on it.
PAUSE_SECONDS = 0.2


class HttpSource(Source):
    closing_seconds = 0.0  # a long poll cannot be interrupted, and ends by itself

    def __init__(self, gateway: Gateway, campaigns: Sequence[str]) -> None:
        super().__init__(gateway.url)
        self._gateway = gateway
        self._query = [("campaign", campaign) for campaign in campaigns]
        self._etag: str | None = None

    def follow(self) -> None:
        # Only a healthy client waits, so that the end of an outage shows at once.
        query = list(self._query)
        if self._etag and not self.store.outage:
            query.append(("wait", str(WAIT_SECONDS)))
        # What was refused is not held, so then the ETag says too much.
        if self._etag and not self.store.refused_any:
            query.append(("since", self._etag))
        answer = self._gateway.call(
            f"/v1/policies?{urlencode(query)}".removesuffix("?"),
            {"If-None-Match": self._etag} if self._etag else {},
            timeout=WAIT_SECONDS + 10,
        )
        if self.stopping.is_set():
            return
        if answer.status == 200:
            body = decode(answer.body)
            documents, unchanged = body.get("policies"), body.get("unchanged", [])
            if not (isinstance(documents, list) and isinstance(unchanged, list)):
                raise Unavailable("the answer has no list of policies; is this the gateway's root?")
            self.store.replace_all(documents, map(str, unchanged))
            self._etag = answer.etag
        elif answer.status != 304:
            raise Unavailable(answer.complaint())
        self.store.confirm()
        self.stopping.wait(PAUSE_SECONDS)
