"""Uses the back end, whose calls block, from the event loop."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from queue import SimpleQueue
from typing import Any, TypeVar

from engine.backend import Backend
from streams.errors import StreamError
from streams.log import Log

T = TypeVar("T")


class LogThread:
    """One connection, on a daemon thread so that a call stuck in an outage holds up no exit."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._calls: SimpleQueue[tuple[Callable[[Log], Any], Future[Any]] | None] = SimpleQueue()
        threading.Thread(target=self._work, daemon=True).start()

    async def call(self, work: Callable[[Log], T]) -> T:
        """Work that is cancelled before its turn is never done."""
        future: Future[T] = Future()
        self._calls.put((work, future))
        return await asyncio.wrap_future(future)

    def close(self) -> None:
        self._calls.put(None)

    def _work(self) -> None:
        log: Log | None = None
        with ExitStack() as connection:
            while call := self._calls.get():
                work, future = call
                if not future.set_running_or_notify_cancel():
                    continue
                try:
                    log = log or connection.enter_context(self._backend.open(create=True))
                    future.set_result(work(log))
                except Exception as error:
                    future.set_exception(error)
                    if isinstance(error, StreamError):
                        log = None
                        with suppress(Exception):  # the first error is the one that matters
                            connection.close()
