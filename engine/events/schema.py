"""The fields of each event. Unknown fields are ignored."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Raw, Struct

MAX_EVENT_BYTES = 100_000
MAX_NAME_BYTES = 512
MAX_DEPTH = 200
MAX_VALUE = 1e9
MAX_FUTURE_MS = 3_600_000
# March 1973. Any time until the year 5138 is below this when it is written in seconds.
MIN_TS = 10**11

# A whole number stands for its text.
Name = str | int | float
Time = int | float | Annotated[datetime, Meta(tz=True)]


class Event(Struct, gc=False):
    id: Name
    ts: Time


class Impression(Event, gc=False):
    campaign: Name
    arm: Name
    # Left unparsed: most contexts repeat, so only the distinct ones are looked into.
    context: Raw = Raw(b"null")
    propensity: Annotated[float, Meta(gt=0, le=1)] | None = None
    slice: Literal["explore", "policy", "control", "fallback"] | None = None
    group: Name | None = None
    version: Annotated[int, Meta(ge=0, le=2**53)] | None = None
    candidates: list[Name] | None = None
    user: Name | None = None


class Conversion(Event, gc=False):
    value: Annotated[float, Meta(ge=-MAX_VALUE, le=MAX_VALUE)] | None = None
    conversion_id: Name | None = None


EVENT_TYPES: dict[str, type[Event]] = {
    "impressions": Impression,
    "clicks": Event,
    "conversions": Conversion,
}
