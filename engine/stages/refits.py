"""Runs a worker's refits beside its counting, in turn, within a share of one core."""

import threading
import time
from collections.abc import Callable

from engine import metrics

# Unused time is saved up for this long, so that an occasional refit never waits.
SAVINGS_SECONDS = 3.0
# A campaign is slow once this many of its refits in a row have each taken this much CPU time.
# Fewer may only have been compiling the model's code, which nobody should have to wait off.
SLOW_SECONDS = 0.25
SLOW_STREAK = 3

Job = Callable[[], None]


class Refits:
    """Urgent jobs have a thread of their own and no budget, so a slow fit delays none of them.

    Slow campaigns pay from an account of their own, so the others never wait off their debts.
    """

    def __init__(self, share: float) -> None:
        self._share = share
        self._changed = threading.Condition()
        self._queues: dict[bool, dict[str, Job]] = {True: {}, False: {}}
        self._threads: dict[bool, threading.Thread] = {}
        self._slow_streaks: dict[str, list[float]] = {}  # the latest times, while all are slow
        self._paid_until = {True: 0.0, False: 0.0}  # by whether the campaign is slow

    def request(self, name: str, job: Job, urgent: bool) -> None:
        """Replaces any job that waits under the name, and takes its place in the queue."""
        with self._changed:
            urgent |= name in self._queues[True]
            if urgent:
                self._queues[False].pop(name, None)
            self._queues[urgent][name] = job
            if urgent not in self._threads:
                self._threads[urgent] = threading.Thread(target=self._work, args=[urgent])
                self._threads[urgent].start()
            self._changed.notify_all()

    def cancel(self, name: str) -> None:
        with self._changed:
            for queue in self._queues.values():
                queue.pop(name, None)
            self._changed.notify_all()

    def _work(self, urgent: bool) -> None:
        while found := self._next(urgent):
            name, job = found
            started = time.thread_time()
            job()
            seconds = time.thread_time() - started
            metrics.REFIT_SECONDS.observe(seconds)
            if not urgent:
                self._charge(name, seconds)

    def _charge(self, name: str, seconds: float) -> None:
        streak = [*self._slow_streaks.pop(name, []), seconds][-SLOW_STREAK:]
        if seconds > SLOW_SECONDS:
            self._slow_streaks[name] = streak
        slow, now = self._is_slow(name), time.monotonic()
        # Any one refit may also be the first to need some code, so go by the quickest.
        seconds = min(streak) if slow else min(seconds, SLOW_SECONDS)
        # While both accounts are in use, each has half of the share.
        halved = self._paid_until[not slow] > now
        since = max(self._paid_until[slow], now - SAVINGS_SECONDS)
        self._paid_until[slow] = since + seconds * (1 + halved) / self._share

    def _is_slow(self, name: str) -> bool:
        return len(self._slow_streaks.get(name, ())) >= SLOW_STREAK

    def _next(self, urgent: bool) -> tuple[str, Job] | None:
        queue = self._queues[urgent]
        with self._changed:
            while queue:
                now, turns = time.monotonic(), set()
                for name in queue:
                    turn = now if urgent else self._paid_until[self._is_slow(name)]
                    if turn <= now:
                        return name, queue.pop(name)
                    turns.add(turn)
                self._changed.wait(min(turns) - now)
            del self._threads[urgent]
        return None
