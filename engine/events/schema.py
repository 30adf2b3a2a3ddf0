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
Whole = Annotated[int, Meta(ge=0, le=2**53)]

NULL = Raw(b"null")


class Click(Struct, gc=False):
    id: Name
    ts: Time


class Impression(Struct, gc=False):
    """In the order in which clients write the fields, which is the quickest to parse."""

    id: Name
    ts: Time
    campaign: Name
    arm: Name
    # Most contexts and candidates repeat, so only the distinct ones are looked into.
    context: Raw = NULL
    propensity: Annotated[float, Meta(gt=0, le=1)] | None = None
    slice: Literal["explore", "policy", "control", "fallback"] | None = None
    version: Whole | None = None
    group: Name | None = None
    candidates: Raw = NULL
    user: Name | None = None
    cost: Annotated[float, Meta(ge=0, le=MAX_VALUE)] | None = None


class Conversion(Struct, gc=False):
    ts: Time
    id: Name | None = None
    value: Annotated[float, Meta(ge=-MAX_VALUE, le=MAX_VALUE)] | None = None
    conversion_id: Name | None = None
    type: Name | None = None
    currency: Annotated[str, Meta(pattern=r"\A[A-Za-z]{0,8}\Z")] | None = None
    revision: Whole | None = None
    retracted: bool | None = None
    user: Name | None = None
    advertiser: Name | None = None


EVENT_TYPES: dict[str, type[Struct]] = {
    "impressions": Impression,
    "clicks": Click,
    "conversions": Conversion,
}
OPTIONAL = {
    kind: it.__struct_fields__[len(it.__struct_fields__) - len(it.__struct_defaults__) :]
    for kind, it in EVENT_TYPES.items()
}
REQUIRED = {
    kind: tuple(name for name in it.__struct_fields__ if name not in OPTIONAL[kind])
    for kind, it in EVENT_TYPES.items()
}
