"""How often a worker's stages step. A step has a fixed cost, which only traffic can pay for."""

import math
import time

QUICK_MS, BUSY_MS, SLOW_MS = 200, 600, 3_000
BUSY_BYTES_A_SECOND = 500_000
# Well above what a busy worker leaves after a hiccup, which the slow period would only prolong.
BACKLOG_RECORDS = 200_000
# A worker that has been quiet saves up quick steps, so a few events are answered at once.
SAVED_STEPS, MAX_OWED_STEPS, STEPS_SAVED_A_SECOND = 200, 20, 2

# A commit takes many turns of the event loop, and each would wait behind a backlog's long steps.
GIVE_WAY_MS, LONGEST_WAIT_MS = 500, 3_000

_MEMORY_MS = 2_000


class Pace:
    """All stages share one period. Each steps at its own phase of it, after those upstream."""

    def __init__(self, fixed_ms: int | None = None) -> None:
        self._fixed_ms = fixed_ms
        self.period_ms = QUICK_MS if fixed_ms is None else fixed_ms
        self.load = 0.0  # bytes of outside input a second, or 0 while a backlog is worked off
        self.busy_share = 0.0  # of a core, for the thread that steps
        self._rate, self._cpu_seconds = 0.0, time.thread_time()
        self._saved = float(SAVED_STEPS)
        self._stepped_ms = self._behind_until_ms = self._changed_ms = 0

    def due(self, phase: float | None, stepped_ms: int, now_ms: int) -> bool:
        if phase is None:
            return True
        period_ms = max(self.period_ms, 1)
        return (now_ms / period_ms - phase) // 1 != (stepped_ms / period_ms - phase) // 1

    def settings_changed(self, now_ms: int) -> None:
        self._changed_ms = now_ms

    def gives_way(self, stepped_ms: int, now_ms: int) -> bool:
        """Whether a long step should wait, while a change of settings is published."""
        return now_ms < min(self._changed_ms + GIVE_WAY_MS, stepped_ms + LONGEST_WAIT_MS)

    def stepped(self, now_ms: int, outside_bytes: int, left: int) -> None:
        """`left` is how many records the step's partition still holds."""
        elapsed_ms, self._stepped_ms = max(now_ms - self._stepped_ms, 0), now_ms
        before, self._cpu_seconds = self._cpu_seconds, time.thread_time()
        kept = math.exp(-elapsed_ms / _MEMORY_MS)
        self._rate = kept * self._rate + outside_bytes * 1000 / _MEMORY_MS
        self.busy_share = kept * self.busy_share + (self._cpu_seconds - before) * 1000 / _MEMORY_MS
        saved = self._saved + STEPS_SAVED_A_SECOND * elapsed_ms / 1000
        self._saved = max(min(saved, SAVED_STEPS) - 1, -MAX_OWED_STEPS)
        if left > BACKLOG_RECORDS:
            self._behind_until_ms = now_ms + _MEMORY_MS
        # Nothing makes the policies current sooner than catching up does.
        catching_up = now_ms < self._behind_until_ms
        self.load = 0.0 if catching_up else self._rate
        if self._fixed_ms is not None:
            return
        if self._saved > 0 and not catching_up:
            self.period_ms = QUICK_MS
        else:
            self.period_ms = BUSY_MS if self.load >= BUSY_BYTES_A_SECOND else SLOW_MS
