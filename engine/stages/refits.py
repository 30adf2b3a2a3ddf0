"""Runs a worker's refits beside its counting, in turn, within a share of one core."""

import threading
import time
from collections.abc import Callable

from engine import metrics
from streams.pace import Pace

# The most is for refits and stages together, and leaves the rest of a core for fetching.
LEAST_SHARE, MOST_SHARE = 0.02, 0.8
# More traffic teaches more in a second, so it earns more refits.
BYTES_A_SECOND_FOR_A_CORE = 25e6
# So much unused CPU time is saved up, so that an occasional refit never waits.
SAVINGS_SECONDS = 0.3
# A campaign is slow once this many of its refits in a row have each taken this much CPU time.
# Fewer may only have been compiling the model's code, which nobody should have to wait off.
SLOW_SECONDS = 0.25
SLOW_STREAK = 3

Job = Callable[[], None]


def share_at(pace: Pace) -> float:
    """What the traffic earns, as far as counting it leaves room."""
    earned = LEAST_SHARE + pace.load / BYTES_A_SECOND_FOR_A_CORE
    return max(min(earned, MOST_SHARE - pace.busy_share), LEAST_SHARE)


class Refits:
    """Urgent jobs have a thread of their own and no budget, so a slow fit delays none of them.

    Slow campaigns pay from an account of their own, so the others never wait off their debts.
    """

    def __init__(self, share: Callable[[], float]) -> None:
        self._share = share
        self._changed = threading.Condition()
        self._queues: dict[bool, dict[str, Job]] = {True: {}, False: {}}
        self._threads: dict[bool, threading.Thread] = {}
        self._slow_streaks: dict[str, list[float]] = {}  # the latest times, while all are slow
        self._debts = dict.fromkeys((True, False), -SAVINGS_SECONDS)  # by whether it is slow
        self._earned = time.monotonic()

    def request(self, name: str, job: Job, urgent: bool) -> None:
        """Replaces any job that waits under the name, and takes its place in the queue."""
        with self._changed:
            urgent |= name in self._queues[True]
            if urgent:
                self._queues[False].pop(name, None)
            news = name not in self._queues[urgent]
            self._queues[urgent][name] = job
            if urgent not in self._threads:
                self._threads[urgent] = threading.Thread(target=self._work, args=[urgent])
                self._threads[urgent].start()
            if news:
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
        slow = self._is_slow(name)
        # Any one refit may also be the first to need some code, so go by the quickest.
        self._debts[slow] += min(streak) if slow else min(seconds, SLOW_SECONDS)

    def _earn(self) -> float:
        """Pays off the debts, and returns how much a second is paid of each."""
        now = time.monotonic()
        rate = self._share() / (2 if min(self._debts.values()) > 0 else 1)
        for slow, debt in self._debts.items():
            self._debts[slow] = max(debt - rate * (now - self._earned), -SAVINGS_SECONDS)
        self._earned = now
        return rate

    def _is_slow(self, name: str) -> bool:
        return len(self._slow_streaks.get(name, ())) >= SLOW_STREAK

    def _next(self, urgent: bool) -> tuple[str, Job] | None:
        queue = self._queues[urgent]
        with self._changed:
            while queue:
                if urgent:
                    return (name := next(iter(queue))), queue.pop(name)
                rate, debts = self._earn(), set()
                for name in queue:
                    if (debt := self._debts[self._is_slow(name)]) <= 0:
                        return name, queue.pop(name)
                    debts.add(debt)
                self._changed.wait(min(min(debts) / rate, 1.0))  # the share may rise meanwhile
            del self._threads[urgent]
        return None
