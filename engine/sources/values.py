"""Brings a mapped column to its field's type. Feeds often write numbers and flags as text."""

import math
from collections.abc import Callable, Mapping
from datetime import datetime
from functools import cache, partial
from typing import Any, get_type_hints

import msgspec
import numpy as np

from banditstream.values import as_category
from engine.events.schema import EVENT_TYPES, MIN_TS, NULL
from engine.sources.settings import Value

Refuse = Callable[[int, str], None]

_ENCODER = msgspec.json.Encoder()
_LOOSE_TIME = int | float | datetime
# Stands in for a refused value, so that the column keeps its type.
_STAND_INS = {"id": "?", "campaign": "?", "arm": "?", "ts": MIN_TS}


def first_present(columns: list[list[Any]], value: Value, count: int) -> list[Any]:
    if not columns:
        return [value.default] * count
    found = columns[0]
    for column in columns[1:]:
        found = [new if old in (None, "") else old for old, new in zip(found, column, strict=True)]
    if value.translation:
        return [value.translation.get(text, value.default) for text in texts(found)]  # type: ignore[arg-type]
    if value.default is not None:
        return [value.default if it in (None, "") else it for it in found]
    return found


def texts(column: list[Any]) -> list[str | None]:
    return column if set(map(type, column)) == {str} else list(map(as_category, column))


def as_json(column: list[Any]) -> list[Any]:
    types = set(map(type, column))
    if types == {msgspec.Raw}:
        return column
    if types == {type(None)}:
        return [NULL] * len(column)
    return list(map(_ENCODER.encode, column))


def as_objects(columns: Mapping[str, list[Any]]) -> list[bytes]:
    rows = map(_object_type(tuple(columns)), *columns.values())
    return _ENCODER.encode_lines(rows).split(b"\n")[:-1]


@cache
def _object_type(names: tuple[str, ...]) -> Any:
    rename = {f"_{place}": name for place, name in enumerate(names)}
    fields: Any = [(name, Any, None) for name in rename]
    return msgspec.defstruct("Context", fields, rename=rename, omit_defaults=True, gc=False)


def typed(kind: str, name: str, value: Value, column: list[Any], refuse: Refuse) -> list[Any]:
    if name == "ts":
        return _times(_converted(name, _LOOSE_TIME, column, refuse), value, refuse)
    if value.scale != 1:
        numbers = _converted(name, float | None, column, refuse)
        column = [it and it * value.scale for it in numbers]
    return _converted(name, _types(kind)[name], column, refuse)


@cache
def _types(kind: str) -> dict[str, Any]:
    return get_type_hints(EVENT_TYPES[kind], include_extras=True)


def _converted(name: str, type_: Any, column: list[Any], refuse: Refuse) -> list[Any]:
    try:
        return msgspec.convert(column, list[type_], strict=False)
    except msgspec.ValidationError:
        convert = partial(msgspec.convert, type=type_, strict=False)
    converted = []
    for row, it in enumerate(column):
        try:
            converted.append(convert(None if it == "" else it))
        except msgspec.ValidationError as error:
            refuse(row, "missing or empty" if it in (None, "") else f"{it!r:.60}: {error}")
            converted.append(_STAND_INS.get(name))
    return converted


def _times(times: list[Any], value: Value, refuse: Refuse) -> list[Any]:
    types = set(map(type, times))
    if types == {int} and value.scale == 1:
        return times
    if datetime not in types and max(map(abs, times)) < 1e30:
        return _milliseconds(np.array(times, float), value).tolist()
    if types == {datetime} and all(it.tzinfo for it in times):
        return times
    for row, it in enumerate(times):
        if not isinstance(it, datetime):
            bounded = it if abs(it) < 1e30 else math.nan
            times[row] = float(_milliseconds(np.array(bounded, float), value))
        elif not it.tzinfo and value.zone:
            times[row] = it.replace(tzinfo=value.zone)
        elif not it.tzinfo:
            refuse(row, f"{it}, with no time zone; map it as {{from: …, zone: UTC}}")
            times[row] = MIN_TS
    return times


def _milliseconds(numbers: Any, value: Value) -> Any:
    # The nudge keeps a float such as 1767225600.123 s from falling to the millisecond before.
    return np.floor(np.nan_to_num(numbers, nan=-1) * value.scale + 5e-4)
