"""Reads the date part of a time. A file has few distinct ones, so this need not be quick."""

import re
from contextlib import suppress
from datetime import date
from functools import lru_cache

# Not from `calendar`, whose names follow the locale.
_MONTHS = "january february march april may june july august september october november december"
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*")
_WORD = re.compile(r"([0-9]+)(?:st|nd|rd|th)?|([a-z]+)|([^\s,./年月日-])")
_EPOCH = date(1970, 1, 1)


@lru_cache(maxsize=65_536)
def readings(text: str) -> dict[str, int]:
    """Days since 1970, under each of the orders `dmy` and `mdy` in which the text is a date."""
    text = _WEEKDAY.sub("", text.lower())
    if re.fullmatch("[0-9]{8}", text):
        text = f"{text[:4]}-{text[4:6]}-{text[6:]}"
    words = ["".join(groups) for groups in _WORD.findall(text) if groups[1] != "of"]
    if len(words) != 3:
        return {}
    first, second, third = words
    if len(first) == 4 and first.isdigit():
        orders = dict.fromkeys(["dmy", "mdy"], (first, second, third))
    elif first.isalpha():
        orders = dict.fromkeys(["dmy", "mdy"], (third, first, second))
    elif second.isalpha():
        orders = dict.fromkeys(["dmy", "mdy"], (third, second, first))
    else:
        orders = {"dmy": (third, second, first), "mdy": (third, first, second)}
    days = {}
    for order, (year, month, day) in orders.items():
        with suppress(ValueError, OverflowError):
            days[order] = (date(_year(year), _month(month), int(day)) - _EPOCH).days
    return days


def _year(text: str) -> int:
    if len(text) not in (2, 4):
        raise ValueError(text)
    return int(text) + (2000 if len(text) == 2 else 0)


def _month(text: str) -> int:
    for number, name in enumerate(_MONTHS.split(), start=1):
        if len(text) >= 3 and name.startswith(text):
            return number
    return int(text)
