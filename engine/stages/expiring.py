"""A stage whose state expires, and which therefore steps by itself."""

from collections.abc import Sequence

from engine.attribution.shelving import Shelving
from streams.stage import Stage

# Not segment by segment: each commit has a fixed cost.
EXPIRY_PACE_MS = 1_000


class Expiring(Stage):
    _shelvings: Sequence[Shelving]
    _now_ms = 0  # of the last step

    def due(self, now_ms: int, at_end: bool, hurry: bool) -> bool:
        paced = hurry or self.busy() or now_ms >= self._now_ms + EXPIRY_PACE_MS
        return not self._now_ms or (paced and self._expires_by(now_ms))

    def busy(self) -> bool:
        return self._expires_by(self._now_ms)

    def _expires_by(self, now_ms: int) -> bool:
        times = (it.next_expiry_ms for it in self._shelvings)
        return any(expiry_ms is not None and expiry_ms <= now_ms for expiry_ms in times)
