"""Reads a request's values, by the same rules as the engine and the other clients."""

import math
import re
from collections.abc import Mapping
from typing import Any, SupportsIndex

Name = str | SupportsIndex | float
Context = Mapping[str, Any]

SEEN = "$seen"
SEEN_ANY = "$seen_any"
SEEN_PREFIX = "$seen:"

_JSON_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?")


def plain(value: Any) -> Any:
    """A NumPy scalar as Python's own type; anything else as it is."""
    return value.item() if getattr(value, "ndim", None) == 0 else value


def as_category(value: object) -> str | None:
    if type(value) is str:
        return value
    value = plain(value)
    if isinstance(value, str):
        return str.__str__(value)  # `str()` of an enum member would give its name
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int):
        return str(int(value))
    if isinstance(value, float) and value.is_integer() and abs(value) <= 2**53:
        return str(int(value))
    return None


def as_number(value: object) -> float | None:
    value = plain(value)
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return None
    if isinstance(value, str) and not _JSON_NUMBER.fullmatch(value):
        return None
    try:
        number = float(value)
    except OverflowError:
        return None
    return number if math.isfinite(number) else None


def as_name(value: object, role: str) -> str:
    """An id, user, arm or campaign as text."""
    text = as_category(value)
    if not text or isinstance(plain(value), bool):
        raise ValueError(f"{role} is {value!r}; use text that is not empty, or a whole number")
    return text


def as_user(value: object) -> str | None:
    if isinstance(value, str):
        return str.__str__(value) or None
    # A dataframe's missing value is NaN, which differs from itself, or pandas' NA, which refuses
    # to say whether it does.
    missing = value is None or type(value).__name__ == "NAType" or value != value
    return None if missing else as_name(value, "user")


def with_seen(context: Context | None, seen: Mapping[Any, Any] | None) -> dict[str, Any]:
    """A copy of the context, with a field for each arm's exposure."""
    merged = {**context} if context else {}
    for arm, count in seen.items() if seen else ():
        number = count if type(count) is int else as_number(count)
        if number is None or number < 0:
            raise ValueError(f"seen[{arm!r}] is {count!r}; use a count, from 0 up")
        merged[SEEN_PREFIX + as_name(arm, "an arm in seen")] = number
    return merged


def exposure(context: Context, arm: str) -> dict[str, float]:
    """What the engine learns wear from: the user's exposure to this arm, and to all of them."""
    counts = {
        field: as_number(value) or 0
        for field, value in context.items()
        if isinstance(field, str) and field.startswith(SEEN_PREFIX)
    }
    own = counts.get(SEEN_PREFIX + arm, 0)
    return {SEEN: own, SEEN_ANY: sum(counts.values())} if counts else {}


def recordable(context: Context) -> dict[str, Any]:
    """The context without the values that no policy can read, some of which JSON cannot hold."""
    return {
        field: plain(value)
        for field, value in context.items()
        if as_category(value) is not None or as_number(value) is not None
    }
