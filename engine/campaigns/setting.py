"""One value from a user's file or record, with its place, read as the type that is wanted."""

import math
import re
import reprlib
from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime
from difflib import get_close_matches
from typing import NoReturn

from engine.errors import InputError
from policies.settings import DAY_MS, HOUR_MS, MINUTE_MS

MAX_NAME_BYTES = 256
MAX_DURATION_MS = 366 * DAY_MS

_UNITS = {"w": 7 * DAY_MS, "d": DAY_MS, "h": HOUR_MS, "m": MINUTE_MS, "s": 1000, "ms": 1}
_DURATION_PART = re.compile(r"([0-9]{1,15}(?:\.[0-9]{1,15})?) ?(ms|[wdhms]) ?")
_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_BRIEF = reprlib.Repr()
_BRIEF.maxstring, _BRIEF.maxlevel = 60, 2


def duration_text(length_ms: int) -> str:
    unit = next(unit for unit, size in _UNITS.items() if unit != "w" and length_ms % size == 0)
    return f"{length_ms // _UNITS[unit]}{unit}"


def suggestion(written: str, known: Collection[str]) -> str:
    close = get_close_matches(written[:100].lower(), known, n=1)
    return f"did you mean {close[0]}?" if close else f"use one of: {', '.join(list(known)[:20])}"


@dataclass(frozen=True)
class Setting:
    """YAML scalars arrive as text, and JSON ones as themselves; every reader takes both."""

    place: str
    value: object

    def refuse(self, remedy: str) -> NoReturn:
        shown = "missing" if self.absent else _BRIEF.repr(self.value)
        raise InputError(f"{self.place} is {shown}; {remedy}")

    @property
    def absent(self) -> bool:
        return self.value in (None, "", "~", "null")

    def child(self, key: str, value: object) -> "Setting":
        shown = key if key.isprintable() and len(key) <= 60 else _BRIEF.repr(key)
        return Setting(f"{self.place}.{shown}" if self.place else shown, value)

    def entries(self, example: str, limit: int = 1000) -> dict[str, "Setting"]:
        """A map whose keys are the user's own names."""
        if self.absent:
            return {}
        if not isinstance(self.value, dict):
            self.refuse(f"use a map, such as {example}")
        self._hold_at_most(len(self.value), limit)
        keys = [Setting(f"a name in {self.place or 'the file'}", key).name() for key in self.value]
        return {key: self.child(key, it) for key, it in zip(keys, self.value.values(), strict=True)}

    def keys(self, known: Collection[str], example: str) -> dict[str, "Setting"]:
        """A map with these keys and no others. Those left out are absent."""
        entries = self.entries(example)
        for key, setting in entries.items():
            if key not in known:
                raise InputError(f"{setting.place} is not a setting; {suggestion(key, known)}")
        return {key: entries.get(key) or self.child(key, None) for key in known}

    def items(self, example: str, limit: int = 1000) -> list["Setting"]:
        if not isinstance(self.value, list) or not self.value:
            self.refuse(f"use a list, such as {example}")
        self._hold_at_most(len(self.value), limit)
        return [Setting(f"{self.place}[{index}]", item) for index, item in enumerate(self.value)]

    def one_or_more(self, example: str, limit: int = 1000) -> list["Setting"]:
        """A list's items, or the one value that is written without brackets."""
        return self.items(example, limit) if isinstance(self.value, list) else [self]

    def name(self) -> str:
        text = str(self.value) if type(self.value) is int else self.value
        if not isinstance(text, str) or not text:
            self.refuse("use text or a whole number")
        if re.search("[\0\ud800-\udfff]", text):
            self.refuse("use valid Unicode, with no NUL")
        if len(text.encode()) > MAX_NAME_BYTES:
            self.refuse(f"use at most {MAX_NAME_BYTES} bytes")
        return text

    def one_of(self, known: Collection[str]) -> str:
        if not isinstance(self.value, str) or self.value not in known:
            self.refuse(suggestion(self.value if isinstance(self.value, str) else "", known))
        return self.value

    def flag(self) -> bool:
        if self.absent:
            return False
        if not isinstance(self.value, str | bool) or str(self.value).lower() not in _FLAGS:
            self.refuse("use true or false")
        return _FLAGS[str(self.value).lower()]

    def number(self, low: float = -1e300, high: float = 1e300, remedy: str = "") -> float:
        number = math.nan
        if type(self.value) in (str, int, float):
            text = str(self.value)
            if re.fullmatch(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?", text[:400]):
                number = float(text) if len(text) <= 400 else math.nan
        if not low <= number <= high:
            bounds = f" from {low:g} to {high:g}" if low > -1e300 else ""
            self.refuse(remedy or f"use a number{bounds}")
        return number

    def whole(self, low: int, high: int) -> int:
        remedy = f"use a whole number from {low} to {high:,}"
        if not (number := self.number(low, high, remedy)).is_integer():
            self.refuse(remedy)
        return int(number)

    def share(self, default: float) -> float:
        if self.absent:
            return default
        return self.number(0, 1, "use a share from 0 to 1, such as 0.05")

    def duration_ms(self, default: int = 0) -> int:
        if self.absent:
            return default
        text = str(self.value) if type(self.value) in (str, int) else "?"
        if text != "0" and _DURATION_PART.sub("", text):
            self.refuse("use a duration with a unit (ms, s, m, h, d or w), such as 30m or 7d")
        length = round(sum(float(n) * _UNITS[unit] for n, unit in _DURATION_PART.findall(text)))
        if length > MAX_DURATION_MS:
            self.refuse(f"use at most {duration_text(MAX_DURATION_MS)}")
        return length

    def time_ms(self) -> int | None:
        if self.absent:
            return None
        remedy = "use a time such as 2027-03-01T09:00:00+01:00, a date, or epoch milliseconds"
        if not isinstance(self.value, str) or self.value.isdigit():
            # Epoch seconds, and dates written as 20270301, fall below this range.
            return int(self.number(1e11, 1e14, remedy))
        try:
            moment = datetime.fromisoformat(self.value)
        except ValueError:
            self.refuse(remedy)
        time_ms = round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000)
        if not 1e11 <= time_ms <= 1e14:
            self.refuse("use a time between the years 1974 and 5000")
        return time_ms

    def _hold_at_most(self, size: int, limit: int) -> None:
        if size > limit:
            raise InputError(f"{self.place} has {size:,} entries; use at most {limit:,}")
