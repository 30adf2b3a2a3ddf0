"""Sends events to the gateway without making the caller wait."""

import atexit
import json
import logging
import threading
from collections import Counter, deque
from collections.abc import Mapping
from typing import Any, Self

from banditstream.background import Background
from banditstream.gateway import Gateway
from banditstream.results import Choice, now_ms
from banditstream.values import Name, as_name, plain

log = logging.getLogger("banditstream")

MAX_BODY_BYTES = 1_000_000  # well under the gateway's 4 MB
LINGER_SECONDS = 0.1
MAX_RETRY_SECONDS = 5.0

_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False, default=plain).encode


class EventSender(Background):
    """Queues events, and posts them in batches from its own thread.

    A batch is tried again until it is stored, which is safe because the engine counts an event
    once. Each method returns False if it dropped the event; `dropped` counts all drops by cause.
    """

    def __init__(self, url: str, *, token: str | None = None, max_queued: int = 100_000) -> None:
        self._gateway = Gateway(url, token)
        self._max_queued = max_queued
        self.after_fork()
        self.start()
        atexit.register(self.close)

    def after_fork(self) -> None:
        # What was queued is the parent's to send.
        self._queue: deque[tuple[str, str]] = deque()
        self._unsettled = 0  # queued or in flight
        self._changed = threading.Condition()
        self._dropped: Counter[str] = Counter()
        self.sent = 0
        self.problem: str | None = None

    @property
    def dropped(self) -> dict[str, int]:
        with self._changed:
            return dict(self._dropped)

    def impression(self, choice: Choice | Mapping[str, Any]) -> bool:
        event = choice.impression() if isinstance(choice, Choice) else dict(choice)
        return self._enqueue("impressions", event)

    def click(self, id: Name, *, ts: int | None = None) -> bool:
        return self._enqueue("clicks", _outcome(id, ts))

    def conversion(
        self,
        id: Name | None = None,
        *,
        value: float | None = None,
        conversion_id: Name | None = None,
        ts: int | None = None,
        type: Name | None = None,
        currency: str | None = None,
        revision: int = 0,
        retracted: bool = False,
        user: Name | None = None,
        advertiser: Name | None = None,
    ) -> bool:
        """With no `id`, it is attributed by `user`."""
        names = {"id": id, "conversion_id": conversion_id, "type": type, "currency": currency}
        names |= {"user": user, "advertiser": advertiser}
        event: dict[str, Any] = {k: as_name(it, k) for k, it in names.items() if it is not None}
        event["ts"] = now_ms() if ts is None else int(ts)
        if value is not None:
            event["value"] = float(value)
        if revision or retracted:
            event |= {"revision": int(revision), "retracted": bool(retracted)}
        return self._enqueue("conversions", event)

    def flush(self, timeout: float = 10.0) -> bool:
        """Waits until every event is stored or dropped. False if the time ran out."""
        with self._changed:
            return self._changed.wait_for(lambda: not self._unsettled, timeout)

    def close(self, timeout: float = 5.0) -> None:
        """Flushes, then counts whatever is left as dropped."""
        atexit.unregister(self.close)
        self.flush(timeout)
        self.stop(patience=0)
        with self._changed:
            self._queue.clear()
            self._drop("unsent at close", self._unsettled)
            self._unsettled = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def run(self) -> None:
        while not self.stopping.wait(0 if self._queue else LINGER_SECONDS):
            count, body = self._take_batch()
            if count:
                self._settle(count, self._deliver(body))

    def _enqueue(self, kind: str, event: dict[str, Any]) -> bool:
        try:
            text = _encode(event)
        except (TypeError, ValueError):
            text = ""
        with self._changed:
            if not text or len(text) > MAX_BODY_BYTES:
                self._drop("too large" if text else "not JSON", 1)
            elif self.stopping.is_set():
                self._drop("closed", 1)
            elif self._unsettled >= self._max_queued:
                self._drop("queue full", 1)
            else:
                self._queue.append((kind, text))
                self._unsettled += 1
                return True
        return False

    def _drop(self, cause: str, count: int) -> None:
        if count:
            if cause not in self._dropped:
                log.warning("dropping events: %s; EventSender.dropped has the counts", cause)
            self._dropped[cause] += count

    def _take_batch(self) -> tuple[int, bytes]:
        texts: dict[str, list[str]] = {}
        count = size = 0
        with self._changed:
            while self._queue and size < MAX_BODY_BYTES:
                kind, text = self._queue.popleft()
                texts.setdefault(kind, []).append(text)
                count, size = count + 1, size + len(text) + 1
        lists = (f'"{kind}":[{",".join(events)}]' for kind, events in texts.items())
        return count, f"{{{','.join(lists)}}}".encode()

    def _deliver(self, body: bytes) -> str | None:
        """Tries until the gateway stores or refuses the batch. Returns the cause of a refusal."""
        delay = LINGER_SECONDS
        while True:
            try:
                headers = {"Content-Type": "application/json"}
                answer = self._gateway.call("/v1/events", headers, timeout=30, body=body)
            except Exception as error:  # the thread must outlive any failure of the network
                self.problem = str(error)
            else:
                self.problem = None if answer.status == 200 else answer.complaint()
                if answer.status < 500 and answer.status not in (408, 429):
                    return self.problem
            if self.stopping.wait(delay):
                return self.problem
            delay = min(2 * delay, MAX_RETRY_SECONDS)

    def _settle(self, count: int, refusal: str | None) -> None:
        with self._changed:
            if self.stopping.is_set():
                return  # `close` counts these
            if refusal:
                self._drop(refusal, count)
            else:
                self.sent += count
            self._unsettled -= count
            self._changed.notify_all()


def _outcome(id: Name, ts: int | None) -> dict[str, Any]:
    return {"id": as_name(id, "id"), "ts": now_ms() if ts is None else int(ts)}
