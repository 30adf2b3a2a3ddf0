"""Checks the `sources` of a configuration file."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any
from zoneinfo import ZoneInfo

from engine.campaigns.setting import Setting
from engine.errors import InputError
from engine.events.kinds import KINDS
from engine.events.schema import EVENT_TYPES, REQUIRED
from engine.sources.paths import Envelope, Path, in_envelope, parse_path

MAX_SOURCES = 100
MAX_RULES = 20
FORMATS = ("json", "json-schema", "avro", "protobuf")
UNITS_MS = {"s": 1e3, "ms": 1.0, "us": 1e-3, "ns": 1e-6}


@dataclass(frozen=True)
class Value:
    """The first of `paths` that is present, translated and scaled; else `default`."""

    paths: tuple[Path, ...] = ()
    default: Any = None
    translation: Mapping[str, str] = field(default_factory=dict)
    scale: float = 1.0
    zone: ZoneInfo | None = None  # of a time that states none


@dataclass(frozen=True)
class Rule:
    kind: str
    when: Mapping[Path, frozenset[str]]
    fields: Mapping[str, Value]
    context: Mapping[str, Value] | None  # None if `fields` has the whole object


@dataclass(frozen=True)
class Source:
    topic: str
    format: str
    rules: tuple[Rule, ...]

    @property
    def kinds(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(rule.kind for rule in self.rules))

    def paths(self) -> Iterator[tuple[str, Path]]:
        """Each path that is read, with the field that it fills, if it fills one alone."""
        for rule in self.rules:
            yield from (("", path) for path in rule.when)
            yield from (("", path) for it in (rule.context or {}).values() for path in it.paths)
            yield from ((name, path) for name, it in rule.fields.items() for path in it.paths)

    @property
    def reads_envelope(self) -> bool:
        return any(in_envelope(path) for _, path in self.paths())


def parse_sources(setting: Setting) -> tuple[Source, ...]:
    entries = setting.entries("{ad-wins: {impressions: {id: request.id}}}", MAX_SOURCES)
    return tuple(_source(topic, it) for topic, it in entries.items())


def _source(topic: str, setting: Setting) -> Source:
    if not re.fullmatch(r"[A-Za-z0-9._-]+", topic):
        raise InputError(f"{setting.place} is no topic's name; use letters, digits, . _ and -")
    keys = setting.keys(("format", *KINDS), "{impressions: {id: request.id}}")
    rules = []
    for kind in KINDS:
        if isinstance(keys[kind].value, list):
            rules += [_rule(kind, it) for it in keys[kind].items("[{when: …}]", MAX_RULES)]
        elif isinstance(setting.value, dict) and kind in setting.value:
            rules.append(_rule(kind, keys[kind]))
    if not rules:
        setting.refuse("say what it holds, such as {impressions: {id: request.id}}")
    if len({rule.kind for rule in rules}) > 1 and not all(rule.when for rule in rules):
        raise InputError(
            f"{setting.place} mixes kinds, so each needs a `when`, such as {{event: click}}"
        )
    format_ = "json" if keys["format"].absent else keys["format"].one_of(FORMATS)
    return Source(topic, format_, tuple(rules))


def _rule(kind: str, setting: Setting) -> Rule:
    names = EVENT_TYPES[kind].__struct_fields__
    keys = setting.keys(("when", *names), "{id: request.id}")
    written = setting.value if isinstance(setting.value, dict) else {}
    fields, context = {}, None
    for name in names:
        it = keys[name]
        if name not in written:
            fields[name] = Value(((name,),))
        elif it.absent and name in REQUIRED[kind]:
            it.refuse(f"{kind} need it; give its path")
        elif name == "context" and isinstance(it.value, dict):
            entries = it.entries("{device: device.os}")
            context = {key: _value(key="context", setting=part) for key, part in entries.items()}
        else:
            fields[name] = Value() if it.absent else _value(name, it)
    when = {
        parse_path(Setting(f"a path in {keys['when'].place}", path)): _texts(wanted)
        for path, wanted in keys["when"].entries("{event: click}").items()
    }
    return Rule(kind, when, fields, context)


def _texts(setting: Setting) -> frozenset[str]:
    return frozenset(it.name() for it in setting.one_or_more("[click, tap]"))


def _paths(setting: Setting) -> tuple[Path, ...]:
    return tuple(map(parse_path, setting.one_or_more("[a.b, c]", 10)))


def _value(key: str, setting: Setting) -> Value:
    if not isinstance(setting.value, dict):
        return Value(_paths(setting))
    if "value" in setting.value:
        return Value(default=setting.keys(("value",), "{value: spring}")["value"].value)
    own = {"ts": ("unit", "zone"), "value": ("scale",), "cost": ("scale",)}.get(key, ())
    keys = setting.keys(("from", "value", "default", "map", *own), "{from: price}")
    if keys["from"].absent:
        keys["from"].refuse("give a path, or a constant as {value: spring}")
    given = {name: it for name, it in keys.items() if not it.absent}
    paths, scale = _paths(keys["from"]), 1.0
    if "scale" in given:
        scale = given["scale"].number(-1e9, 1e9)
    if "unit" in given:
        scale = UNITS_MS[given["unit"].one_of(UNITS_MS)]
        if scale != 1 and (Envelope.TIMESTAMP,) in paths:
            given["unit"].refuse("$timestamp is in milliseconds, so it cannot share this unit")
    translation = {old: new.name() for old, new in keys["map"].entries("{B: blue}").items()}
    default = given["default"].value if "default" in given else None
    return Value(paths, default, translation, scale, _zone(given.get("zone")))


def _zone(setting: Setting | None) -> ZoneInfo | None:
    if not setting:
        return None
    try:
        return ZoneInfo(setting.name())
    except (KeyError, ValueError, OSError):
        setting.refuse("use a time zone's name, such as UTC or Europe/Paris")
