"""What the model needs to know of a campaign. Standard library only, so it is quick to import."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

Goal = Literal["clicks", "conversions", "value", "profit"]
VALUED_GOALS = ("value", "profit")
"""The goals that are amounts, where the others are shares of impressions."""

MINUTE_MS = 60_000
HOUR_MS = 60 * MINUTE_MS
DAY_MS = 24 * HOUR_MS
NEVER_MS = 10**10 * MINUTE_MS
"""Later than any time."""


class Span(NamedTuple):
    """From one time until just before another."""

    from_ms: int = 0
    until_ms: int = NEVER_MS


@dataclass(frozen=True)
class ContextField:
    name: str
    numeric: bool = False
    edges: tuple[float, ...] = ()
    """Empty for a category, and for a number whose bins the model finds."""


SEEN, SEEN_ANY = "$seen", "$seen_any"
EXPOSURE_FIELDS = (
    ContextField(SEEN, True, (1, 2, 3, 4, 5, 7, 10, 15, 25)),
    ContextField(SEEN_ANY, True, (1, 3, 6, 12, 25, 50)),
)
"""How often an impression's user had seen its arm, and any arm. Clients add them."""


@dataclass(frozen=True)
class Windows:
    impression_ms: int = DAY_MS
    conversion_ms: int = 7 * DAY_MS
    view_ms: int = DAY_MS
    lateness_ms: int = DAY_MS


@dataclass(frozen=True)
class Progress:
    """The event time up to which each feed has been read; 0 if it never had an event."""

    impressions_ms: int = 0
    clicks_ms: int = 0
    conversions_ms: int = 0


@dataclass(frozen=True)
class Prior:
    """What is believed before the campaign's own traffic."""

    rate: float | None = None
    """The goal per impression of a typical arm; for profit, the value before cost."""
    arm_rates: Mapping[str, float] = field(default_factory=dict)
    delay: tuple[tuple[int, float], ...] = ()
    """Rising ages in milliseconds, each with the share of outcomes that has arrived by then."""


@dataclass(frozen=True)
class ModelSettings:
    arms: tuple[str, ...]
    goal: Goal = "clicks"
    context: tuple[ContextField, ...] = ()
    windows: Windows = Windows()
    half_life_ms: float | None = None
    """None follows the evidence of change; infinity never forgets."""
    prior: Prior = field(default_factory=Prior)
