"""What a client returns."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from banditstream.values import Context, exposure, recordable


def now_ms() -> int:
    return time.time_ns() // 1_000_000


class Choice(NamedTuple):
    arm: str
    propensity: float
    slice: str
    version: int | None
    group: str | None
    candidates: tuple[str, ...] | None  # the eligible ones
    campaign: str
    id: str
    context: Context
    user: str | None
    ts: int | None
    parts: Mapping[str, str] | None = None  # of an arm that is a combination

    def impression(self, ts: int | None = None) -> dict[str, Any]:
        """The event to send when the ad is shown. Its time is `ts`, `choose`'s, or else now."""
        if ts is None:
            ts = now_ms() if self.ts is None else self.ts
        event = {
            "id": self.id,
            "ts": int(ts),
            "campaign": self.campaign,
            "arm": self.arm,
            "context": recordable(self.context) | exposure(self.context, self.arm),
            "propensity": self.propensity,
            "slice": self.slice,
            "version": self.version,
            "group": self.group,
            "candidates": self.candidates and list(self.candidates),
            "user": self.user,
        }
        return {key: value for key, value in event.items() if value is not None}

    def __reduce__(self) -> tuple[Any, ...]:
        # `parts` is a read-only view of the policy's, which cannot be pickled or deep-copied.
        return Choice, tuple(self._replace(parts=self.parts and dict(self.parts)))


@dataclass(slots=True)
class Choices:
    """Many choices from one version of a policy, as columns."""

    version: int | None
    arms: list[str] = field(default_factory=list)
    propensities: list[float] = field(default_factory=list)
    slices: list[str] = field(default_factory=list)
    groups: list[str | None] = field(default_factory=list)
    candidates: list[tuple[str, ...] | None] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class ProbabilityTable:
    """Many requests' probabilities: `numpy.array(rows)[row_of]` is requests by arms.

    Requests that are alike share a row. One with no eligible arm has a row of zeros.
    """

    arms: tuple[str, ...]
    rows: list[tuple[float, ...]]
    row_of: list[int]


@dataclass(frozen=True, slots=True)
class Rate:
    """The goal per impression. While `provisional`, it covers ages up to `horizon` ms only."""

    mean: float
    provisional: bool
    horizon: float | None

    def __float__(self) -> float:
        return self.mean


@dataclass(frozen=True, slots=True)
class Health:
    """`age` is the seconds since the policy was last known to be current; `problem` says why."""

    version: int | None
    age: float
    problem: str | None
