"""A record of the campaigns topic: a campaign's settings, and an operator's fields beside them."""

from dataclasses import dataclass
from typing import Any

import msgspec
import orjson

from engine.campaigns import parse_campaign
from engine.campaigns.setting import Setting
from engine.errors import InputError

MAX_NOTE_CHARACTERS = 200
_LARGEST = 2**53
_OPERATOR_KEYS = ("frozen", "rollback", "reset", "change", "last_applied")

Spec = dict[str, Any]


class Controls(msgspec.Struct, frozen=True, omit_defaults=True):
    frozen: bool = False
    rollback: int | None = None  # the version whose weights serve
    reset: int | None = None  # when learning was last told to start afresh

    @property
    def holds(self) -> bool:
        return self.frozen or self.rollback is not None


class Change(msgspec.Struct, frozen=True, omit_defaults=True):
    id: str | None = None
    based_on: int | None = None  # the revision that its writer saw
    by: str | None = None
    comment: str | None = None


@dataclass(frozen=True)
class Desired:
    """What an operator wants of a campaign. With no spec, that it be deleted."""

    spec: Spec | None
    controls: Controls
    last_applied: Spec | None = None  # what the file said, at the last `apply`


def write_record(desired: Desired, change: Change) -> bytes | None:
    if desired.spec is None:
        return None
    record = desired.spec | msgspec.to_builtins(desired.controls)
    record["change"] = msgspec.to_builtins(change)
    if desired.last_applied:
        record["last_applied"] = desired.last_applied
    return orjson.dumps(record)


def decode_record(value: bytes) -> Any:
    try:
        return orjson.loads(value)
    except orjson.JSONDecodeError as error:
        raise InputError(f"the record is not JSON: {error}") from None


def read_change(name: str, record: Any) -> Change:
    setting = _field(name, record, "change")
    keys = setting.keys(Change.__struct_fields__, "{by: ops, based_on: 12}")
    return Change(
        _note(keys["id"]), _whole(keys["based_on"], 0), _note(keys["by"]), _note(keys["comment"])
    )


def read_desired(name: str, record: Any) -> Desired:
    controls = Controls(
        _field(name, record, "frozen").flag(),
        _whole(_field(name, record, "rollback"), 1),
        _field(name, record, "reset").time_ms(),
    )
    applied = _field(name, record, "last_applied")
    if isinstance(record, dict):
        record = {key: it for key, it in record.items() if key not in _OPERATOR_KEYS}
    spec = parse_campaign(name, record).spec
    if applied.absent:
        return Desired(spec, controls)
    return Desired(spec, controls, parse_campaign(name, applied.value).spec)


def _field(name: str, record: Any, key: str) -> Setting:
    value = record.get(key) if isinstance(record, dict) else None
    return Setting("", None).child(name, None).child(key, value)


def _whole(setting: Setting, least: int) -> int | None:
    if setting.absent:
        return None
    remedy = f"use a whole number from {least}"
    number = setting.number(least, _LARGEST, remedy)
    if not number.is_integer():
        setting.refuse(remedy)
    return int(number)


def _note(setting: Setting) -> str | None:
    if setting.absent:
        return None
    text = setting.value
    if not isinstance(text, str) or len(text) > MAX_NOTE_CHARACTERS or not text.isprintable():
        setting.refuse(f"use one line of text, of at most {MAX_NOTE_CHARACTERS} characters")
    return text
