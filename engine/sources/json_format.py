"""JSON, of which only the mapped fields become objects."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import repeat
from operator import itemgetter
from typing import Any

import msgspec

from engine.events.gather import UNPARSED
from engine.events.parse import Parsed, parse_json
from engine.sources.paths import Path, Step, child, in_envelope
from engine.sources.settings import Source

# Schema Registry's framing: a zero, then the schema's id.
FRAME_BYTES = 5


class JsonFormat:
    def __init__(self, source: Source) -> None:
        used = [(field, path) for field, path in source.paths() if not in_envelope(path)]
        parsed = {path for field, path in used if field not in UNPARSED}
        unparsed = {path for _, path in used} - parsed
        self._decode = msgspec.json.Decoder(_struct(parsed | unparsed, unparsed)).decode
        self._framed = source.format == "json-schema"

    def parse(self, values: Sequence[bytes | None]) -> Iterator[Parsed]:
        if self._framed:
            values = [it[FRAME_BYTES:] if it and not it[0] else it for it in values]
        return parse_json(self._decode, values)

    def children(self, parents: list[Any], step: Step) -> list[Any]:
        name = _attribute(step)
        try:
            if isinstance(step, str):
                return _reader(name)(parents)
            if set(map(type, parents)) == {list}:
                return list(map(itemgetter(step), parents))
        except (AttributeError, IndexError):
            pass
        if isinstance(step, str) and dict not in set(map(type, parents)):
            return list(map(getattr, parents, repeat(name), repeat(None)))
        return [child(parent, step) for parent in parents]

    def plain(self, values: list[Any]) -> list[Any]:
        return values


def _attribute(step: Step) -> str:
    return "_" + str(step).encode().hex()


@cache
def _reader(attribute: str) -> Callable[[list[Any]], list[Any]]:
    """Twice as quick as `attrgetter`. The name is only hexadecimal digits, never a user's text."""
    return eval(f"lambda parents: [it.{attribute} for it in parents]")


def _struct(paths: Iterable[Path], unparsed: set[Path]) -> Any:
    below: dict[Step, set[Path]] = defaultdict(set)
    for first, *rest in paths:
        if isinstance(first, str):
            below[first].add(tuple(rest))
    fields = [
        (_attribute(key), _shape(rests, {it[1:] for it in unparsed if it[0] == key}), None)
        for key, rests in below.items()
    ]
    rename = {_attribute(key): str(key) for key in below}
    return msgspec.defstruct("Record", fields, rename=rename, gc=False)


def _shape(paths: set[Path], unparsed: set[Path]) -> Any:
    """It takes any JSON, since the other records of a topic may have another shape there."""
    if () in paths:
        return msgspec.Raw if paths == unparsed == {()} else Any
    items = {path[1:] for path in paths if isinstance(path[0], int)}
    item = _shape(items, set()) if items else Any
    return _struct(paths, unparsed) | list[item] | str | float | bool | None  # type: ignore[valid-type]
