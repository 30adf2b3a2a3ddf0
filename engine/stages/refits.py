"""Runs a worker's refits beside its counting, in turn, within a share of one core."""

import threading
import time
from collections.abc import Callable, Hashable

from engine import metrics

# Unused time is saved up for this long, so that an occasional refit never waits.
SAVINGS_SECONDS = 3.0

Job = Callable[[], None]


class Refits:
    """Urgent jobs have a thread of their own and no budget, so a slow fit delays none of them."""

    def __init__(self, share: float) -> None:
        self._share = share
        self._changed = threading.Condition()
        self._queues: dict[bool, dict[Hashable, Job]] = {True: {}, False: {}}
        self._threads: dict[bool, threading.Thread] = {}
        self._paid_until = 0.0

    def request(self, key: Hashable, job: Job, urgent: bool) -> None:
        """Replaces any job that waits under the key, and takes its place in the queue."""
        with self._changed:
            urgent |= key in self._queues[True]
            if urgent:
                self._queues[False].pop(key, None)
            self._queues[urgent][key] = job
            if urgent not in self._threads:
                self._threads[urgent] = threading.Thread(target=self._work, args=[urgent])
                self._threads[urgent].start()
            self._changed.notify_all()

    def cancel(self, key: Hashable) -> None:
        with self._changed:
            for queue in self._queues.values():
                queue.pop(key, None)
            self._changed.notify_all()

    def _work(self, urgent: bool) -> None:
        while job := self._next(urgent):
            started = time.thread_time()
            job()
            seconds = time.thread_time() - started
            metrics.REFIT_SECONDS.observe(seconds)
            if not urgent:
                since = max(self._paid_until, time.monotonic() - SAVINGS_SECONDS)
                self._paid_until = since + seconds / self._share

    def _next(self, urgent: bool) -> Job | None:
        queue = self._queues[urgent]
        with self._changed:
            while queue:
                wait = 0 if urgent else self._paid_until - time.monotonic()
                if wait <= 0:
                    return queue.pop(next(iter(queue)))
                self._changed.wait(wait)
            del self._threads[urgent]
        return None
