"""Paths into a record, such as `imp[0].ext.arm`, and the column of values at each."""

import re
from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any

from engine.campaigns.setting import Setting


class Envelope(Enum):
    """A first step that names a part of the Kafka record, and no field of its value."""

    KEY = "$key"
    HEADER = "$header"
    TIMESTAMP = "$timestamp"


Step = str | int | Envelope
Path = tuple[Step, ...]

MAX_STEPS = 20

_STEP = re.compile(r'((?:\\[.\[$]|[^.\[\\"\x00-\x1f])+)((?:\[[0-9]{1,4}\])*)(?:\.(?!$)|$)')


def parse_path(setting: Setting) -> Path:
    text = setting.name()
    if text in ("$key", "$timestamp"):
        return (Envelope(text),)
    if text.startswith("$header."):
        return Envelope.HEADER, text.removeprefix("$header.")
    if text.startswith("$."):
        setting.refuse(f"paths start at the record's top, so write {text.removeprefix('$.')}")
    if text.startswith("$"):
        setting.refuse(rf"use $key, $timestamp or $header.NAME; for a field, write \{text}")
    if _STEP.sub("", text):
        setting.refuse(r"use a path such as imp[0].ext.arm, with \. for a dot within a name")
    steps: list[Step] = []
    for name, indexes in _STEP.findall(text):
        steps += [re.sub(r"\\(.)", r"\1", name), *map(int, re.findall("[0-9]+", indexes))]
    if len(steps) > MAX_STEPS:
        setting.refuse(f"use at most {MAX_STEPS} steps")
    return tuple(steps)


def in_envelope(path: Path) -> bool:
    return isinstance(path[0], Envelope)


def path_text(path: Path) -> str:
    steps = (it.value if isinstance(it, Envelope) else it for it in path)
    return "".join(f"[{it}]" if isinstance(it, int) else f".{it}" for it in steps)[1:]


def child(parent: Any, step: Step) -> Any:
    """None wherever there is no such thing."""
    if isinstance(parent, dict):
        return parent.get(step)
    if isinstance(parent, list) and isinstance(step, int):
        return parent[step] if step < len(parent) else None
    return None


Children = Callable[[list[Any], Step], list[Any]]


class Columns:
    """Walks all records one level at a time, and each level once."""

    def __init__(self, records: list[Any], children: Children) -> None:
        self._children = children
        self._found: dict[Path, list[Any]] = {(): records}

    def at(self, path: Path) -> list[Any]:
        if path not in self._found:
            self._found[path] = self._children(self.at(path[:-1]), path[-1])
        return self._found[path]

    def among(self, rows: Sequence[int]) -> "Columns":
        return Columns(list(map(self._found[()].__getitem__, rows)), self._children)
